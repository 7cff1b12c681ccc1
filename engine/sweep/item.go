package sweep

import (
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/shape"
)

// item is a key in a worker's hands. It meets the pass's rules one after another,
// and each of its edits belongs to one of them, so the result is that of running them in order.
type item struct {
	rules.Key
	at int // the rule's position in the pass
	visit

	job claim
	// counted says which of the job's totals have this key already.
	counted struct{ matched, unknown, skipped, spared, missing, clamped bool }
	// original is the deadline before our first edit, or 0.
	original int64
	record   *record // in an undo
	// scanned is when SCAN vouched for its type, and changes how many changes of server the sweep had seen when it was last worked on.
	scanned time.Time
	changes int64
	// cutShortAt is one more than the position of a rule that had trimmed a part of the key when its server changed.
	cutShortAt int
	failure    error // of a read in this round trip
}

// visit is an item's state under one rule.
type visit struct {
	own     claim
	guarded bool // its edit needs WATCH
	crowd   int  // the most keys it may share a step with, or 0
	tries   int
	rounds  int // of reads, that it has been seen to need under WATCH
	// lost means that a repeatable write went unanswered.
	lost, lostMissing, lostClamped, lostStep bool
	before                                   fact.Pretend
}

// bytes is about how much memory the item holds between steps.
func (it *item) bytes() int {
	if it.Saved != nil {
		return len(it.Name) + len(it.Saved.Dump)
	}
	return len(it.Name)
}

func (it *item) place() place { return place{it.DB, it.Name} }

func (w *worker) index(it *item) int        { return w.Rules[it.at] }
func (w *worker) rule(it *item) *rules.Rule { return w.Rule(it.at) }

// aside reports whether the item is under a dry_run rule among rules that write. It then counts for that rule alone.
func (w *worker) aside(it *item) bool { return w.mixed && w.rule(it).DryRun }

// admit is the name filter. It returns nil for a name that needs nothing.
func (w *worker) admit(name string, record *record) *item {
	at := w.Selecting(name, 0)
	if at < 0 {
		return nil
	}
	if it := w.memory.recall(place{w.db, name}); it != nil {
		if it.changes != w.changes.Load() && !w.plan.Dry {
			w.restart(it, at)
		}
		return it
	}
	var it *item
	if last := len(w.free) - 1; last >= 0 {
		it, w.free = w.free[last], w.free[:last]
	} else {
		it = &item{}
	}
	it.Name, it.DB, it.scanned, it.changes = name, w.db, w.page.scanned, w.changes.Load()
	if record != nil {
		it.record, it.Saved = record, &record.Saved
	}
	if w.Type != "" {
		it.Type = w.Type
		it.Got(fact.Type, true)
	}
	if !w.moveTo(it, at) {
		return nil
	}
	return it
}

// restart takes a key back to its first rule, because its server may have lost any of our writes.
func (w *worker) restart(it *item, at int) {
	if it.Begun() {
		it.cutShortAt = it.at + 1
	}
	if it.at != at {
		it.visit = visit{}
	}
	it.at, it.changes = at, w.changes.Load()
	it.Rewind()
}

// protects is asked at every step, so that a reloaded setting holds for keys that wait or have been begun.
// A report changes nothing, and an undo is stopped only from shortening a key's life.
func (w *worker) protects(name string, saved *action.Saved) bool {
	exempt := w.plan.Form == rules.Report || saved != nil && !saved.Shortens()
	return !exempt && w.config.Protects(name)
}

// spare counts a protected key, for its rule and every later one that selects it.
func (w *worker) spare(it *item) {
	w.tally.total.Protected++
	for at := it.at; at >= 0; at = w.Selecting(it.Name, at+1) {
		w.tally.rules[at].Protected++
	}
	if it.own.changed {
		w.count(it, rules.Rejected)
	}
	w.nextRule(it, true)
}

