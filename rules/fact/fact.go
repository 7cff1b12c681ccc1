// Package fact holds what is known of a key, and the Reader through which every decision learns it.
package fact

import "cmp"

// Set is a set of things that can be known about a key.
type Set uint16

// The facts, cheapest first.
const (
	Type Set = 1 << iota
	TTL
	Idle
	Shared   // whether the value is an object that many keys share
	Deadline // with the server's clock
	Size
	Length
	Reads // the replies to Facts.Reads
	Value
	Dump
	Others // the answers to Facts.Lookups

	// Touching are the facts whose reading resets a key's idle time.
	Touching = Length | Reads | Value | Dump
)

// NoTTL is the TTL, and the deadline, of a persistent key.
const NoTTL = -1

// Facts is what has been read about a key. A Reader sets Want; the pipeline
// fetches those facts, fills them in and calls Got.
type Facts struct {
	Want   Set
	have   Set
	absent Set // asked for, and not there

	Gone   bool
	Shared bool
	Type   string
	// TTL is in milliseconds and Idle in seconds; Deadline and Clock are Unix milliseconds.
	TTL, Idle, Size, Length, Deadline, Clock int64
	Value, Dump                              string
	// ValueMax is how many bytes of the value to read; one more shows that it is longer. 0 reads all.
	ValueMax int64
	Reads    []Read
	Lookups  []Lookup
}

// BytesPerWeight converts bytes that the server copies into elements that it handles.
const BytesPerWeight = 512

// Read is a read-only command on the key that is particular to one action or function.
type Read struct {
	Args   []string // the whole command
	Weight int      // about how many elements the server will handle
	// Optional means that a refusal is answered as a null. Elsewhere means that Args[1] is another key.
	Optional, Elsewhere bool
	Done                bool
	Reply               Reply
}

// Reply is a server's answer to a command.
type Reply struct {
	Kind  byte // its first byte in RESP2
	Null  bool // nil, or the key is of another type
	Int   int64
	Text  string
	Items []Reply
	Err   error // a refusal, or a failure of the connection
}

// At returns an element of a list, or a missing reply.
func (r Reply) At(i int) Reply {
	if i >= len(r.Items) {
		return Reply{Null: true}
	}
	return r.Items[i]
}

// Bytes is the length of all its text.
func (r Reply) Bytes() int64 {
	n := int64(len(r.Text))
	for _, item := range r.Items {
		n += item.Bytes()
	}
	return n
}

// Field returns a value from a flat list of names and values.
func (r Reply) Field(name string) Reply {
	for i := 0; i < len(r.Items); i += 2 {
		if r.Items[i].Text == name {
			return r.At(i + 1)
		}
	}
	return Reply{Null: true}
}

// Reset forgets everything, and keeps the room.
func (f *Facts) Reset() {
	clear(f.Reads)
	clear(f.Lookups)
	*f = Facts{Reads: f.Reads[:0], Lookups: f.Lookups[:0]}
}

// Got marks a fact as fetched, and whether it was there.
func (f *Facts) Got(fact Set, there bool) {
	f.have |= fact
	if !there {
		f.absent |= fact
	}
}

// LongValue is how many bytes are about to be read of a value that has been seen to be longer than most, or 0.
func (f *Facts) LongValue() int64 {
	if f.Want&Value == 0 || f.ValueMax == smallValue {
		return 0
	}
	return cmp.Or(f.ValueMax, BigBytes)
}

// Has reports whether the fact was fetched and was there.
func (f *Facts) Has(fact Set) bool { return f.have&^f.absent&fact != 0 }

// Fetched reports whether the fact was fetched, there or not.
func (f *Facts) Fetched(fact Set) bool { return f.have&fact != 0 }

// Types are the server's own, then those of the modules that Redis and Valkey bundle.
var Types = []string{
	"string", "list", "set", "zset", "hash", "stream", "array", "vectorset",
	"ReJSON-RL", "TSDB-TYPE", "MBbloom--", "MBbloomCF", "CMSk-TYPE", "TopK-TYPE", "TDIS-TYPE", "bloomfltr",
}

// Abilities are what the server can do, as far as a decision depends on it.
type Abilities struct {
	Conditions   bool // PEXPIRE NX, XX and LT
	Memory       bool // MEMORY USAGE
	Restore      bool
	DeleteIfSame bool // DELEX or DELIFEQ
	NoTouch      bool // our reads leave idle times alone
	FieldTTLs    bool // some hash's fields may have TTLs
	EvictsByTTL  bool // when full, it evicts the keys that have a TTL
	// FaultyMinID means that XTRIM MINID may remove entries beyond its id.
	FaultyMinID bool
	// SummedDeadlines means that it lacks PEXPIRETIME, so a deadline is TIME plus PTTL, less any stall between the two.
	SummedDeadlines bool
}
