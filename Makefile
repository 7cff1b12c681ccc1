VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 10s
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: build test test-kvrocks server lint fuzz dist

build:
	$(BUILD) -o bin/redsweep ./cmd/redsweep

# REDIS_SERVER=path runs the tests on another Redis or Valkey.
test: server
	go test -race $(TESTFLAGS) ./...

# KVROCKS=path names the binary, if it is not on PATH.
test-kvrocks:
	go test -race $(TESTFLAGS) -tags kvrocks -run Kvrocks ./engine/sweep

server:
	@if [ -n "$$REDIS_SERVER" ] || command -v redis-server >/dev/null; then :; \
	elif command -v apt-get >/dev/null; then \
		echo "The tests need redis-server. Installing it with apt-get."; \
		$(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y redis-server; \
	elif command -v brew >/dev/null; then \
		echo "The tests need redis-server. Installing it with Homebrew."; \
		brew install redis; \
	else \
		echo "The tests need redis-server. Install it, or set REDIS_SERVER to its path." >&2; exit 1; \
	fi

lint:
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "Run gofmt -w on:" $$unformatted >&2; exit 1; }
	go vet -tags kvrocks ./...
	golangci-lint run ./...

# go test fuzzes one target of one package at a time.
fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$file); do \
			echo "$$file: $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$(dirname $$file); \
		done; \
	done

dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=redsweep_$(VERSION)_$${os}_$$arch; \
		echo dist/$$name.tar.gz; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o dist/$$name/redsweep ./cmd/redsweep; \
		cp -R README.md docs $(wildcard CHANGELOG.md LICENSE) dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > checksums.txt
