package format

import (
	"cmp"
	"math"
	"strconv"

	"github.com/redsweep/redsweep/rules"
)

// ScanExpireRule reads scan-expire's environment variables.
func ScanExpireRule(getenv func(string) (string, bool)) (Rule, error) {
	r, env := &reader{path: "scan-expire's environment"}, &node{shape: mapping}
	for _, name := range []string{"pattern", "ttl", "limit", "host", "port"} {
		if value, ok := getenv(name); ok {
			r.add(env, &node{shape: scalar, name: name, text: value})
		}
	}
	d := &draft{}
	d.Name, d.Form = "scan-expire", rules.Clean
	pattern, ttl := r.need(env, "pattern"), r.need(env, "ttl")
	d.say(pattern, "MATCH", r.text(pattern))
	d.say(ttl, "EXPIRE", r.text(ttl), "EXACT")
	limit := cmp.Or(env.get("limit"), &node{shape: scalar, text: "10"})
	most := r.whole(limit, 0, math.MaxInt)
	if most > 0 {
		d.say(limit, "LIMIT", strconv.Itoa(most))
	}
	d.say(env, "FORCE", "ALL") // pattern=* is that tool's own example
	host, port := env.get("host"), env.get("port")
	if host != nil || port != nil {
		d.Server.URL = r.address("redis", host, port)
	}
	rule := r.check(d, env)
	return rule, r.err
}
