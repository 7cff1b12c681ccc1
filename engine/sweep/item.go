package sweep

import (
	"time"

	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
)

// item is a key in a worker's hands. It meets the pass's rules one after another,
// and each of its edits belongs to one of them, so the result is that of running them in order.
type item struct {
	rules.Key
	record *source.Record // in an undo
	seen   time.Time      // when its source knew its type

	rule  *stop
	state keyState
	// Each key is counted, and taken from LIMIT and RATE, once for its rule and once for the job.
	forRule, forJob account
	owed            counter      // what a write whose reply was lost was to count as
	pretended       fact.Pretend // before this rule
	unitBytes       float64      // of the key, or of each element that this rule trims, if it was weighed

	changes  int64    // of server, that the sweep had seen when the key was last worked on
	cutShort *stop    // a rule that had trimmed a part of it when its server changed
	original int64    // the deadline before our first edit
	failure  error    // of a read in this round trip
	effects  []Effect // so far, if they are under review
}

// stop is a rule on a key's way through a pass.
type stop struct {
	*rules.Rule
	position int // in the pass
	index    int // in the plan
	quota    quota
	// aside means a dry_run rule among rules that write. A key then counts for that rule alone.
	aside bool
}

// account is what a key has come to, for a rule or for the job.
type account struct {
	claim   claim
	counted counter
}

func (it *item) place() place { return place{it.DB, it.Name} }

// bytes is about how much memory the item holds between steps.
func (it *item) bytes() int {
	if it.Saved != nil {
		return len(it.Name) + int(it.Saved.Bytes())
	}
	return len(it.Name)
}
