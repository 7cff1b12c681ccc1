package sweep

import (
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/fact"
)

// mostWatchedOthers bounds the other keys under a step's WATCH, unless they are all for one key.
const mostWatchedOthers = 128

func waitingLookups(it *item) (n int64) {
	if it.Want&fact.Others == 0 {
		return 0
	}
	for i := range it.Lookups {
		if it.Lookups[i].Waits() {
			n++
		}
	}
	return n
}

// askOthers queues a key's lookups. In a guarded step the other keys are watched first, present or absent.
func (f *fetcher) askOthers(it *item) {
	f.others = f.others[:0]
	slots, together := f.hints.OneSlot.Load(), f.guarded
	for i := range it.Lookups {
		l := &it.Lookups[i]
		if !l.Waits() {
			continue
		}
		l.Far = slots && upstream.Slot(l.Key) != upstream.Slot(it.Name)
		together = together && l.Stage == fact.NeedsExists && !l.Far
		if f.guarded && !l.Far && (l.Stage == fact.NeedsExists || l.Stage == fact.NeedsType) {
			f.others = append(f.others, l.Key)
		}
	}
	if len(f.others) > 0 {
		f.local = append(f.local, fetch{item: it, fact: fact.Others, at: f.wire.Owed()})
		f.wire.Begin(1 + len(f.others)).Words("watch").Words(f.others...)
	}
	// A second look seldom finds anything, and one command shows that for all.
	if together && len(f.others) > 1 {
		f.local = append(f.local, fetch{item: it, fact: fact.Others, lookups: it.Lookups, at: f.wire.Owed()})
		f.wire.Begin(1 + len(f.others)).Words("exists").Words(f.others...)
		return
	}
	for i := range it.Lookups {
		if it.Lookups[i].Waits() {
			f.askOther(it, it.Lookups[i:i+1])
		}
	}
}

// askOther is given one lookup.
func (f *fetcher) askOther(it *item, lookups []fact.Lookup) {
	l, one := &lookups[0], fetch{item: it, fact: fact.Others, lookups: lookups, at: f.wire.Owed()}
	words := [...]string{"exists", l.Key, l.Member}
	args := words[:2]
	switch l.Stage {
	case fact.NeedsType:
		words[0] = "type"
	case fact.NeedsMember:
		words[0], args = fact.MemberCommand(l.Type), words[:]
	}
	if l.Far && f.server.topology.Owner(l.Key) != f.server.node {
		f.remote = append(f.remote, remoteFetch{one, append([]string(nil), args...)}) // slices.Clone would move words to the heap
		return
	}
	f.wire.Put(args...)
	f.local = append(f.local, one)
}

// storeLookups is given no lookups for a WATCH, and several for an EXISTS that they share.
func storeLookups(lookups []fact.Lookup, reply *upstream.Value) {
	for i := range lookups {
		l := &lookups[i]
		switch {
		case !l.Waits():
		case reply.Err != nil || reply.Kind == 0 || l.Stage <= fact.NeedsOwnLook && reply.Kind != ':':
			l.Stage = fact.Unanswerable
		case len(lookups) > 1 && reply.Int > 0:
			l.Stage = fact.NeedsOwnLook
		case l.Stage != fact.NeedsType:
			l.Stage, l.Found = fact.Answered, reply.Affirms()
		case fact.MemberCommand(reply.Text) == "":
			l.Stage = fact.Unanswerable
		default:
			l.Stage, l.Type = fact.NeedsMember, reply.Text
		}
	}
}
