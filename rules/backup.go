package rules

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// Saved is what BACKUP keeps of one edit. Deadlines are Unix milliseconds, or NoTTL.
type Saved struct {
	Deleted       bool
	Dump          string // the value if Deleted; its digest after PERSIST
	Before, After int64
}

// Shortens reports whether undoing the edit brings the key's end nearer.
func (s *Saved) Shortens() bool {
	return !s.Deleted && s.Before != NoTTL && (s.After == NoTTL || s.After > s.Before)
}

// bigElements stands in for bigBytes where the server will not tell sizes.
const bigElements = 10_000

// backup has what Save needs fetched, once the key is under WATCH.
func (j *Judge) backup(k *Key) {
	e := &k.Edit
	e.Rests |= FactDeadline
	if !j.Guarded && !j.Dry && !j.rule.DryRun {
		return
	}
	known := j.need(FactDeadline)
	switch {
	case e.Op == OpUnlink:
		j.dump(k)
	case e.Op == OpPersist:
		j.digest(k)
	case known:
		// Undo knows our deadline by its exact value.
		e.Op, e.When, e.Millis = OpExpireAt, Always, k.Clock+e.Millis
	}
}

// dump asks for the key's DUMP if it is small enough.
func (j *Judge) dump(k *Key) {
	var big bool
	if j.Can.Memory {
		if !j.need(FactSize) {
			return
		}
		big = k.Size > bigBytes
	} else {
		n, ok := j.length()
		if !ok {
			return
		}
		big = n > bigBytes || n > bigElements && k.Type != "string"
	}
	if big && j.tooBig("BACKUP would dump a key of over 1 MB") {
		return
	}
	// Dumping would reset the idle time, which a dry run must not do.
	if !j.Dry && !j.rule.DryRun {
		j.need(FactDump)
	}
}

// Save returns the record of the key's edit.
func (k *Key) Save() Saved {
	switch k.Edit.Op {
	case OpUnlink:
		return Saved{Deleted: true, Dump: k.Dump, Before: k.Deadline, After: NoTTL}
	case OpPersist:
		// Any SET also leaves no TTL, so only the value can show that the key is still as we left it.
		return Saved{Dump: k.digest(), Before: k.Deadline, After: NoTTL}
	}
	return Saved{Before: k.Deadline, After: k.Edit.Millis}
}

// digest asks for what Key.digest needs, and reports whether it has come.
func (j *Judge) digest(k *Key) bool {
	if j.Dry && k.Saved == nil || j.rule.DryRun {
		return false // reading would reset the idle time
	}
	_, ok := j.length()
	return ok && (k.Type != "string" || k.Length > bigBytes || j.need(FactDump))
}

// digest leaves out a collection's DUMP, whose order changes even when it is only read.
func (k *Key) digest() string {
	return strconv.FormatUint(xxhash.Sum64String(k.Type+itoa(k.Length)+k.Dump), 16)
}

// undo puts back Key.Saved.
type undo struct{}

func (undo) traits() traits { return traits{harmless: true} }

func (undo) decide(j *Judge, k *Key) {
	// A server without PEXPIRETIME gives a deadline as a sum of two readings.
	near := func(deadline int64) bool { return max(k.Deadline-deadline, deadline-k.Deadline) <= 2 }
	saved := k.Saved
	switch {
	case !j.need(FactDeadline):
	case saved.Deleted && !k.Gone:
		k.Skip = Rewritten
	case !saved.Deleted && k.Gone:
		k.Skip.Why = "it has expired or been deleted since its TTL was changed"
	case !saved.Deleted && near(saved.Before) && !near(saved.After):
	case !saved.Deleted && !near(saved.After):
		k.Skip.Why = "its TTL is no longer the one that the job set"
	case saved.Before != NoTTL && saved.Before <= k.Clock && saved.Deleted:
		k.Note = "not restored, because the old deadline has passed"
	case saved.Before != NoTTL && saved.Before <= k.Clock:
		k.Skip.Why = "its old deadline has passed, and an undo never deletes"
	case saved.Deleted:
		k.Edit.Op = OpRestore
	case saved.Dump != "" && !j.digest(k):
	case saved.Dump != "" && saved.Dump != k.digest():
		k.Skip = Rewritten
	case saved.Before == NoTTL:
		k.Edit = Edit{Op: OpPersist, Rests: FactDeadline}
	default:
		k.Edit = Edit{Op: OpExpireAt, Millis: saved.Before, Rests: FactDeadline}
	}
}

// Rewritten is why an undo leaves a key that the application has written since.
var Rewritten = Skip{Why: "it has been written again since, and an undo never overwrites"}
