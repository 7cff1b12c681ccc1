package sweep

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// mostOrphans is how often a call may find nothing, before it has found anything.
const mostOrphans = 1000

// trial makes a dry sweep into a look at each rule's first keys: at their units, and at whether its lookups find anything.
// A nil trial changes nothing.
type trial struct {
	limits *limits
	// testsIdle means that some rule of the whole plan does, so the trial must not touch a key.
	testsIdle bool

	mu    sync.Mutex
	rules []ruleTrial // by the rule's index
}

type ruleTrial struct {
	rule      *rules.Rule
	passed    atomic.Bool
	needsUnit bool       // no key has matched yet
	unproven  fact.Calls // which have found nothing yet
	orphans   [fact.MaxCalls]int32
}

func newTrial(plan *rules.Plan, l *limits, testsIdle bool) *trial {
	t := &trial{limits: l, testsIdle: testsIdle, rules: make([]ruleTrial, len(plan.Rules))}
	for i, r := range plan.Rules {
		t.rules[i].rule, t.rules[i].needsUnit = r, r.DoubtsUnits()
		if plan.DoubtsLookups(r) {
			t.rules[i].unproven = fact.Calls(uint64(1)<<len(r.Lookups()) - 1)
		}
	}
	return t
}

// wouldSpoil reports whether looking would unselect keys. Each is still checked before its edit.
func (t *trial) wouldSpoil(plan *rules.Plan, noTouch bool) bool {
	return t != nil && t.testsIdle && !noTouch && anyRule(plan, (*rules.Rule).Touches)
}

func (t *trial) wants(it *item) bool { return t == nil || !t.rules[it.rule.index].passed.Load() }

// observe is given each decision, and may refuse the job for it.
func (t *trial) observe(it *item) error {
	if t == nil {
		return nil
	}
	if it.Skip.Guard == safeguard.Units || it.Skip == safeguard.OtherSlot {
		return upstream.Finalf("refused, for %s: %s", text.Brief(it.Name), it.Skip.Why)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.rules[it.rule.index]
	r.unproven &^= it.Looks.Found
	for call := range r.rule.Lookups() {
		if it.Looks.Blamed&(1<<call) != 0 {
			r.orphans[call] += it.Looks.Orphans
		}
	}
	return r.refusal(mostOrphans)
}

// refusal names a call that has made at least so many orphans, and has found nothing.
func (r *ruleTrial) refusal(orphans int32) error {
	for call, name := range r.rule.Lookups() {
		if r.unproven&(1<<call) == 0 || r.orphans[call] < orphans {
			continue
		}
		if r.rule.Name != "" {
			name += " in the rule " + text.Brief(r.rule.Name)
		}
		why := fmt.Sprintf("%s found nothing in %d looks, as when a prefix is mistyped", name, r.orphans[call])
		return upstream.Finalf("refused: %s; if they are all orphans, add FORCE ORPHANS", why)
	}
	return nil
}

// note ends the trial once every rule has passed.
func (t *trial) note(counted *tally) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for position, index := range counted.indexes {
		if counted.byRule[position].Matched > 0 {
			t.rules[index].needsUnit = false
		}
	}
	over := true
	for i := range t.rules {
		r := &t.rules[i]
		r.passed.Store(!r.needsUnit && r.unproven == 0)
		over = over && r.passed.Load()
	}
	if over {
		t.limits.enough.Store(true)
	}
}

func (t *trial) isOver() bool { return t != nil && t.limits.enough.Load() }

// verdict is for a trial that has ended.
func (t *trial) verdict() error {
	for i := range t.rules {
		if err := t.rules[i].refusal(1); err != nil {
			return err
		}
	}
	return nil
}
