package sweep

import (
	"slices"

	"github.com/redsweep/redsweep/rules/fact"
)

// strategy picks the order of reads and writes from what recent keys needed.
// Either order is safe; the right one halves the commands.
type strategy struct {
	keys, changed, guarded int
	conflict               bool
	// watchFirst reads every key under WATCH, where otherwise only those that need an edit are read again so.
	watchFirst bool
}

func (s *strategy) note(it *item) {
	s.keys++
	if it.own.changed {
		s.changed++
	}
	if it.guarded {
		s.guarded++
	}
}

func (s *strategy) revise(w *worker) {
	if s.keys < 40 || w.plan.Dry {
		return
	}
	// A write that does nothing still resets the key's idle time, unless NO-TOUCH is on.
	worthwhile := 0.97
	if w.can.NoTouch {
		worthwhile = 0.4
	}
	// A quota is for keys that do change, which a blind write does not know.
	bounded := w.quota.bounded() || slices.ContainsFunc(w.quotas, (*quota).bounded)
	w.judge.WriteFirst = float64(s.changed) >= worthwhile*float64(s.keys) && !bounded && !w.uses(fact.Idle)
	if 20*s.guarded > s.keys {
		w.guarding.Store(true)
	}
	*s = strategy{watchFirst: 3*s.guarded > s.keys && !s.conflict && !w.solo}
}
