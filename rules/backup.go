package rules

import (
	"encoding/binary"
	"strconv"

	"github.com/cespare/xxhash/v2"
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

	// LengthOnly means that the digest is of backup format 1, which has a collection's length and not its content.
	LengthOnly bool
	// MayStand means that the write may never have been made, or may have been undone already.
	MayStand bool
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
	if !j.Guarded && !j.rehearsing() {
		return
	}
	known := j.need(FactDeadline)
	switch {
	case e.Op == OpUnlink:
		if big, ok := j.isBig(); ok && !(big && j.tooBig("BACKUP would dump a key of over 1 MB")) {
			j.dump()
		}
	case e.Op == OpPersist:
		if !j.rehearsing() {
			k.digest, _ = j.digest()
		}
	default:
		if e.Millis <= j.BackupKeep.Milliseconds() || j.Can.EvictsByTTL && known && k.Deadline == NoTTL {
			j.keepValue(k)
		}
		// Undo knows our deadline by its exact value.
		e.Op, e.When, e.Millis = OpExpireAt, Always, k.Clock+e.Millis
	}
}

// keepValue records the value of a key that may go while its backup still stands. The TTL is set in any case.
func (j *Judge) keepValue(k *Key) {
	if !j.Can.Restore {
		k.Note = ValueNotKept("the server lacks RESTORE or denies it to our user")
		return
	}
	switch big, ok := j.isBig(); {
	case !ok:
	case big && j.rule.Force&ForceBig == 0:
		k.Note = ValueNotKept("its value is over 1 MB; FORCE BIG records it")
	default:
		j.dump()
	}
}

// ValueNotKept names a key whose TTL can be undone only while it lives.
func ValueNotKept(why string) Note {
	return Note{"recorded only the deadline of", "undo cannot bring it back once it has gone, because " + why}
}

func (j *Judge) rehearsing() bool { return j.Dry || j.rule.DryRun }

// dump asks for the key's DUMP. That would reset the idle time, which a dry run must not do.
func (j *Judge) dump() {
	if !j.rehearsing() {
		j.need(FactDump)
	}
}

// isBig reports whether a DUMP would stall the server.
func (j *Judge) isBig() (big, ok bool) {
	k := j.key
	if j.Can.Memory {
		return k.Size > bigBytes, j.need(FactSize)
	}
	n, ok := j.length()
	return n > bigBytes || n > bigElements && k.Type != "string", ok
}

// Save returns the record of the key's edit.
func (k *Key) Save() Saved {
	saved := Saved{Deleted: k.Edit.Op == OpUnlink, Before: k.Deadline, After: NoTTL}
	switch k.Edit.Op {
	case OpPersist:
		saved.Digest = k.digest
		return saved
	case OpExpireAt:
		saved.After = k.Edit.Millis
	}
	saved.Dump, saved.Size = k.Dump, k.Size
	return saved
}

// digest sums up the key's content, or if that is too big to read, its length or its size.
func (j *Judge) digest() (string, bool) {
	k := j.key
	big, ok := j.isBig()
	if !ok {
		return "", false
	}
	if !big {
		return digestOf(k.Dump), j.need(FactDump)
	}
	length, ok := j.length()
	if !k.Has(FactLength) {
		length = k.Size
	}
	return k.Type + itoa(length), ok
}

// digestOf is the same for two DUMPs of one value. A hash table's order changes even
// when it is only read, so there it goes by how often each byte occurs.
func digestOf(dump string) string {
	const trailer = 10 // the RDB version and a checksum
	body := dump[:max(0, len(dump)-trailer)]
	if body == "" || !isHashTable(body[0]) {
		return strconv.FormatUint(xxhash.Sum64String(body), 16)
	}
	var counts [256]uint32
	for i := range len(body) {
		counts[body[i]]++
	}
	text, _ := binary.Append(nil, binary.LittleEndian, counts[:])
	return strconv.FormatUint(xxhash.Sum64(text), 16)
}

// isHashTable goes by the RDB type: a set, a hash, and hashes with field TTLs.
func isHashTable(rdbType byte) bool {
	return rdbType == 2 || rdbType == 4 || rdbType == 22 || rdbType == 24
}
