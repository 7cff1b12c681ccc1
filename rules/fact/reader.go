package fact

import (
	"slices"

	"github.com/redsweep/redsweep/rules/safeguard"
)

// A value is first read up to smallValue bytes, so that a page of keys stays small.
// A longer one is read again at greater lengths up to BigBytes, which is also the most that BACKUP dumps.
const (
	smallValue  = 16 << 10
	valueGrowth = 8
	BigBytes    = 1 << 20
)

// Inquiry is one attempt to decide a key from the facts fetched so far.
type Inquiry struct {
	Name    string
	DB      int
	Facts   *Facts
	Can     Abilities
	Force   safeguard.Set
	Pretend Pretend
	Start   *Start        // nil on the key's first step
	Around  *Surroundings // nil unless the rule has lookups

	// Rests are the facts that were read with a guard. Skip says why one could not be used.
	Rests Set
	Skip  safeguard.Skip
	Looks Looks

	test test
}

// Pretend is what a dry run would have done to a key so far. A Reader shows the key as if it had been done.
type Pretend struct {
	Touched bool // its idle time would have been reset
	HasTTL  bool
	TTL     int64
	Removed int64
}

// Start is what our own steps change in a big key, as it was before the first.
type Start struct {
	Known              Set
	Idle, Size, Length int64
}

// Reader is the only way from a decision to the facts. What is read through it goes into Inquiry.Rests,
// so the edit is guarded against a change in it. A method that returns false may have asked for a fact:
// the decision is then made again, from the top, once that has been fetched.
type Reader struct {
	inquiry *Inquiry
	guarded bool
}

// Reader returns a reader that guards all that it reads.
func (q *Inquiry) Reader() Reader { return Reader{q, true} }

// Unguarded returns a reader for facts that may change without making the edit wrong.
func (k Reader) Unguarded() Reader { return Reader{k.inquiry, false} }

// Name is the key's name.
func (k Reader) Name() string { return k.inquiry.Name }

// DB is the key's database.
func (k Reader) DB() int { return k.inquiry.DB }

// Can is what the server can do.
func (k Reader) Can() Abilities { return k.inquiry.Can }

// Forces reports whether the user has lifted the safeguard.
func (k Reader) Forces(guard safeguard.Set) bool { return k.inquiry.Force&guard != 0 }

// Waiting reports whether some fact has been asked for and is still to be fetched.
func (k Reader) Waiting() bool { return k.inquiry.Facts.Want != 0 }

// Skip leaves the key, whatever is decided.
func (k Reader) Skip(skip safeguard.Skip) { k.inquiry.Skip = skip }

// Stopped reports whether it is useless to go on deciding.
func (k Reader) Stopped() bool { return k.Waiting() || k.inquiry.Skip.Why != "" }

// Blocked is Stopped, except that lookups may wait: those of many elements share a round trip.
func (k Reader) Blocked() bool { return k.inquiry.Facts.Want&^Others != 0 || k.inquiry.Skip.Why != "" }

// RestOn guards the edit against a change in the facts, without asking for them.
func (k Reader) RestOn(facts Set) {
	if k.guarded {
		k.inquiry.Rests |= facts
	}
}

// Need asks for facts, and reports whether they have all been fetched.
func (k Reader) Need(facts Set) bool {
	f := k.inquiry.Facts
	k.RestOn(facts)
	f.Want |= facts &^ f.have
	return f.have&facts == facts
}

// Has reports whether the fact has been fetched and was there.
func (k Reader) Has(fact Set) bool { return k.Need(fact) && k.inquiry.Facts.Has(fact) }

// Gone reports whether some read has found no such key.
func (k Reader) Gone() bool { return k.inquiry.Facts.Gone }

// Type is the key's type.
func (k Reader) Type() (string, bool) { return k.inquiry.Facts.Type, k.Need(Type) }

// Size is the memory that the key takes.
func (k Reader) Size() (int64, bool) { return k.inquiry.Facts.Size, k.Need(Size) }

// Dump is the key's DUMP.
func (k Reader) Dump() (string, bool) { return k.inquiry.Facts.Dump, k.Need(Dump) }

