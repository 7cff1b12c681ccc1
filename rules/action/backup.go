package action

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// Saved is what BACKUP keeps of one edit. Deadlines are Unix milliseconds, or NoTTL.
type Saved struct {
	Deleted bool
	// Dump is the value, if the key was deleted or its new TTL may take it before the backup goes.
	Dump string
	Size int64 // the memory that the value took, or 0
	// Digest tells, after PERSIST, whether the key is still as we left it: any SET also leaves no TTL.
	Digest        string
	Before, After int64
	// Removal is nil unless the edit was a trim.
	Removal *Removal

	// Copy means that it is restored under another name. More means that the key has further records.
	Copy, More bool
	// Follows means that this undo has put back another record of the key already.
	Follows bool
	// LengthOnly means that the digest is of backup format 1, which has a collection's length and not its content.
	LengthOnly bool
	// MayStand means that the write may never have been made, or may have been undone already.
	MayStand bool
	// Earlier is the edit before one that may never have been made, or nil.
	Earlier *Saved
}

// Bytes is how much data it holds.
func (s *Saved) Bytes() int64 {
	if s.Removal != nil {
		return s.Removal.Bytes()
	}
	return int64(len(s.Dump))
}

// bigElements stands in for fact.BigBytes where the server will not tell sizes.
const bigElements = 10_000

// Backup has the facts fetched that Record will need.
type Backup struct {
	Keep time.Duration
	// Guarded means that the key is under WATCH. Dry means that no record will be written.
	Guarded, Dry bool
	// ValueSaved means that the key's last record holds the value, so the one that replaces it must too.
	ValueSaved bool
}

// Prepare makes the decision one that can be undone, or skips the key.
func (b Backup) Prepare(k fact.Reader, d *Decision) {
	k.RestOn(fact.Deadline)
	if !b.Guarded && !b.Dry {
		return // it would all be read again under WATCH
	}
	deadline, clock, known := k.Deadline()
	switch e := &d.Edit; e.Op {
	case OpUnlink:
		if b.tooBigToDump(k) {
			*d = Decision{Skip: safeguard.TooBig("BACKUP would dump a key of over 1 MB")}
		}
	case OpTrim: // the action has read the rest
	case OpPersist:
		if !b.Dry {
			d.digest = digest(k)
		}
	default:
		// The value is recorded if the key may go while its backup still stands. The TTL is set in any case.
		mayGo := b.ValueSaved || e.Millis <= b.Keep.Milliseconds() || k.Can().EvictsByTTL && known && deadline == fact.NoTTL
		if mayGo && !k.Can().Restore {
			d.Note = ValueNotKept("the server lacks RESTORE or denies it to our user")
		} else if mayGo && b.tooBigToDump(k) {
			d.Note = ValueNotKept("its value is over 1 MB; FORCE BIG records it")
		}
		// Undo knows our deadline by its exact value.
		e.Op, e.When, e.Millis = OpExpireAt, Always, clock+e.Millis
	}
}

// tooBigToDump asks for the key's DUMP unless that would stall the server.
// A DUMP resets the idle time, which a dry run must not do.
func (b Backup) tooBigToDump(k fact.Reader) bool {
	_, big, ok := measure(k)
	if ok && big && !k.Forces(safeguard.Big) {
		return true
	}
	if ok && !b.Dry {
		k.Need(fact.Dump)
	}
	return false
}

// ValueNotKept names a key whose TTL can be undone only while it lives.
func ValueNotKept(why string) Note {
	return Note{"recorded only the deadline of", "undo cannot bring it back once it has gone, because " + why}
}

// measure returns the key's size, or 0 if the server will not tell, and whether a DUMP would stall the server.
func measure(k fact.Reader) (size int64, big, ok bool) {
	if k.Can().Memory {
		size, ok = k.Size()
		return size, size > fact.BigBytes, ok
	}
	kind, _ := k.Type()
	n, ok := k.Length()
	return 0, n > fact.BigBytes || n > bigElements && kind != "string", ok
}

// Record returns the record of a decision that Backup has prepared.
func Record(d *Decision, f *fact.Facts) Saved {
	saved := Saved{Deleted: d.Edit.Op == OpUnlink, Before: f.Deadline, After: fact.NoTTL}
	switch d.Edit.Op {
	case OpTrim:
		const perElement = 100 // about the most that the server adds to one
		saved.Removal, saved.After = d.Inverse, f.Deadline
		saved.Size = d.Inverse.Bytes() + perElement*int64(len(d.Inverse.Elements))
		return saved
	case OpPersist:
		saved.Digest = d.digest
		return saved
	case OpExpireAt:
		saved.After = d.Edit.Millis
	}
	saved.Dump, saved.Size = f.Dump, f.Size
	return saved
}

// digest sums up the key's content, or if that is too big to read, its length or its size.
func digest(k fact.Reader) string {
	size, big, ok := measure(k)
	if !ok {
		return ""
	}
	if !big {
		dump, _ := k.Dump()
		return digestOf(dump)
	}
	kind, _ := k.Type()
	length, ok := k.Length()
	if ok && !k.Has(fact.Length) {
		length = size
	}
	return kind + itoa(length)
}

// digestOf is the same for two DUMPs of one value. A hash table's order changes even
// when it is only read, so there it goes by how often each byte occurs.
func digestOf(dump string) string {
	const trailer = 10 // the RDB version and a checksum
	body := dump[:max(0, len(dump)-trailer)]
	if body == "" || !isHashTable(body[0]) {
		return digestOfText(body)
	}
	var counts [256]uint32
	for i := range len(body) {
		counts[body[i]]++
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, counts[:])
	return strconv.FormatUint(xxhash.Sum64(encoded), 16)
}

// isHashTable goes by the RDB type: a set, a hash, and hashes with field TTLs.
func isHashTable(rdbType byte) bool {
	return rdbType == 2 || rdbType == 4 || rdbType == 22 || rdbType == 24
}
