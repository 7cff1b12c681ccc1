package main

import (
	"slices"
	"strings"
	"testing"
)

// The floor must pass each case's check, and a contender that does nothing must not.
func TestChecksTellWorkFromNone(t *testing.T) {
	// Doing nothing leaves the right data in these; their contenders check their own replies.
	idleIsRight := []string{"default-only", "small", "aset-pop"}
	idle := contender{name: "idle", run: func(t *trial) { t.timed(func() {}) }}
	for name, cluster := range map[string]bool{"standalone": false, "cluster": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{keys: 2001, cluster: cluster, primaries: 3})
			for _, c := range table(r.settings) {
				if c.standalone && cluster || c.check == nil {
					continue
				}
				c.longWait = 0
				for _, who := range c.contenders {
					if who.name != floorName {
						continue
					}
					if err := within(func(*scope) { r.try(c, who) }); err != nil {
						t.Errorf("%s: %v", c.name, err)
					}
				}
				err := within(func(*scope) { r.try(c, idle) })
				if wrong := err != nil && strings.Contains(err.Error(), "expected"); wrong == slices.Contains(idleIsRight, c.name) {
					t.Errorf("%s: doing nothing gave %v", c.name, err)
				}
			}
		})
	}
}

func TestVerdicts(t *testing.T) {
	res := results{ours: {seconds: 3}, floorName: {seconds: 2}, directName: {seconds: 1.5}}
	for want, target := range map[string]target{
		"MISSED 1.5 times the time of floor (at most 1.12)":   overFloor(1.12),
		"met    1.5 times the time of floor (at most 3)":      overFloor(3),
		"met    0.5 times the speed of direct (at least 0.5)": speedOver(directName, 0.5),
		"MISSED 100 a second (at least 101)":                  perSecond(300, 101),
	} {
		if have := target.verdict(target.figure(res)); have != want {
			t.Errorf("got %q, want %q", have, want)
		}
	}
}

func TestGeomeanNeedsEveryPeer(t *testing.T) {
	even := results{ours: {seconds: 1}, peerName: {seconds: 1}}
	all := map[string]results{"ttl-none": even, "ttl-comply": even, "ten-rules": even}
	if _, ok := geomean(all); ok {
		t.Error("a mean was given with a case missing")
	}
	all["del"] = results{ours: {seconds: 1}, xargsName: {seconds: 16}}
	if mean, _ := geomean(all); mean < 1.999 || mean > 2.001 {
		t.Errorf("got %v, want 2", mean)
	}
}
