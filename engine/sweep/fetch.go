package sweep

import (
	"errors"
	"math/bits"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/fact"
)

// fetcher answers the reads that keys ask for, of themselves or of their neighbours.
type fetcher struct {
	wire   *pace.Wire
	server *server
	hints  *source.Hints
	// Of this round trip.
	local   []fetch
	remote  []remoteFetch
	clockAt int
	guarded bool
	others  []string
}

// fetch is one read on its way. Its positions are among the round trip's replies.
type fetch struct {
	item        *item
	fact        fact.Set
	read        *fact.Read    // for fact.Reads
	lookups     []fact.Lookup // for fact.Others
	at, clockAt int           // the second for fact.Deadline
}

// remoteFetch is a read of a key that another primary holds.
type remoteFetch struct {
	fetch   fetch
	command []string
}

var lengthOf = map[string]string{"string": "strlen", "list": "llen", "set": "scard", "zset": "zcard", "hash": "hlen", "stream": "xlen"}

func fetchWeight(it *item) (weight int64) {
	if it.Want&fact.Reads != 0 {
		for i := range it.Reads {
			if !it.Reads[i].Done {
				weight += int64(it.Reads[i].Weight)
			}
		}
	}
	if it.Want&fact.Dump != 0 {
		weight += it.Size/fact.BytesPerWeight + it.Length
	}
	return weight + 2*waitingLookups(it)
}

// fetchBytes is how long the replies are known to be.
func fetchBytes(it *item) int64 {
	if it.Want&fact.Dump != 0 {
		return max(it.Size, it.Length)
	}
	return it.LongValue()
}

// queue adds the commands for what the keys want to the next round trip.
func (f *fetcher) queue(items []*item, guarded bool) {
	f.local, f.remote = f.local[:0], f.remote[:0]
	f.clockAt, f.guarded = -1, guarded
	for _, it := range items {
		for want := it.Want; want != 0; want &= want - 1 {
			f.ask(it, 1<<bits.TrailingZeros16(uint16(want)))
		}
	}
}

// store puts that round trip's replies among the keys' facts, or sets their failure.
func (f *fetcher) store(replies []upstream.Value) {
	f.storeAll(f.local, replies)
	if len(f.remote) > 0 {
		f.fetchRemote()
	}
}

func (f *fetcher) storeAll(fetches []fetch, replies []upstream.Value) {
	for i := range fetches {
		if it := fetches[i].item; it.failure == nil {
			it.failure = f.storeOne(&fetches[i], replies)
		}
	}
}

// errNeighbourLost makes a key wait for the next round, as if it had moved: that node may have been replaced.
var errNeighbourLost = errors.New("the primary that holds a neighbouring key does not answer")

// fetchRemote reads the neighbours that other primaries of a cluster hold.
func (f *fetcher) fetchRemote() {
	fetches, commands := map[*upstream.Node][]fetch{}, map[*upstream.Node][][]string{}
	for _, remote := range f.remote {
		one, owner := remote.fetch, f.server.topology.Owner(remote.command[1])
		if owner == nil { // nobody serves its slot
			one.at = 0
			f.storeAll([]fetch{one}, []upstream.Value{{}})
			continue
		}
		one.at = len(fetches[owner])
		fetches[owner], commands[owner] = append(fetches[owner], one), append(commands[owner], remote.command)
	}
	for owner, some := range fetches {
		replies, err := f.wire.AskOther(owner, commands[owner])
		if err != nil {
			replies = slices.Repeat([]upstream.Value{{Err: errNeighbourLost}}, len(some))
		}
		f.storeAll(some, replies)
	}
}

