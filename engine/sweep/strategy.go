package sweep

import (
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
)

// strategy picks the order of reads and writes from what recent keys needed.
// Either order is safe; the right one halves the commands.
type strategy struct {
	// writeFirst sets a TTL without reading it. watchFirst reads every key under
	// WATCH, where otherwise only those that need an edit are read again so.
	writeFirst, watchFirst bool

	// blindShare is the share of keys that must have changed for writeFirst. Above 1, it is never.
	blindShare float64
	// readsFirst means that no key is watched before it has been selected.
	readsFirst bool
	limits     *limits
	hints      *source.Hints
	recent     recentKeys
}

type recentKeys struct {
	keys, changed, guarded int
	conflict               bool
	// kind is the type that most keys had, if most had one and it was read, and lead is by how many.
	kind string
	lead int
}

func newStrategy(plan *rules.Plan, server *server, l *limits, hints *source.Hints) *strategy {
	s := &strategy{readsFirst: server.spoilsIdle || uses(plan, fact.Others), limits: l, hints: hints}
	switch {
	case plan.Dry || uses(plan, fact.Idle):
		s.blindShare = 2
	case server.can.NoTouch:
		s.blindShare = 0.4
	default:
		s.blindShare = 0.97 // a write that does nothing still resets the key's idle time
	}
	return s
}

func (s *strategy) note(it *item) {
	r := &s.recent
	r.keys++
	if it.forRule.counted&changed != 0 {
		r.changed++
	}
	if it.state.phase != unwatched {
		r.guarded++
	}
	switch {
	case r.lead == 0:
		r.kind, r.lead = it.Type, 1
	case r.kind == it.Type:
		r.lead++
	default:
		r.lead--
	}
}

func (s *strategy) noteConflict() { s.recent.conflict, s.watchFirst = true, false }

func (s *strategy) revise() {
	r := s.recent
	if r.keys < 40 {
		return
	}
	s.recent = recentKeys{}
	// A quota is for keys that do change, which a blind write does not know.
	s.writeFirst = float64(r.changed) >= s.blindShare*float64(r.keys) && !s.limits.bounded()
	s.watchFirst = 3*r.guarded > r.keys && !r.conflict && !s.readsFirst
	if 20*r.guarded > r.keys {
		s.hints.Watched.Store(true)
	}
	if r.kind != "" && 3*r.lead > r.keys {
		s.hints.Type.Store(&r.kind)
	}
}
