package action

import "github.com/redsweep/redsweep/rules/fact"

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
	OpPutBack     // send Args, which add elements
)

// Condition is a test that the server can make along with the write.
type Condition uint8

// The conditions.
const (
	Always       Condition = iota
	IfNone                 // NX
	IfNoneOrLong           // LT
	IfLong                 // XX LT
	IfSame                 // a string still has the value that was read
)

// Edit is one write to one key, with what it is expected to do.
type Edit struct {
	Op     Op
	When   Condition
	Millis int64
	Args   []string // the whole command
	// Ahead are commands that go before it, in the same transaction.
	Ahead [][]string
	// Walks is the weight of the elements that the server passes on its way.
	Walks int64
	// Elements is how many elements it removes or adds, and Empties whether they are the last.
	Elements int64
	Empties  bool
	// Blind means that the TTL was not read, so only the server's reply says whether the edit applied.
	// If it did not and Recheck is set, the key may need another edit.
	Blind, Recheck bool
	// OnlyAdds means that it replaces nothing, whatever has been written since the key was read.
	OnlyAdds bool
	// OnlyNamed means that it removes nothing but the elements that it names. AheadCounts means that those commands remove some too.
	OnlyNamed, AheadCounts bool
	// Rests are the facts which, if they change first, make the edit wrong. The judge adds all that was read with a guard.
	Rests fact.Set
}

// NeedsGuard reports whether the edit is safe only inside WATCH and MULTI.
func (e *Edit) NeedsGuard(can fact.Abilities) bool {
	if e.When == IfSame {
		return false
	}
	return e.Rests&^fact.Type != 0 || e.When != Always && !can.Conditions
}