// Deadline is when the key expires, or NoTTL, with the server's clock beside it.
func (k Reader) Deadline() (deadline, clock int64, ok bool) {
	return k.inquiry.Facts.Deadline, k.inquiry.Facts.Clock, k.Need(Deadline)
}

// TTL is the key's own TTL in milliseconds, or NoTTL.
func (k Reader) TTL() (int64, bool) {
	if k.inquiry.Pretend.HasTTL {
		return k.inquiry.Pretend.TTL, true
	}
	return k.inquiry.Facts.TTL, k.Need(TTL)
}

// Length is 0 for a key that has none.
func (k Reader) Length() (int64, bool) {
	return k.Remaining(k.inquiry.Facts.Length), k.Need(Type) && k.Need(Length)
}

// Remaining is what would be left of a length that the server gave, after the trims that were only rehearsed.
func (k Reader) Remaining(length int64) int64 { return max(0, length-k.inquiry.Pretend.Removed) }

// AtStart is Idle, Size or Length as it was before our own steps changed it. It is false if the key has none.
func (k Reader) AtStart(fact Set) (int64, bool) {
	q := k.inquiry
	if q.Start != nil && q.Start.Known&fact != 0 {
		return pick(fact, q.Start.Idle, q.Start.Size, q.Start.Length), true
	}
	if fact == Idle && q.Start == nil && q.Pretend.Touched {
		return 0, true
	}
	length := q.Facts.Length
	if q.Start == nil {
		length = k.Remaining(length)
	}
	return pick(fact, q.Facts.Idle, q.Facts.Size, length), (fact != Length || k.Need(Type)) && k.Has(fact)
}

func pick(fact Set, idle, size, length int64) int64 {
	switch fact {
	case Idle:
		return idle
	case Size:
		return size
	}
	return length
}

// Value is a string key's value. It is false for another type, and skips a key whose value is too big to read.
func (k Reader) Value() (string, bool) {
	f := k.inquiry.Facts
	if f.ValueMax == 0 && !f.Fetched(Value) {
		f.ValueMax = smallValue
	}
	if !k.Need(Value) {
		return "", false
	}
	if f.ValueMax == 0 || int64(len(f.Value)) <= f.ValueMax {
		// The read cannot tell an empty string from a key that has just gone.
		return f.Value, (f.Value != "" || k.Need(Type)) && f.Has(Value)
	}
	if f.ValueMax == BigBytes && !k.Forces(safeguard.Big) {
		k.Skip(safeguard.TooBig("its value is over 1 MB"))
		return "", false
	}
	f.ValueMax *= valueGrowth
	if f.ValueMax > BigBytes {
		f.ValueMax = 0
	}
	f.have &^= Value
	f.Value = ""
	return "", k.Need(Value)
}

// Read is the reply to a command on the key. Several may be asked for before any is looked at.
func (k Reader) Read(weight int64, args ...string) (Reply, bool) {
	return k.Ask(Read{Args: args, Weight: int(weight)})
}

// Ask is Read for a command that is optional, or on another key.
func (k Reader) Ask(read Read) (Reply, bool) {
	f := k.inquiry.Facts
	k.RestOn(Reads)
	at := slices.IndexFunc(f.Reads, func(r Read) bool { return slices.Equal(r.Args, read.Args) })
	if at >= 0 && f.Reads[at].Done {
		return f.Reads[at].Reply, true
	}
	if at < 0 {
		f.Reads = append(f.Reads, Read{Args: slices.Clone(read.Args), Weight: read.Weight, Optional: read.Optional, Elsewhere: read.Elsewhere})
	}
	f.Want |= Reads
	return Reply{}, false
}

// FieldsRead names the fields of a hash that HGET has found so far.
func (k Reader) FieldsRead() (fields []string) {
	for _, read := range k.inquiry.Facts.Reads {
		if read.Args[0] == "hget" && read.Done && !read.Reply.Null {
			fields = append(fields, read.Args[2])
		}
	}
	return fields
}
