FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION && mkdir -p /empty/redsweep

# The binary is static and embeds its time zones.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/redsweep /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /var/lib
ENV REDSWEEP_STATE_DIR=/var/lib/redsweep
VOLUME /var/lib/redsweep
USER 65532:65532
EXPOSE 6390
ENTRYPOINT ["/usr/local/bin/redsweep"]
