package sweep

import (
	"sync/atomic"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// trial makes a dry sweep into a look at the units of each rule's first keys. A nil trial changes nothing.
type trial struct {
	sampled []atomic.Bool // by the rule's index
	limits  *limits
	// testsIdle means that some rule of the whole plan does, so the trial must not touch a key.
	testsIdle bool
}

// wouldSpoil reports whether looking would unselect keys. Each is still checked before its edit.
func (t *trial) wouldSpoil(plan *rules.Plan, noTouch bool) bool {
	return t != nil && t.testsIdle && !noTouch && anyRule(plan, (*rules.Rule).Touches)
}

func (t *trial) wants(it *item) bool { return t == nil || !t.sampled[it.rule.index].Load() }

func (t *trial) refusal(it *item) error {
	if t == nil || it.Skip.Guard != safeguard.Units {
		return nil
	}
	return upstream.Finalf("refused, for %s: %s", text.Brief(it.Name), it.Skip.Why)
}

// note ends the trial once it has seen some keys of every rule.
func (t *trial) note(counted *tally) {
	if t == nil {
		return
	}
	for position, index := range counted.indexes {
		if counted.byRule[position].Matched > 0 {
			t.sampled[index].Store(true)
		}
	}
	for i := range t.sampled {
		if !t.sampled[i].Load() {
			return
		}
	}
	t.limits.enough.Store(true)
}

func (t *trial) isOver() bool { return t != nil && t.limits.enough.Load() }
