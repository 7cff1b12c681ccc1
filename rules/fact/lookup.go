package fact

import (
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/rules/safeguard"
)

// MaxCalls is how many calls of exists() and has() one rule may have.
const MaxCalls = 32

// Calls is a set of a rule's calls of exists() and has(), by their numbers.
type Calls uint32

// Len is how many there are.
func (c Calls) Len() int { return bits.OnesCount32(uint32(c)) }

// Lookup is what one call asks about another key, for the key or for one of its elements.
type Lookup struct {
	Key, Member string
	Stage       Stage
	Type        string
	Found       bool
	// Far means that the key is in another slot, where WATCH does not reach.
	Far bool

	ofMember bool
}

// Stage is what a lookup needs next.
type Stage uint8

// The stages.
const (
	Unasked      Stage = iota
	NeedsExists        // along with the key's other lookups, if they are all expected to find nothing
	NeedsOwnLook       // EXISTS, because one of those found something
	NeedsType
	NeedsMember
	Answered
	Unanswerable
	Circular // the job could itself remove the key
)

// Waits reports whether the lookup needs a command.
func (l *Lookup) Waits() bool { return l.Stage > Unasked && l.Stage < Answered }

// Surroundings are what lookups must know of their rule.
type Surroundings struct {
	Calls     int
	Removable func(name string) bool
	// MayGoFar means that the rule can do without WATCH where that does not reach: it has BACKUP, or never writes.
	MayGoFar bool
}

// Looks sums up the lookups of one decision.
type Looks struct {
	Found Calls
	// Orphans is how many tests came out true after the Blamed calls had found nothing.
	Blamed   Calls
	Orphans  int32
	Circular bool
}

// test is the evaluation of one filter, for the key or for an element.
type test struct {
	row     int
	missed  Calls
	absence uint64
}

// BeginTest is told which of the step's elements the next lookups are for. It is 0 for the key itself.
func (k Reader) BeginTest(row int) { k.inquiry.test = test{row: row} }

// EndTest is told how the filter came out.
func (k Reader) EndTest(selected bool) {
	q := k.inquiry
	if selected && q.test.missed != 0 {
		q.Looks.Blamed |= q.test.missed
		q.Looks.Orphans++
	}
}

// Absence is a digest of all that the last test looked for and did not find, or 0 if there is none.
func (k Reader) Absence() uint64 { return k.inquiry.test.absence }

// Looks is what the lookups have come to so far.
func (k Reader) Looks() Looks { return k.inquiry.Looks }

// Exists reports whether another key does.
func (k Reader) Exists(call int, name string) (found, known bool) {
	return k.look(call, Lookup{Key: name, Stage: NeedsExists})
}

// Holds reports whether another key has a member or a field.
func (k Reader) Holds(call int, name, member string) (found, known bool) {
	return k.look(call, Lookup{Key: name, Member: member, Stage: NeedsType, ofMember: true})
}

// look keeps each call's lookup in a place of its own, which is much faster to find again than by its name.
func (k Reader) look(call int, question Lookup) (found, known bool) {
	q, f := k.inquiry, k.inquiry.Facts
	k.RestOn(Others)
	at := q.test.row*q.Around.Calls + call
	if at >= len(f.Lookups) {
		f.Lookups = slices.Grow(f.Lookups, at+1-len(f.Lookups))[:at+1]
	}
	l := &f.Lookups[at]
	if l.Stage == Unasked || l.Key != question.Key || l.Member != question.Member || l.ofMember != question.ofMember {
		*l = question
		if q.Around.Removable(l.Key) {
			l.Stage = Circular
		}
	}
	switch {
	case l.Waits():
		f.Want |= Others
		return false, false
	case l.Far && !q.Around.MayGoFar:
		k.Skip(safeguard.OtherSlot)
		return false, false
	case l.Stage != Answered:
		q.Looks.Circular = q.Looks.Circular || l.Stage == Circular
		return false, false
	case l.Found:
		q.Looks.Found |= 1 << call
	default:
		q.test.missed |= 1 << call
		q.test.absence = (31*q.test.absence + 7*xxhash.Sum64String(l.Key) + xxhash.Sum64String(l.Member)) | 1
	}
	return l.Found, true
}

// MemberCommand is the command that asks a type of key for a member, or "" if has() does not work on it.
func MemberCommand(kind string) string {
	switch kind {
	case "set":
		return "sismember"
	case "zset":
		return "zscore"
	case "hash":
		return "hexists"
	}
	return ""
}

// HoldsOwn is Holds for this key.
func (k Reader) HoldsOwn(member string) (found, known bool) {
	kind, ok := k.Type()
	command := MemberCommand(kind)
	if !ok || command == "" {
		return false, false
	}
	reply, ok := k.Read(1, command, k.Name(), member)
	return reply.Affirms(), ok && reply.Err == nil
}

// Affirms reads the reply to EXISTS, or to a MemberCommand.
func (r Reply) Affirms() bool { return r.Int > 0 || r.Text != "" }
