package main

import (
	"math"
	"strconv"

	"github.com/redsweep/redsweep/engine/redistest"
)

const unweighedName = "with MEMORY denied"

// bytesCase holds the reply's bytes against the server's own count. To time a sweep that does not weigh, the server refuses it that.
func bytesCase(s settings) benchCase {
	del := []any{"CLEAN.RUN", "MATCH", pattern, "DEL"}
	weighed := contender{name: ours, run: func(t *trial) {
		c, before := t.serve(), t.usedMemory()
		bytes := got(strconv.Atoi(t.job(c, "changed", s.keys, del...)["bytes"]))
		t.misjudged = math.Abs(float64(bytes)/float64(before-t.usedMemory()) - 1)
	}}
	unweighed := contender{name: unweighedName, run: func(t *trial) {
		t.everywhere("ACL", "SETUSER", "default", "-memory")
		defer t.everywhere("ACL", "SETUSER", "default", "+memory")
		sweep("changed", s.keys, del...).run(t)
	}}
	near := target{"% between bytes and the fall in used memory", false, 15, func(r results) float64 { return 100 * r[ours].misjudged }}
	return benchCase{
		name: "bytes", about: "DEL, and its estimate of the memory that it frees", data: persistent, check: allGone,
		contenders: []contender{weighed, unweighed}, targets: []target{near, overOther(unweighedName, 1.03)},
	}
}

func (r *rig) usedMemory() int {
	return r.sum(func(s *redistest.Server) int { return got(strconv.Atoi(s.Info("used_memory"))) })
}
