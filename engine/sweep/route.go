package sweep

import (
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
)

// route takes keys from rule to rule, by their names.
type route struct {
	db     int
	pass   *rules.Pass
	stops  []stop
	memory *memory
	limits *limits
	spare  []*item
}

func newStops(plan *rules.Plan, pass *rules.Pass, l *limits) []stop {
	someWrite := anyRule(plan, func(r *rules.Rule) bool { return !r.DryRun })
	stops := make([]stop, len(pass.Rules))
	for position, index := range pass.Rules {
		r := plan.Rules[index]
		stops[position] = stop{Rule: r, position: position, index: index, quota: l.byRule[index], aside: someWrite && r.DryRun}
	}
	return stops
}

// admit is the name filter. It returns nil for a name of the page that needs nothing.
func (r *route) admit(page *source.Page, at int) *item {
	name := page.Names[at]
	first := r.pass.Selecting(name, 0)
	if first < 0 {
		return nil
	}
	if it := r.memory.recall(place{r.db, name}); it != nil {
		r.resume(it, first)
		return it
	}
	it := r.newItem(name)
	it.seen = page.Seen
	if page.Records != nil {
		it.record = page.Records[at]
		it.Saved = &it.record.Saved
	}
	if kind := page.Type(at); kind != "" {
		it.Type = kind
		it.Got(fact.Type, true)
	}
	if !r.moveTo(it, first) {
		return nil
	}
	return it
}

func (r *route) newItem(name string) (it *item) {
	last := len(r.spare) - 1
	if last < 0 {
		it = &item{}
	} else {
		it, r.spare = r.spare[last], r.spare[:last]
	}
	it.Name, it.DB, it.changes = name, r.db, r.memory.changes.Load()
	return it
}

func (r *route) recycle(it *item) {
	clear(it.Reads)
	reads := it.Reads[:0]
	*it = item{}
	it.Reads = reads
	r.spare = append(r.spare, it)
}

// resume takes up a parked key. If a server has changed since, any of our writes to it may be lost, so it goes back to its first rule.
func (r *route) resume(it *item, first int) {
	it.state = it.state.after(keyEvent{kind: recalled})
	it.rule = &r.stops[it.rule.position]
	changes := r.memory.changes.Load()
	if it.changes == changes {
		return
	}
	if it.Begun() {
		it.cutShort = it.rule
	}
	if it.rule.position != first {
		r.leave(it)
	}
	it.Rewind()
	it.rule, it.changes = &r.stops[first], changes
}

// moveTo puts the item under the first rule, from the selecting one at that position, that it may meet. If there is none the key is done.
func (r *route) moveTo(it *item, position int) bool {
	for ; position >= 0; position = r.pass.Selecting(it.Name, position+1) {
		it.rule = &r.stops[position]
		if !it.rule.Once || r.memory.markMet(it.place(), it.rule.index) {
			return true
		}
	}
	it.forJob.settle(r.limits.job)
	r.recycle(it)
	return false
}

// leave ends the item's visit to its rule.
func (r *route) leave(it *item) {
	it.forRule.settle(it.rule.quota)
	if it.rule.DryRun {
		it.Pretend = it.pretended
	}
	it.state = it.state.after(keyEvent{kind: nextRule})
	it.forRule, it.owed, it.pretended, it.unitBytes = account{}, 0, it.Pretend, 0
	it.Rewind()
}

// advance reports whether another rule wants the key. If not, the item must not be used again.
func (r *route) advance(it *item, gone bool) bool {
	r.leave(it)
	if gone {
		return r.moveTo(it, -1)
	}
	return r.moveTo(it, r.pass.Selecting(it.Name, it.rule.position+1))
}

// park sets aside a key that this node can no longer serve, if meeting it afresh would lose anything.
func (r *route) park(it *item) {
	it.Forget(false)
	if it.Saved == nil && (it.rule.Once || it.forJob.claim >= reserved) {
		r.memory.park(it)
	}
}
