package rules

// Op is a kind of write.
type Op uint8

// The writes.
const (
	OpNone     Op = iota
	OpUnlink      // delete the key
	OpExpire      // set a TTL of Millis, if When holds
	OpExpireAt    // set the deadline Millis
	OpPersist     // remove the TTL
	OpTrim        // send Args
	OpRestore     // bring back Key.Saved
)

// Condition is a test of the TTL that the server can make along with the write.
type Condition uint8

// The conditions.
const (
	Always       Condition = iota
	IfNone                 // NX
	IfNoneOrLong           // LT
	IfLong                 // XX LT
)

// Edit is one write to one key, with what it is expected to do.
type Edit struct {
	Op     Op
	When   Condition
	Millis int64
	Args   []string // OpTrim: the whole command
	// Elements is how many elements it removes, and Empties whether they are the last.
	Elements int64
	Empties  bool
	// Blind means that the TTL was not read, so only the server's reply says whether the edit applied.
	// If it did not and Recheck is set, the key may need another edit.
	Blind, Recheck bool
	// Rests are the facts which, if they change first, make the edit wrong.
	Rests Fact
}

// Verdict is what the judge makes of a key.
type Verdict uint8

// The verdicts.
const (
	Waiting   Verdict = iota // fetch Key.Want and ask again
	Rejected                 // the key is not selected
	Undecided                // the filter could not be evaluated
	Selected                 // see Key.Outcome
)

// Outcome is the judge's decision on a selected key.
type Outcome struct {
	Edit Edit
	// More means that the key comes round again after this step.
	More bool
	// Skip says why the key, or a part of it, is left.
	Skip Skip
	// Spared means that the key, or a part of it, is left as the user expects.
	Spared bool
	Note   Note
	// Queue, the framework whose work the key holds, and Persistent are for a report.
	Queue                  string
	Persistent             bool
	MissingTTL, ClampedTTL bool
	// Unjudged means that the expression could not be evaluated for some element.
	Unjudged bool

	digest     string
	next       *Progress
	filterUsed Fact
}

// Skip is a reason to leave a selected key. Keys with the same Why share a warning.
type Skip struct {
	Guard Force // the safeguard, if one is the cause
	Why   string
}

// Note is a warning that is no cause for a partial result. It reads "Verb N keys: Why".
type Note struct{ Verb, Why string }

// Abilities are what the server can do, as far as a decision depends on it.
type Abilities struct {
	Conditions  bool // PEXPIRE NX, XX and LT
	Memory      bool // MEMORY USAGE
	Restore     bool
	NoTouch     bool // our reads leave idle times alone
	FieldTTLs   bool // some hash's fields may have TTLs
	EvictsByTTL bool // when full, it evicts the keys that have a TTL
}

// NeedsGuard reports whether the edit is safe only inside WATCH and MULTI.
func (e *Edit) NeedsGuard(can Abilities) bool {
	return e.Rests&^FactType != 0 || e.When != Always && !can.Conditions
}
