package format

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

var (
	secretStore = regexp.MustCompile(`^(aws-(secretsmanager|parameterstore|s3|dynamodb|lambda)|#http|vault|proxy):`)
	hostAndPort = regexp.MustCompile(`^[^@/]*:\d+$`)
)

// enforceExpire reads redis-enforce-expire's list of rules.
func (r *reader) enforceExpire(root *node) []Rule {
	return uniqueNames(r.eachRule(root, func(n *node, position int) Rule {
		if n.get("action") != nil {
			r.failf(n, `a list at the top is redis-enforce-expire's format; put redsweep's own rules under "rules:"`)
		}
		r.fields(n, "rule_name", "client_name", "dry_run", "redis_addr", "redis_password", "redis_db", "tls",
			"tls_insecure_skip_verify", "scan_match", "scan_count", "scan_type", "multiple_goroutines",
			"default_ttl", "max_ttl", "crash_on_scan_error", "add_random_ttl", "pipeline_batch_size")
		d := &draft{}
		d.Name, d.Form, d.DryRun = r.legacyName(n.get("rule_name"), position), rules.Enforce, r.boolean(n.get("dry_run"))
		d.Server = r.enforceServer(n)
		size := func(name string) int { return r.whole(orNil(n.get(name)), math.MinInt32, math.MaxInt32) }
		d.Legacy = Legacy{
			Label:            fmt.Sprintf("%s[%d/%d]", text.Brief(d.Name), position, len(root.children)),
			Concurrent:       r.boolean(orNil(n.get("multiple_goroutines"))),
			CrashOnScanError: r.boolean(orNil(n.get("crash_on_scan_error"))),
			Batch:            size("pipeline_batch_size"),
			ScanCount:        cmp.Or(max(size("scan_count"), 0), 10_000),
			ScanMatch:        cmp.Or(r.optional(n.get("scan_match")), "*"),
			Default:          r.ttl(n.get("default_ttl")),
			Max:              r.ttl(n.get("max_ttl")),
		}
		d.PageMax = d.Legacy.ScanCount
		if d.Legacy.Batch > 0 {
			d.PageMax = min(d.PageMax, d.Legacy.Batch)
		}
		d.say(cmp.Or(n.get("scan_match"), n), "MATCH", d.Legacy.ScanMatch)
		if kind := orNil(n.get("scan_type")); kind != nil {
			d.say(kind, "TYPE", r.text(kind))
		}
		d.say(cmp.Or(n.get("redis_db"), n), "DB", cmp.Or(r.optional(n.get("redis_db")), "0-15"))
		r.enforceTTLs(d, n)
		return r.check(d, n)
	}))
}

// enforceTTLs keeps that tool's windows. It adds its jitter on top of max_ttl, and we take ours off MAX, so MAX is their sum.
func (r *reader) enforceTTLs(d *draft, n *node) {
	def, most, jitter := d.Legacy.Default, d.Legacy.Max, r.ttl(n.get("add_random_ttl"))
	if def == 0 && most == 0 {
		r.failf(n, "rule %s needs a default_ttl, a max_ttl or both, above zero", text.Brief(d.Name))
	} else if most > 0 && def > most {
		r.failf(n.get("default_ttl"), "is above max_ttl, so each run would cut the TTLs that the last one set; lower it, or raise max_ttl")
	}
	if def > 0 {
		d.say(n.get("default_ttl"), "DEFAULT", text.FormatDuration(def))
	}
	if most > 0 {
		d.say(n.get("max_ttl"), "MAX", text.FormatDuration(most+jitter))
	}
	if jitter > 0 {
		d.say(n.get("add_random_ttl"), "JITTER", text.FormatDuration(jitter))
	}
}

// ttl reads Go's durations and ours. Zero, like a field left out, means none.
func (r *reader) ttl(n *node) time.Duration {
	written := r.number(orNil(n))
	d, err := time.ParseDuration(written)
	if written == "" || err == nil && d == 0 {
		return 0
	} else if err == nil && d >= time.Millisecond {
		written = text.FormatDuration(d)
	}
	return r.duration(n.with(written))
}

func (r *reader) enforceServer(n *node) Server {
	password, addr := orNil(n.get("redis_password")), r.expand(n.get("redis_addr"))
	s := Server{
		Password:    r.text(r.expand(password)),
		InsecureTLS: r.boolean(orNil(n.get("tls_insecure_skip_verify"))),
		ClientName:  r.optional(n.get("client_name")),
	}
	if secretStore.MatchString(s.Password) && !strings.HasPrefix(password.text, "${") {
		r.failf(password, "names a secret store, which redsweep does not call; put the password in an environment variable and write ${VAR}")
	}
	if strings.ContainsFunc(s.ClientName, func(c rune) bool { return c <= ' ' || c > '~' }) {
		r.failf(n.get("client_name"), "Redis takes only printable ASCII with no spaces")
	}
	scheme := "redis"
	if r.boolean(n.get("tls")) || s.InsecureTLS {
		scheme = "rediss"
	}
	written := strings.TrimSpace(r.text(addr))
	switch {
	case addr == nil && scheme == "redis" && s == Server{}:
	case addr == nil:
		s.URL = r.address(scheme, nil, nil)
	case strings.HasPrefix(written, "/") && scheme == "redis":
		s.URL = (&url.URL{Scheme: "unix", Path: written}).String()
	default:
		host, port, err := net.SplitHostPort(written)
		if err != nil || !hostAndPort.MatchString(written) {
			r.failf(addr, "must be host:port, as in localhost:6379")
		}
		s.URL = r.address(scheme, orNil(addr.with(host)), addr.with(port))
	}
	return s
}
