package main

import (
	"fmt"
	"math"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine/redistest"
)

// familyShares are percentages of the keys.
var familyShares = map[string]int{"session": 60, "cache": 30, "cart": 8, "token": 2}

var families = dataset{name: "families", fill: func(r *rig) {
	for family, share := range familyShares {
		redistest.FillWith(r.t, r.client, r.keys*share/100, func(p redis.Pipeliner, i int) {
			p.Set(ctx, fmt.Sprintf("%s:%08d", family, i), value, 0)
		})
	}
}}

func estimateCases(s settings) []benchCase {
	other := s.tunedMemkeys()
	if other.run == nil {
		other = memkeys(memkeysName)
	}
	other.check = readAll
	return []benchCase{{
		name: "estimate", about: "CLEAN.REPORT ESTIMATE against redis-cli --memkeys; the targets are for -keys 10000000", data: families,
		contenders: []contender{{name: ours, run: estimate, check: unchanged}, other},
		targets:    []target{withinMillis(250), speedOver(other.name, 50), withinMargins},
	}}
}

var withinMargins = target{"of its margin is the worst group's error", false, 1, func(r results) float64 { return r[ours].misjudged }}

// estimate times the whole process, as that of redis-cli is.
func estimate(t *trial) {
	var reply []byte
	cmd := t.command("exec", "--json", "CLEAN.REPORT", "ESTIMATE")
	t.timed(func() { reply = t.runToExit(cmd) })
	for family, share := range familyShares {
		group := gjson.GetBytes(reply, `groups.#(pattern=="`+family+`:*")`)
		expect("a row for "+family, group.Exists(), true)
		off := math.Abs(group.Get("keys").Float() - float64(t.keys*share/100))
		t.misjudged = max(t.misjudged, off/max(1, group.Get("keys_margin").Float()))
	}
}
