package rules

import "cmp"

// Fact is a set of things that can be known about a key.
type Fact uint16

// The facts, cheapest first.
const (
	FactType Fact = 1 << iota
	FactTTL
	FactIdle
	FactShared   // whether the value is an object that many keys share
	FactDeadline // with the server's clock
	FactSize
	FactLength
	FactRead // the reply to one of Facts.Reads
	FactValue
	FactDump

	// Touching are the facts whose reading resets a key's idle time.
	Touching = FactLength | FactRead | FactValue | FactDump
)

// NoTTL is the TTL, and the deadline, of a persistent key.
const NoTTL = -1

// Facts is what has been read about a key. The judge sets Want; the pipeline
// fetches those facts, fills them in and calls Got.
type Facts struct {
	Want   Fact
	have   Fact
	absent Fact // asked for, and not there
	used   Fact

	Gone   bool
	Shared bool
	Type   string
	// TTL is in milliseconds and Idle in seconds; Deadline and Clock are Unix milliseconds.
	TTL, Idle, Size, Length, Deadline, Clock int64
	Value, Dump                              string
	// ValueMax is how many bytes of the value to read; one more shows that it is longer. 0 reads all.
	ValueMax int64
	Reads    []Read
}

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

// at returns an element of a list, or a missing reply.
func (r Reply) at(i int) Reply {
	if i >= len(r.Items) {
		return Reply{Null: true}
	}
	return r.Items[i]
}

func (r Reply) bytes() int64 {
	n := int64(len(r.Text))
	for _, item := range r.Items {
		n += item.bytes()
	}
	return n
}

// field returns a value from a flat list of names and values.
func (r Reply) field(name string) Reply {
	for i := 0; i < len(r.Items); i += 2 {
		if r.Items[i].Text == name {
			return r.at(i + 1)
		}
	}
	return Reply{Null: true}
}

// Got marks a fact as fetched, and whether it was there.
func (f *Facts) Got(fact Fact, there bool) {
	f.have |= fact
	if !there {
		f.absent |= fact
	}
}

// LongValue is how many bytes are about to be read of a value that has been seen to be longer than most, or 0.
func (f *Facts) LongValue() int64 {
	if f.Want&FactValue == 0 || f.ValueMax == smallValue {
		return 0
	}
	return cmp.Or(f.ValueMax, bigBytes)
}

// Has reports whether the fact was fetched and was there.
func (f *Facts) Has(fact Fact) bool { return f.have&^f.absent&fact != 0 }

// Key is one key on its way through a plan.
type Key struct {
	Name string
	DB   int
	Facts
	Outcome
	// Progress is nil before the first step. Few keys need a second, and a small Key is a fast one.
	Progress *Progress
	Pretend  Pretend
	// ReadFirst forbids a write that leaves the decision to the server.
	ReadFirst bool
	// Saved is the backup record, in an undo.
	Saved *Saved

	noQueue bool // it has been seen to hold no framework's work
}

// Progress is how far a stepped action has come on a big key.
type Progress struct {
	Steps       int
	from        string // a cursor, a score or a stream id
	start, stop int64  // what is left of a ranked command
	length      int64  // the length that the last step aimed for
	page        int64  // how many elements to read next, or 0
	low, high   float64
	held        Skip // why part of the key was left
	unknown     bool // some element could not be judged
	// Our own steps change these, so the filter goes on seeing them as they first were.
	first struct {
		known              Fact
		idle, size, length int64
	}
}

// unbegun is the Progress of every key on its first step. Nothing writes to it.
var unbegun Progress

// Pretend is what a dry run would have done to a key so far.
type Pretend struct {
	Touched bool // its idle time would have been reset
	HasTTL  bool
	TTL     int64
	Removed int64
}

// Forget drops the facts, so that they are read again. A known type is kept if keepType.
func (k *Key) Forget(keepType bool) {
	kind := k.Type
	clear(k.Reads)
	k.Facts = Facts{Reads: k.Reads[:0]}
	if keepType && kind != "" {
		k.Type = kind
		k.Got(FactType, true)
	}
}

// Rehearse notes the edit as done, for a dry run. A TTL has begun to run by the time that the next rule reads it.
func (k *Key) Rehearse(touches bool) {
	k.Pretend.Touched = touches
	switch e := &k.Edit; e.Op {
	case OpExpire:
		k.Pretend.HasTTL, k.Pretend.TTL = true, e.Millis-1
	case OpExpireAt:
		k.Pretend.HasTTL, k.Pretend.TTL = true, e.Millis-k.Clock-1
	case OpPersist:
		k.Pretend.HasTTL, k.Pretend.TTL = true, NoTTL
	case OpTrim:
		k.Pretend.Removed += e.Elements
	}
}

// pageSize is how many elements to read. It starts small, because nothing says how big they are.
func (k *Key) pageSize() int64 { return cmp.Or(k.Progress.page, 10) }

// nextPage sizes the next page from the last, to hold at most 400 elements and about 256 KB.
func (k *Key) nextPage(last Reply) int64 {
	size := k.pageSize()
	return max(1, min(400, 8*size, size*(256<<10)/max(1, last.bytes())))
}

// Begun reports whether a stepped action has taken a step on the key.
func (k *Key) Begun() bool { return k.Progress != nil && k.Progress.Steps > 0 }

// Rewind forgets those steps, for another rule or a new start.
func (k *Key) Rewind() { k.Progress = nil }

// Advance moves a big key on to its next step.
func (k *Key) Advance() {
	next := k.next
	if next.Steps++; next.Steps == 1 {
		next.first.known = k.filterUsed & (FactIdle | FactSize | FactLength)
		next.first.idle, next.first.size, next.first.length = k.Idle, k.Size, k.Length
	}
	k.Progress = next
}
