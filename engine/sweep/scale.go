package sweep

import (
	"slices"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
)

// run is how many keys in a row are weighed. The gaps between runs grow, so a long sweep weighs few of its keys.
const run = 32

// scale estimates the memory that a worker's edits free. Its MEMORY USAGE commands lead a round trip that is made anyway.
type scale struct {
	wire   *pace.Wire
	ledger *ledger
	gauges []gauge // by a rule's position
	asked  []*item
	// eager means that the next step must leave it a place before MULTI, where a refusal would abort the writes.
	eager bool
}

// gauge knows what one rule's keys, or for a trim their elements, have lately weighed.
type gauge struct {
	keys, runStart int64
	weighed        int
	recent         [run]float64
	usual          float64
}

func newScale(job *job, wire *pace.Wire, rules int) *scale {
	return &scale{wire: wire, ledger: job.ledger, gauges: make([]gauge, rules), eager: job.weighs()}
}

// queue asks after those of the writes whose turn it is. A key that takes several steps is always weighed.
func (s *scale) queue(writes []*item, inTransaction bool) {
	s.eager = s.eager && len(writes) == 0
	if !s.ledger.weighs.Load() {
		return
	}
	for _, it := range writes {
		frees := it.Edit.Op == action.OpUnlink || it.Edit.Op == action.OpTrim
		g := &s.gauges[it.rule.position]
		switch {
		case !frees || it.unitBytes > 0:
		case g.keys < g.runStart && !it.More:
			g.keys++
		case inTransaction:
			s.eager = true
		default:
			g.count()
			s.wire.Put("memory", "usage", it.Name)
			s.asked = append(s.asked, it)
		}
	}
}

// count notes a key that is to be weighed.
func (g *gauge) count() {
	g.keys++
	if g.keys >= g.runStart+run {
		g.runStart += max(4*run, g.keys/8)
	}
}

// store takes its replies from the front of a round trip's, and returns the others.
func (s *scale) store(replies []upstream.Value) []upstream.Value {
	for i, it := range s.asked {
		reply := &replies[i]
		if upstream.Absent(reply.Err) || upstream.Code(reply.Err) == "NOPERM" {
			s.ledger.weighs.Store(false)
		}
		if reply.Int <= 0 {
			continue
		}
		it.unitBytes = float64(reply.Int)
		if it.Edit.Op == action.OpTrim {
			it.unitBytes /= float64(max(1, it.Length))
		}
		s.gauges[it.rule.position].add(it.unitBytes)
	}
	others := replies[len(s.asked):]
	s.asked = s.asked[:0]
	return others
}

// add leaves out of the usual weight a key that outweighs the rest of its run together.
func (g *gauge) add(bytes float64) {
	g.recent[g.weighed%run] = bytes
	g.weighed++
	recent, sum := g.recent[:min(run, g.weighed)], 0.0
	for _, one := range recent {
		sum += one
	}
	g.usual = sum / float64(len(recent))
	biggest := slices.Max(recent)
	if len(recent) == run && biggest > sum/2 {
		g.usual = (sum - biggest) / (run - 1)
	}
}

// freed is about how many bytes go with the key, or with that many of its elements.
func (s *scale) freed(it *item, units int64) int64 {
	each := it.unitBytes
	if each == 0 {
		each = s.gauges[it.rule.position].usual
	}
	return int64(each * float64(units))
}
