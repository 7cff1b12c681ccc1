package sweep

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/fact"
)

// fetch is one read on its way. Its positions are among the round trip's replies.
type fetch struct {
	item  *item
	read  *fact.Read // for FactRead
	at    int
	clock int // for FactDeadline
	fact  fact.Set
}

var lengthOf = map[string]string{"string": "strlen", "list": "llen", "set": "scard", "zset": "zcard", "hash": "hlen", "stream": "xlen"}

// bytesPerWeight converts bytes that the server copies into elements that it handles.
const bytesPerWeight = 512

func fetchWeight(it *item) (weight int64) {
	if it.Want&fact.Reads != 0 {
		for i := range it.Reads {
			if !it.Reads[i].Done {
				weight += int64(it.Reads[i].Weight)
			}
		}
	}
	if it.Want&fact.Dump != 0 {
		weight += it.Size/bytesPerWeight + it.Length
	}
	return weight
}

// fetchBytes is how long the replies are known to be.
func fetchBytes(it *item) int64 {
	if it.Want&fact.Dump != 0 {
		return max(it.Size, it.Length)
	}
	return it.LongValue()
}

// fetch reads what the keys want in one round trip, after a WATCH if the step is guarded, and before
// a MULTI if it is expected to be the step's last. It returns the keys that can be judged again, in the same slice.
func (w *worker) fetch(items []*item, last bool) []*item {
	if len(items) == 0 {
		return nil
	}
	watch, clock := -1, -1
	if w.judge.Guarded && !w.watching {
		watch = w.wire.Owed()
		w.putKeys("watch", items)
	}
	w.fetches, w.remote = w.fetches[:0], w.remote[:0]
	for _, it := range items {
		for want := it.Want; want != 0; want &= want - 1 {
			w.ask(it, 1<<bits.TrailingZeros16(uint16(want)), &clock)
		}
	}
	if last {
		w.wire.Put("multi")
	}
	replies := w.send()

	// A refused MULTI is tried again before the writes, if there are any.
	w.inMulti = last && replies[len(replies)-1].Err == nil
	if watch >= 0 {
		if err := replies[watch].Err; err != nil {
			w.refuseAll(items, fmt.Errorf("this needs WATCH, to guard its writes: %w", err), false)
			return nil
		}
		w.watching = true
	}
	w.storeAll(w.fetches, replies)
	w.fetchRemote()
	ready := items[:0]
	for _, it := range items {
		if err := it.failure; err != nil {
			it.failure = nil
			w.refuse(it, err, 1, false)
		} else {
			ready = append(ready, it)
		}
	}
	return ready
}

func (w *worker) storeAll(fetches []fetch, replies []upstream.Value) {
	for i := range fetches {
		if f := &fetches[i]; f.item.failure == nil {
			f.item.failure = w.store(f, replies)
		}
	}
}

// fetchRemote reads the neighbours that other primaries of a cluster hold.
func (w *worker) fetchRemote() {
	if len(w.remote) == 0 {
		return
	}
	byOwner := map[*upstream.Node][]fetch{}
	for _, f := range w.remote {
		owner := w.topology.Owner(f.read.Args[1])
		f.at = len(byOwner[owner])
		byOwner[owner] = append(byOwner[owner], f)
	}
	for owner, fetches := range byOwner {
		replies := make([]upstream.Value, len(fetches))
		if owner != nil {
			w.askRemote(owner, fetches, replies)
		}
		w.storeAll(fetches, replies)
	}
}

func (w *worker) askRemote(owner *upstream.Node, fetches []fetch, replies []upstream.Value) {
	conn, err := owner.Lease(w.lasting, w.db)
	if err == nil {
		defer conn.Release()
		for _, f := range fetches {
			conn.Put(f.read.Args...)
		}
		conn.Exchange(replies)
		w.target.pacer(owner).sent.Add(int64(len(fetches)))
		err = replies[len(replies)-1].Err
	}
	if upstream.Broken(err) {
		// That node may have been replaced. Its keys wait for the next round, as if they had moved.
		for i := range replies {
			replies[i] = upstream.Value{Err: errNeighbourLost}
		}
	}
}

var errNeighbourLost = errors.New("the primary that holds a neighbouring key does not answer")

// putKeys queues one command that names all the keys.
func (w *worker) putKeys(command string, items []*item) {
	w.wire.Begin(1 + len(items)).Words(command)
	for _, it := range items {
		w.wire.Words(it.Name)
	}
}

// ask queues the command for one fact.
func (w *worker) ask(it *item, wanted fact.Set, clock *int) {
	f, conn := fetch{item: it, fact: wanted}, w.wire.Conn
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
		if w.features.Has(upstream.Samples) && !w.rule(it).Uses(fact.Size) {
			conn.Put("memory", "usage", it.Name, "samples", "4000")
		} else {
			conn.Put("memory", "usage", it.Name)
		}
	case fact.Dump:
		conn.Put("dump", it.Name)
	case fact.Deadline:
		// Without PEXPIRETIME the deadline is a sum, so each key needs the clock right beside it.
		if *clock < 0 || !w.features.Has(upstream.Deadlines) {
			*clock = conn.Owed()
			conn.Put("time")
		}
		if f.clock = *clock; w.features.Has(upstream.Deadlines) {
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
		for i := range it.Reads {
			f.read, f.at = &it.Reads[i], conn.Owed()
			switch {
			case f.read.Done:
			case f.read.Elsewhere && w.topology.Owner(f.read.Args[1]) != w.node:
				w.remote = append(w.remote, f)
			default:
				conn.Put(f.read.Args...)
				w.fetches = append(w.fetches, f)
			}
		}
		return
	}
	f.at = conn.Owed() - 1
	w.fetches = append(w.fetches, f)
}

// store puts a reply among the key's facts. It returns an error that is more than "not there".
func (w *worker) store(f *fetch, replies []upstream.Value) error {
	it, reply := f.item, &replies[f.at]
	if err := reply.Err; err != nil {
		excused := f.read != nil && f.read.Optional && (upstream.Code(err) == "NOPERM" || upstream.Absent(err))
		if code := upstream.Code(err); !excused && code != "WRONGTYPE" && code != "NOGROUP" && !strings.HasPrefix(err.Error(), "ERR no such key") {
			return err
		}
	}
	const absent, texts = -2, fact.Type | fact.Value | fact.Dump
	switch missing := reply.Null || reply.Err != nil; {
	case f.read != nil:
		f.read.Done, f.read.Reply = true, *reply
		f.read.Reply.Null, *reply = missing, upstream.Value{} // the wire must not reuse its Items
		return nil
	case missing:
		it.Gone = it.Gone || reply.Null
		it.Got(f.fact, false)
		return nil
	case (reply.Kind == ':') == (f.fact&texts != 0) || reply.Kind == '*':
		return errors.New("a reply is not of the kind that its command gives")
	}
	switch f.fact {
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
		now, err := upstream.Time(&replies[f.clock])
		if err != nil {
			return err
		}
		if it.Clock, it.Deadline = now.UnixMilli(), reply.Int; it.Deadline >= 0 && !w.features.Has(upstream.Deadlines) {
			it.Deadline += it.Clock
		}
		it.Gone = it.Gone || it.Deadline == absent
	}
	it.Got(f.fact, true)
	return nil
}