// moveTo puts the item under the first rule, from the selecting one at, that it has not met. If there is none the key is done.
func (w *worker) moveTo(it *item, at int) bool {
	for ; at >= 0; at = w.Selecting(it.Name, at+1) {
		if it.at = at; w.Rule(at).Once && !w.memory.markMet(it.place(), w.index(it)) {
			continue
		}
		return true
	}
	it.job.settle(w.quota)
	clear(it.Reads)
	reads := it.Reads[:0]
	*it = item{}
	it.Reads = reads
	w.free = append(w.free, it)
	return false
}

// nextRule ends the item's visit, and reports whether another rule wants the key.
func (w *worker) nextRule(it *item, gone bool) bool {
	it.own.settle(w.quotas[w.index(it)])
	w.strategy.note(it)
	next := -1
	if !gone {
		next = w.Selecting(it.Name, it.at+1)
	}
	if next >= 0 {
		if w.rule(it).DryRun {
			it.Pretend = it.before
		} else if it.Pretend.Removed > 0 {
			w.ledger.explain("the counts of a rule that comes after a trim of the same key are estimates")
		}
		it.visit = visit{before: it.Pretend}
		it.Rewind()
	}
	return w.moveTo(it, next)
}

// count adds the rule's last word on the key to the tally.
func (w *worker) count(it *item, verdict rules.Verdict) {
	if it.lost {
		// What the unanswered write was to do has now been done, by it or by its repeat.
		it.MissingTTL, it.ClampedTTL = it.lostMissing, it.lostClamped
		w.credit(it)
	}
	if (it.lostStep || it.cutShortAt == it.at+1) && verdict != rules.Selected && !it.Gone {
		verdict, it.Skip = rules.Selected, safeguard.Skip{Why: "a fault came between two of its steps and the filter no longer selects it, so it may be part-trimmed"}
	}
	own, total, counted := &w.tally.rules[it.at], &w.tally.total, &it.counted
	add := func(yes bool, own, total *int64, counted *bool) {
		if !yes {
			return
		}
		if *own++; !*counted && !w.aside(it) {
			*total, *counted = *total+1, true
		}
	}
	selected := verdict == rules.Selected
	if selected && it.Spared {
		add(true, &own.Protected, &total.Protected, &counted.spared)
		selected = false
	}
	add(selected || it.own.changed, &own.Matched, &total.Matched, &counted.matched)
	add(verdict == rules.Undecided || selected && it.Unjudged, &own.Unknown, &total.Unknown, &counted.unknown)
	if !selected {
		return
	}
	add(it.MissingTTL, &own.MissingTTL, &total.MissingTTL, &counted.missing)
	add(it.ClampedTTL, &own.ClampedTTL, &total.ClampedTTL, &counted.clamped)
	add(it.Skip.Why != "", &own.Skipped, &total.Skipped, &counted.skipped)
	if it.Skip.Why != "" {
		w.ledger.remark("skipped", it.Skip.Why, it.Name, namesInWarning)
	} else if it.Note.Why != "" {
		w.ledger.remark(it.Note.Verb, it.Note.Why, it.Name, namesInWarning)
	}
	if it.record != nil && it.Skip.Why == "" {
		w.undo.Done(it.record.number)
	}
	if w.plan.Form == rules.Report {
		key := shape.Key{Name: it.Name, Type: it.Type, Bytes: -1, NoTTL: it.Persistent, Queue: it.Queue}
		if it.Has(fact.Size) {
			key.Bytes = it.Size
		}
		it.own.changed, it.job.changed = true, true // it keeps its place under LIMIT
		w.tally.shapes = append(w.tally.shapes, key)
	}
}

// credit counts the key as changed, once for the rule and once for the job.
func (w *worker) credit(it *item) {
	if !it.own.changed {
		it.own.changed = true
		w.tally.rules[it.at].Changed++
	}
	if it.job.changed || w.aside(it) {
		return
	}
	it.job.changed = true
	w.tally.total.Changed++
	if w.ledger.wantNames.Load() {
		w.tally.changed = append(w.tally.changed, it.Name)
	}
}

// park sets aside a key that this node can no longer serve, if meeting it afresh would lose anything.
func (w *worker) park(it *item) {
	it.Forget(false)
	if it.Saved == nil && (w.rule(it).Once || it.job.reserved) {
		w.memory.park(it)
	}
}
