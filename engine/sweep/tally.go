package sweep

import (
	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/shape"
)

// counter is a set of the counts that have each key at most once.
type counter uint8

const (
	matched counter = 1 << iota
	changed
	unknown
	skipped
	spared
	missingTTL
	clampedTTL
)

// when is the counter if a condition holds, and otherwise none.
func (c counter) when(condition bool) counter {
	if condition {
		return c
	}
	return 0
}

func ttlCounters(it *item) counter {
	return missingTTL.when(it.MissingTTL) | clampedTTL.when(it.ClampedTTL)
}

// enter adds a key to those of the counters that do not have it yet, and returns them.
func (a *account) enter(c *Counts, set counter) counter {
	set &^= a.counted
	a.counted |= set
	one := func(of counter) int64 { return int64(min(1, set&of)) }
	c.Matched += one(matched)
	c.Changed += one(changed)
	c.Unknown += one(unknown)
	c.Skipped += one(skipped)
	c.Protected += one(spared)
	c.MissingTTL += one(missingTTL)
	c.ClampedTTL += one(clampedTTL)
	if set&changed != 0 {
		a.claim = spent
	}
	return set
}

// tally is what one worker has counted since its last turn.
type tally struct {
	ledger  *ledger
	undo    *journal.Undo // nil unless it is one
	db      int
	indexes []int // of the pass's rules in the plan

	total   Counts
	bytes   int64
	byRule  []Counts // by position in the pass
	changed []string
	shapes  []shape.Key
	sample  *sample // that they are of, or nil
	review  Review
}

func newTally(job *job, db int, pass *rules.Pass) *tally {
	return &tally{ledger: job.ledger, undo: job.undo, review: job.config.Review, db: db, indexes: pass.Rules, byRule: make([]Counts, len(pass.Rules))}
}

// flush empties the tally into the ledger.
func (t *tally) flush() {
	t.ledger.take(t)
	t.bytes = 0
	clear(t.byRule)
	clear(t.changed)
	clear(t.shapes)
	t.total, t.changed, t.shapes = Counts{}, t.changed[:0], t.shapes[:0]
}

// count adds the key to some counters, once for its rule and once for the job.
func (t *tally) count(it *item, set counter) {
	it.forRule.enter(&t.byRule[it.rule.position], set)
	if it.rule.aside {
		return
	}
	added := it.forJob.enter(&t.total, set)
	if added&changed != 0 && t.ledger.wantNames.Load() {
		t.changed = append(t.changed, it.Name)
	}
}

func (t *tally) add(it *item, effect Counts) {
	t.byRule[it.rule.position].Add(&effect)
	if !it.rule.aside || effect.Errors > 0 {
		t.total.Add(&effect)
	}
}

func (t *tally) freed(it *item, bytes int64) {
	if !it.rule.aside {
		t.bytes += bytes
	}
}

func (t *tally) trimmed(it *item, elements int64, emptied bool) {
	effect := Counts{Elements: elements}
	if emptied {
		effect.Emptied = 1
	}
	t.add(it, effect)
}

// conclude counts a rule's last word on the key.
func (t *tally) conclude(it *item, verdict rules.Verdict) {
	interrupted := it.state.doubt == lostStep || it.cutShort == it.rule
	if interrupted && verdict != rules.Selected && !it.Gone {
		verdict = rules.Selected
		it.Skip = safeguard.Skip{Why: "a fault came between two of its steps and the filter no longer selects it, so it may be part-trimmed"}
	}
	// What an unanswered write was to do has now been done, by it or by its repeat.
	set := it.owed | matched.when((it.owed|it.forRule.counted)&changed != 0)
	if it.Looks.Circular {
		t.ledger.explain("exists() or has() names a key that this job could itself remove, so the result is unknown; narrow the selection")
	}
	switch {
	case verdict == rules.Undecided:
		set |= unknown
	case verdict == rules.Selected && it.Spared:
		set |= spared | unknown.when(it.Unjudged)
	case verdict == rules.Selected:
		set |= matched | unknown.when(it.Unjudged) | skipped.when(it.Skip.Why != "") | ttlCounters(it).when(it.owed == 0)
		t.selected(it)
	}
	if set != 0 {
		t.count(it, set)
	}
}

func (t *tally) selected(it *item) {
	if it.Skip.Why != "" {
		t.ledger.remark("skipped", it.Skip.Why, it.Name, namesInWarning)
		return
	}
	if it.Note.Why != "" {
		t.ledger.remark(it.Note.Verb, it.Note.Why, it.Name, namesInWarning)
	}
	if it.record != nil {
		t.undo.Done(it.record.Number)
	}
	if !it.rule.Writes() {
		t.report(it)
	}
}

func (t *tally) report(it *item) {
	t.shapes = append(t.shapes, reportedKey(it))
	it.forRule.claim, it.forJob.claim = spent, spent
}
