package format

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
)

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// address makes a URL of another tool's host and port, either of which may be left out.
func (r *reader) address(scheme string, host, port *node) string {
	name := cmp.Or(r.text(host), "localhost")
	_, err := netip.ParseAddr(name)
	if err != nil && !hostName.MatchString(name) {
		r.failf(host, "is not a host name or an IP address")
	}
	number := cmp.Or(r.whole(port, 1, 65535), 6379)
	return (&url.URL{Scheme: scheme, Host: net.JoinHostPort(name, strconv.Itoa(number))}).String()
}
