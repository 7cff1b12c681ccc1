package sweep

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// fetch is one read on its way.
type fetch struct {
	item  *item
	fact  rules.Fact
	call  *call
	read  *rules.Read // for FactRead
	clock *call       // for FactDeadline
}

// lengthOf holds interfaces so that using one allocates nothing.
var lengthOf = map[string]any{"string": "strlen", "list": "llen", "set": "scard", "zset": "zcard", "hash": "hlen", "stream": "xlen"}

// bytesPerWeight converts bytes that the server copies into elements that it handles.
const bytesPerWeight = 512

func fetchWeight(it *item) (weight int64) {
	if it.Want&rules.FactRead != 0 {
		for i := range it.Reads {
			if !it.Reads[i].Done {
				weight += int64(it.Reads[i].Weight)
			}
		}
	}
	if it.Want&rules.FactValue != 0 && it.LongValue {
		weight += stepWeight / 16
	}
	if it.Want&rules.FactDump != 0 {
		weight += it.Size/bytesPerWeight + it.Length
	}
	return weight
}

// fetch reads what the keys want in one round trip, after a WATCH if the step is guarded.
// It returns the keys that can be judged again, in the same slice.
func (w *worker) fetch(ctx context.Context, items []*item) []*item {
	if len(items) == 0 {
		return nil
	}
	var multi, watch, clock *call
	if w.judge.Guarded && !w.watching {
		if !w.canGuard {
			// If MULTI were refused, the writes sent after it would run unguarded.
			multi = w.wire.word("multi")
			w.wire.nested("exec")
		}
		watch = w.wire.word("watch")
		for _, it := range items {
			watch.with(&it.Name)
		}
	}
	w.fetches = w.fetches[:0]
	for _, it := range items {
		for want := it.Want; want != 0; want &= want - 1 {
			w.ask(it, 1<<bits.TrailingZeros16(uint16(want)), &clock)
		}
	}
	w.sendReads(ctx)

	if multi != nil && multi.Err() != nil {
		w.watching = watch.Err() == nil
		w.refuseAll(items, fmt.Errorf("this needs MULTI, to guard its writes: %w", multi.Err()), false)
		return nil
	}
	if watch != nil {
		if watch.Err() != nil {
			w.refuseAll(items, fmt.Errorf("this needs WATCH, to guard its writes: %w", watch.Err()), false)
			return nil
		}
		w.watching, w.canGuard = true, true
	}
	for i := range w.fetches {
		if f := &w.fetches[i]; f.item.failure == nil {
			f.item.failure = w.store(f)
		}
	}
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

// sendReads gives a nearby server a pass's pages of reads one at a time, so that they alternate with SCAN.
// Sent together they are answered together, and it idles while we read. Longer pipelines overlap by themselves.
func (w *worker) sendReads(ctx context.Context) {
	const least, serverReads, wordBytes = 200, 16 << 10, 10
	n := len(w.fetches)
	if n >= least && n*(wordBytes*len(w.fetches[0].call.args)+len(w.fetches[0].item.Name)) < serverReads*5/4 && w.nearby() {
		w.line.Lock()
		defer w.line.Unlock()
	}
	w.wire.send(ctx)
}

// ask queues the command for one fact.
func (w *worker) ask(it *item, fact rules.Fact, clock **call) {
	f, name := fetch{item: it, fact: fact}, &it.Name
	switch fact {
	case rules.FactType:
		f.call = w.wire.word("type", name)
	case rules.FactTTL:
		f.call = w.wire.number("pttl", name)
	case rules.FactIdle:
		f.call = w.wire.number("object", "idletime", name)
	case rules.FactShared:
		f.call = w.wire.number("object", "refcount", name)
	case rules.FactSize:
		f.call = w.wire.number("memory", "usage", name)
		// Before a DUMP, five samples could miss a few huge elements. A filter must see the same size with and without BACKUP.
		if w.plan.Backup && !w.rule(it).Uses(rules.FactSize) {
			f.call.with("samples", "4000")
		}
	case rules.FactDump:
		f.call = w.wire.word("dump", name)
	case rules.FactDeadline:
		// Without PEXPIRETIME the deadline is a sum, so each key needs the clock right beside it.
		if *clock == nil || !w.can.Deadlines {
			*clock = w.wire.nested("time")
		}
		if f.clock = *clock; w.can.Deadlines {
			f.call = w.wire.number("pexpiretime", name)
		} else {
			f.call = w.wire.number("pttl", name)
		}
	case rules.FactLength:
		if lengthOf[it.Type] == nil {
			it.Got(fact, false)
			return
		}
		f.call = w.wire.number(lengthOf[it.Type], name)
	case rules.FactValue:
		if it.ValueMax == 0 {
			f.call = w.wire.word("get", name)
		} else {
			f.call = w.wire.word("getrange", name, "0", &it.ValueMax)
		}
	case rules.FactRead:
		for i := range it.Reads {
			if f.read = &it.Reads[i]; !f.read.Done {
				f.call = w.wire.nested().withAll(f.read.Args)
				w.fetches = append(w.fetches, f)
			}
		}
		return
	}
	w.fetches = append(w.fetches, f)
}

// store puts a reply among the key's facts. It returns an error that is more than "not there".
func (w *worker) store(f *fetch) error {
	it, err := f.item, f.call.Err()
	if err != nil {
		code, gone := upstream.Code(err), errors.Is(err, redis.Nil)
		if !gone && code != "WRONGTYPE" && code != "NOGROUP" && !strings.HasPrefix(err.Error(), "ERR no such key") {
			return err
		}
		if f.read != nil {
			f.read.Done, f.read.Reply = true, rules.Reply{Null: true}
		} else {
			it.Gone = it.Gone || gone
			it.Got(f.fact, false)
		}
		return nil
	}
	const absent = -2
	switch f.fact {
	case rules.FactRead:
		f.read.Done, f.read.Reply = true, toReply(f.call.tree.Val())
		f.call.tree.SetVal(nil)
		return nil
	case rules.FactType:
		it.Type = f.call.text.Val()
		it.Gone = it.Gone || it.Type == "none"
	case rules.FactValue:
		it.Value = f.call.text.Val()
		f.call.text.SetVal("")
	case rules.FactDump:
		it.Dump = f.call.text.Val()
		f.call.text.SetVal("")
	case rules.FactTTL:
		it.TTL = f.call.integer.Val()
		it.Gone = it.Gone || it.TTL == absent
	case rules.FactIdle:
		it.Idle = f.call.integer.Val()
	case rules.FactShared:
		it.Shared = f.call.integer.Val() == 1<<31-1
	case rules.FactSize:
		it.Size = f.call.integer.Val()
	case rules.FactLength:
		it.Length = f.call.integer.Val()
	case rules.FactDeadline:
		if it.Clock, err = f.clock.unixMilli(); err != nil {
			return err
		}
		if it.Deadline = f.call.integer.Val(); it.Deadline >= 0 && !w.can.Deadlines {
			it.Deadline += it.Clock
		}
		it.Gone = it.Gone || it.Deadline == absent
	}
	it.Got(f.fact, true)
	return nil
}

// unixMilli reads the reply to TIME.
func (c *call) unixMilli() (int64, error) {
	parts, err := c.tree.Slice()
	if err != nil {
		return 0, err
	}
	var numbers [2]int64
	for i := range min(len(parts), 2) {
		text, _ := parts[i].(string)
		numbers[i], _ = strconv.ParseInt(text, 10, 64)
	}
	if numbers[0] == 0 {
		return 0, errors.New("TIME gave no time")
	}
	return numbers[0]*1000 + numbers[1]/1000, nil
}

func toReply(value any) rules.Reply {
	switch v := value.(type) {
	case int64:
		return rules.Reply{Int: v}
	case string:
		return rules.Reply{Text: v}
	case []any:
		list := make([]rules.Reply, len(v))
		for i := range v {
			list[i] = toReply(v[i])
		}
		return rules.Reply{Items: list}
	}
	return rules.Reply{Null: true}
}