// ask queues the command for one fact.
func (f *fetcher) ask(it *item, wanted fact.Set) {
	conn, features := f.wire.Conn, f.server.features
	switch wanted {
	case fact.Type:
		conn.Put("type", it.Name)
	case fact.TTL:
		conn.Put("pttl", it.Name)
	case fact.Idle:
		conn.Put("object", "idletime", it.Name)
	case fact.Shared:
		conn.Put("object", "refcount", it.Name)
	case fact.Size:
		// Before a DUMP, five samples could miss a few huge elements. A filter must see the same size with and without BACKUP.
		if features.Has(upstream.Samples) && !it.rule.Uses(fact.Size) {
			conn.Put("memory", "usage", it.Name, "samples", "4000")
		} else {
			conn.Put("memory", "usage", it.Name)
		}
	case fact.Dump:
		conn.Put("dump", it.Name)
	case fact.Deadline:
		// Without PEXPIRETIME the deadline is a sum, so each key needs the clock right beside it.
		if f.clockAt < 0 || !features.Has(upstream.Deadlines) {
			f.clockAt = conn.Owed()
			conn.Put("time")
		}
		if features.Has(upstream.Deadlines) {
			conn.Put("pexpiretime", it.Name)
		} else {
			conn.Put("pttl", it.Name)
		}
	case fact.Length:
		command := lengthOf[it.Type]
		if command == "" {
			it.Got(wanted, false)
			return
		}
		conn.Put(command, it.Name)
	case fact.Value:
		if it.ValueMax == 0 {
			conn.Put("get", it.Name)
		} else {
			conn.Begin(4).Words("getrange", it.Name, "0").Number(it.ValueMax)
		}
	case fact.Reads:
		f.askReads(it)
		return
	case fact.Others:
		f.askOthers(it)
		return
	}
	f.local = append(f.local, fetch{item: it, fact: wanted, at: conn.Owed() - 1, clockAt: f.clockAt})
}

func (f *fetcher) askReads(it *item) {
	for i := range it.Reads {
		one := fetch{item: it, fact: fact.Reads, read: &it.Reads[i], at: f.wire.Owed()}
		switch {
		case one.read.Done:
		case one.read.Elsewhere && f.server.topology.Owner(one.read.Args[1]) != f.server.node:
			f.remote = append(f.remote, remoteFetch{one, one.read.Args})
		default:
			f.wire.Put(one.read.Args...)
			f.local = append(f.local, one)
		}
	}
}

// meansAbsent reports whether a refusal says no more than that the thing is not there.
func (one *fetch) meansAbsent(err error) bool {
	code := upstream.Code(err)
	excused := one.read != nil && one.read.Optional && (code == "NOPERM" || upstream.Absent(err))
	return excused || code == "WRONGTYPE" || code == "NOGROUP" || strings.HasPrefix(err.Error(), "ERR no such key")
}

func (f *fetcher) storeOne(one *fetch, replies []upstream.Value) error {
	it, reply := one.item, &replies[one.at]
	if reply.Err != nil && !one.meansAbsent(reply.Err) {
		return reply.Err
	}
	const absent, texts = -2, fact.Type | fact.Value | fact.Dump
	switch missing := reply.Null || reply.Err != nil; {
	case one.fact == fact.Others:
		storeLookups(one.lookups, reply)
		it.Got(fact.Others, true)
		return nil
	case one.read != nil:
		one.read.Done, one.read.Reply = true, *reply
		one.read.Reply.Null, *reply = missing, upstream.Value{} // the wire must not reuse its Items
		return nil
	case missing:
		it.Gone = it.Gone || reply.Null
		it.Got(one.fact, false)
		return nil
	case (reply.Kind == ':') == (one.fact&texts != 0) || reply.Kind == '*':
		return errors.New("a reply is not of the kind that its command gives")
	}
	switch one.fact {
	case fact.Type:
		it.Type = reply.Text
		it.Gone = it.Gone || it.Type == "none"
	case fact.Value:
		it.Value, reply.Text = reply.Text, ""
	case fact.Dump:
		it.Dump, reply.Text = reply.Text, ""
	case fact.TTL:
		it.TTL = reply.Int
		it.Gone = it.Gone || it.TTL == absent
	case fact.Idle:
		it.Idle = reply.Int
	case fact.Shared:
		it.Shared = reply.Int == 1<<31-1
	case fact.Size:
		it.Size = reply.Int
	case fact.Length:
		it.Length = reply.Int
	case fact.Deadline:
		now, err := upstream.Time(&replies[one.clockAt])
		if err != nil {
			return err
		}
		it.Clock, it.Deadline = now.UnixMilli(), reply.Int
		if it.Deadline >= 0 && !f.server.features.Has(upstream.Deadlines) {
			it.Deadline += it.Clock
		}
		it.Gone = it.Gone || it.Deadline == absent
	}
	it.Got(one.fact, true)
	return nil
}
