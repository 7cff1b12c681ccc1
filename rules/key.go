package rules

import (
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

// Key is one key on its way through a plan.
type Key struct {
	Name string
	DB   int
	fact.Facts
	action.Decision
	// Queue is the framework whose work the key holds, for a report.
	Queue   string
	Pretend fact.Pretend
	// Saved is the backup record, in an undo.
	Saved *action.Saved
	// More means that the key comes round again after this step.
	More bool
	// Spared means that the key, or a part of it, is left as the user expects.
	Spared bool
	// ReadFirst forbids a write that leaves the decision to the server.
	ReadFirst bool
	// ValueSaved means that an earlier rule's backup record holds the value.
	ValueSaved bool
	// Busy means that WATCH has been given up for the key. It gets only edits that are safe without.
	Busy bool
	// Looks sums up the last decision's lookups. Absence is a digest of what its WHERE looked for and did not find.
	Looks   fact.Looks
	Absence uint64
	// Progress is nil before the first step. Few keys need a second, and a small Key is a fast one.
	Progress *Progress

	noQueue bool     // it has been seen to hold no framework's work
	rests   fact.Set // what the last decision read with a guard
}

// Progress is how far a stepped action has come on a key.
type Progress struct {
	cursor any
	start  fact.Start
	holds  int
}

// Bytes is about how much memory it holds. It may be nil.
func (p *Progress) Bytes() int {
	const own = 256
	if p == nil {
		return 0
	}
	return own + p.holds
}

// MayGoUnwatched reports whether the edit can be made, and recorded, without WATCH.
func (k *Key) MayGoUnwatched() bool { return k.Witness != nil || k.Edit.OnlyAdds || k.Edit.OnlyNamed }

// Forget drops the facts, so that they are read again. A known type is kept if keepType.
func (k *Key) Forget(keepType bool) {
	kind := k.Type
	k.Reset()
	if keepType && kind != "" {
		k.Type = kind
		k.Got(fact.Type, true)
	}
}

// Rehearse notes the edit as done, for a dry run. A TTL has begun to run by the time that the next rule reads it.
func (k *Key) Rehearse(touches bool) {
	k.Pretend.Touched = touches
	switch e := &k.Edit; e.Op {
	case action.OpExpire:
		k.Pretend.HasTTL, k.Pretend.TTL = true, e.Millis-1
	case action.OpExpireAt:
		k.Pretend.HasTTL, k.Pretend.TTL = true, e.Millis-k.Clock-1
	case action.OpPersist:
		k.Pretend.HasTTL, k.Pretend.TTL = true, fact.NoTTL
	case action.OpTrim:
		k.Pretend.Removed += e.Elements
	}
}

// Save returns the record of the key's edit.
func (k *Key) Save() action.Saved { return action.Record(&k.Decision, &k.Facts) }

// Shortens reports whether the edit sets a deadline that brings the key's end nearer.
func (k *Key) Shortens() bool {
	return k.Edit.Op == action.OpExpireAt && (k.Deadline == fact.NoTTL || k.Edit.Millis < k.Deadline)
}

// Begun reports whether a stepped action has taken a step on the key.
func (k *Key) Begun() bool { return k.Progress != nil }

// Rewind forgets those steps, for another rule or a new start.
func (k *Key) Rewind() { k.Progress, k.Busy = nil, false }

// Advance moves a big key on to its next step.
func (k *Key) Advance() {
	start := fact.Start{Known: k.rests, Idle: k.Idle, Size: k.Size, Length: k.Length}
	if k.Begun() {
		start = k.Progress.start
	}
	k.Progress = &Progress{k.Next, start, k.Then.Holds}
}
