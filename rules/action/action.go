// Package action says what each action does to a selected key. It does no I/O: facts and
// the action's own cursor go in, and a decision comes out.
package action

import (
	"time"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// Action decides a key's next edit.
type Action interface {
	// Decide is called again, from the top, whenever it has asked for a fact that was still to be
	// fetched. What it returned before that is ignored.
	Decide(k fact.Reader, turn Turn) Decision
	Traits() Traits
}

// A Parser reads an action's values. It may rewrite them to show them as understood.
type Parser func(scope *expr.Scope, values []string) (Action, error)

// A Modifier reads a keyword that qualifies an action.
type Modifier func(a Action, scope *expr.Scope, values []string) error

// Checker is an action whose modifiers must agree with each other.
type Checker interface{ Check() error }

// Traits are what the grammar and the pipeline must know of an action before any key is read.
type Traits struct {
	Trims    string // the type of collection that it works on, if any
	Once     bool   // applying it twice is not the same as applying it once
	Harmless bool   // it may run on every key without FORCE ALL
	Reads    bool   // it never writes
	Pages    bool   // it reads pages of elements
	Deletes  bool
	Persists bool
	Timed    bool // it has a bound that is a time, whose units a trial can check
	// LooksTwice means that it arranges its own second looks, with Decision.Then.
	LooksTwice bool
	// Gives is the longest TTL that it gives to a key that has none, and Caps the longest that it leaves alone.
	// Either is 0 if it does no such thing.
	Gives, Caps time.Duration
}

// Turn is what an action is told besides the facts.
type Turn struct {
	// Cursor is the Next of the action's last step on this key, or nil.
	Cursor any
	// Blind allows a TTL edit without reading the TTL.
	Blind bool
	// Trial means that the key is looked at only for its units and its lookups.
	Trial bool
	// Saved is the backup record, in an undo.
	Saved *Saved
	// Dry means that the key's earlier steps were not really made.
	Dry    bool
	Recall Recall
	// Busy means that WATCH has been given up for the key. Crowded asks it to hold no more between its steps.
	Busy, Crowded bool
	// Now is on a steady clock. It is given only to an action that LooksTwice.
	Now time.Duration
}

// Then is what the next step on a key needs.
type Then struct {
	Wait    time.Duration
	Watched bool
	Holds   int // bytes, until then
}

// Decision is one step on one key. The zero value leaves the key as it is.
type Decision struct {
	Edit Edit
	// Next, a cursor of the action's own type, makes the key come round for another step.
	Next any
	Then Then
	// Skip says why the key, or a part of it, is left.
	Skip safeguard.Skip
	Note Note
	// Unknown means that something could not be evaluated for the key, and Unjudged for some element.
	Unknown, Unjudged      bool
	MissingTTL, ClampedTTL bool
	// Lifetime is, for a report, the milliseconds that the key has left, or fact.NoTTL.
	Lifetime int64

	// Inverse is what a trim removes, as far as Turn.Recall asks. Removed is the first few of that, for display.
	Inverse *Removal
	Removed []string
	// Witness is nil if BACKUP needs WATCH for the edit.
	Witness *Witness

	digest string // for Record
}

// Note is a warning that is no cause for a partial result. It reads "Verb N keys: Why".
type Note struct{ Verb, Why string }
