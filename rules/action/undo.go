package action

import (
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// Rewritten is why an undo leaves a key that the application has written since.
var Rewritten = safeguard.Skip{Why: "it has been written again since, and an undo never overwrites; its record stays for a later undo, and " + sayAS}

const sayAS = "AS prefix restores it under another name"

// Undo puts back a key's records, one in each step: the Turn.Saved of that step. One that it does not skip is needed no more.
type Undo struct{}

type undoCursor struct {
	wrote    bool           // an earlier step has
	emptied  bool           // the job took the key's last elements
	held     safeguard.Skip // why a part of an earlier record is not back
	finished bool           // only held is left to say
}

func (Undo) Traits() Traits { return Traits{Harmless: true} }

func (Undo) Decide(k fact.Reader, turn Turn) Decision {
	at, _ := turn.Cursor.(undoCursor)
	if at.finished {
		return Decision{Skip: at.held}
	}
	saved := turn.Saved
	var d Decision
	if saved.Removal != nil {
		d = at.putBack(k, turn)
	} else {
		d = at.restoreWhole(k, turn)
	}
	if d.Skip.Why != "" {
		// Older records build on this one, unless it is only of a deadline.
		if saved.Deleted || saved.Removal != nil || !saved.More {
			return d
		}
		at.held = d.Skip
	}
	at.wrote = at.wrote || d.Edit.Op != OpNone
	at.finished = !saved.More
	if saved.More || at.held.Why != "" {
		d.Next = at
	}
	return d
}

// nameTaken keeps AS from writing into a key that it did not make.
var nameTaken = leave(0, "a key of that name exists, and AS never overwrites; its record stays for an undo with another prefix")

// ownsCopy reports whether the key that AS writes to was made by this undo.
func (at *undoCursor) ownsCopy(saved *Saved) bool { return at.wrote || saved.Follows }

func (at *undoCursor) restoreWhole(k fact.Reader, turn Turn) Decision {
	saved := turn.Saved
	deadline, clock, ok := k.Unguarded().Deadline() // RESTORE itself refuses a key that has come back
	overdue := saved.Before != fact.NoTTL && saved.Before <= clock
	switch {
	case !ok:
		return Decision{}
	case k.Gone() && turn.Dry && at.wrote:
		return Decision{} // it would be back by now
	case k.Gone():
		return restoreKey(k, saved, overdue)
	case saved.Copy && saved.MayStand && saved.Dump != "" && isBack(k, saved):
		return Decision{}
	case saved.Copy && (saved.Deleted || !at.ownsCopy(saved)):
		return nameTaken
	case saved.Earlier != nil && sameDeadline(k, deadline, saved.Earlier.After):
		return restoreDeadline(k, saved.Earlier, overdue)
	case !saved.Deleted:
		return restoreDeadline(k, saved, overdue)
	case saved.MayStand && sameDeadline(k, deadline, saved.Before) && isBack(k, saved):
		return Decision{}
	}
	return Decision{Skip: Rewritten}
}

// sameDeadline allows for a record, or a reading, from a server without PEXPIRETIME.
func sameDeadline(k fact.Reader, a, b int64) bool {
	if a == fact.NoTTL || b == fact.NoTTL {
		return a == b
	}
	const rounding, stall = 2, 100 // milliseconds
	apart := max(a-b, b-a)
	return apart <= rounding || apart <= stall && k.Can().SummedDeadlines
}

func leave(guard safeguard.Set, why string) Decision {
	return Decision{Skip: safeguard.Skip{Guard: guard, Why: why}}
}

var pastDeadline = Decision{Note: Note{"left", "not restored, because the old deadline has passed"}}

func restoreKey(k fact.Reader, saved *Saved, overdue bool) Decision {
	switch {
	case overdue:
		return pastDeadline
	case saved.Dump == "" && saved.Copy:
		return leave(0, "only its deadline was recorded, so there is nothing to restore under another name")
	case saved.Dump == "":
		return leave(0, "it has expired or been deleted since its TTL was changed, and its value was not recorded")
	case !saved.Deleted && !saved.Copy && !k.Forces(safeguard.Gone):
		return leave(safeguard.Gone, "it has expired, or been evicted or deleted, since its TTL was changed; FORCE GONE restores it as it was when the job ran")
	}
	return Decision{Edit: Edit{Op: OpRestore}}
}

// isBack tells a key that has been restored already from one that the application has written.
func isBack(k fact.Reader, saved *Saved) bool {
	size, big, ok := measure(k)
	if !ok || big && size > 2*max(saved.Size, int64(len(saved.Dump))) {
		return false
	}
	dump, _ := k.Dump()
	return digestOf(dump) == digestOf(saved.Dump)
}

func restoreDeadline(k fact.Reader, saved *Saved, overdue bool) Decision {
	deadline, _, _ := k.Deadline()
	stands := sameDeadline(k, deadline, saved.After)
	switch {
	case !stands && sameDeadline(k, deadline, saved.Before):
		return Decision{}
	case !stands:
		return leave(0, "its TTL is no longer the one that the job set")
	case overdue:
		return leave(0, "its old deadline has passed, and an undo never deletes")
	case saved.Digest != "" && !isUnchanged(k, saved):
		return leave(0, "it has been written again since its TTL was removed; its record stays for a later undo")
	case saved.Before == fact.NoTTL:
		return Decision{Edit: Edit{Op: OpPersist}}
	}
	return Decision{Edit: Edit{Op: OpExpireAt, Millis: saved.Before}}
}

func isUnchanged(k fact.Reader, saved *Saved) bool {
	if !saved.LengthOnly {
		return digest(k) == saved.Digest
	}
	kind, _ := k.Type()
	length, ok := k.Length()
	if !ok || !k.Has(fact.Length) {
		return false
	}
	dump := ""
	if kind == "string" && length <= fact.BigBytes {
		dump, _ = k.Dump()
	}
	return digestOfText(kind+itoa(length)+dump) == saved.Digest
}
