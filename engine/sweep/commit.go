package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// sent is one write and the keys that it is for. Only UNLINK has several.
type sent struct {
	call  *call
	items []*item
}

// answeredOK stands for a reply that holds no count.
const answeredOK = -1

func editWeight(it *item) int64 {
	if it.Edit.Op == rules.OpRestore {
		return int64(len(it.Saved.Dump)) * 8 / bytesPerWeight
	}
	return it.Edit.Elements
}

// commit makes the step's writes. It is the one place where a dry run differs from a real one.
func (w *worker) commit(ctx context.Context) {
	writes := w.writes[:0]
	for _, it := range w.writes {
		switch {
		case w.plan.Dry || w.rule(it).DryRun:
			it.Rehearse(!w.can.NoTouch)
			w.applied(it, answeredOK)
		case w.fault != nil:
			w.requeue(it)
		default:
			writes = append(writes, it)
		}
	}
	if len(w.Rules) > 1 {
		slices.SortStableFunc(writes, func(a, b *item) int { return cmp.Compare(a.at, b.at) })
	}
	if len(writes) > 0 && w.watching {
		w.transact(ctx, writes)
	} else if len(writes) > 0 {
		w.encode(writes)
		w.wire.send(ctx)
		for _, s := range w.sent {
			if s.call.Cmder == redis.Cmder(s.call.integer) {
				w.settle(s.items, s.call.integer.Val(), s.call.Err())
			} else {
				w.settle(s.items, answeredOK, s.call.Err())
			}
		}
	}
	if w.watching {
		w.wire.word("unwatch")
		w.wire.send(ctx)
		w.watching = false
	}
}

// transact makes the writes only if no watched key has been written since it was read.
func (w *worker) transact(ctx context.Context, writes []*item) {
	record, err := w.record(writes)
	if err != nil {
		w.fault = w.fatal(fmt.Errorf("the backup could not be written, so the job stopped before the write: %w", err))
		return
	}
	w.wire.word("multi")
	w.encode(writes)
	exec := w.wire.nested("exec")
	w.wire.send(ctx)
	w.watching = false

	replies, err := exec.tree.Slice()
	if w.backup != nil && !upstream.Broken(err) {
		if err := w.backup.Settle(record, err == nil); err != nil {
			w.fault = w.fatal(fmt.Errorf("the backup could not be written: %w", err))
		}
	}
	switch {
	case errors.Is(err, redis.Nil):
		w.conflict(writes)
	case err != nil || len(replies) != len(w.sent):
		for _, s := range w.sent {
			if upstream.Code(err) == "EXECABORT" && s.call.Err() != nil {
				err = s.call.Err()
			}
		}
		if upstream.Code(err) == "OOM" {
			err = fmt.Errorf("this needs MULTI, to guard its writes, and the server refuses that while it is full; free some memory first with a sweep by name: %w", err)
		}
		w.refuseAll(writes, cmp.Or(err, errors.New("EXEC gave the wrong number of replies")), true)
	default:
		for i, s := range w.sent {
			n, isCount := replies[i].(int64)
			if !isCount {
				n = answeredOK
			}
			err, _ := replies[i].(error)
			w.settle(s.items, n, err)
		}
	}
}

// record has the edits on disk before they are made.
func (w *worker) record(writes []*item) (journal.Batch, error) {
	if w.backup == nil {
		return journal.Batch{}, nil
	}
	records := make([]journal.Record, 0, len(writes))
	for _, it := range writes {
		if w.rule(it).Backup {
			saved := it.Save()
			// Every record of a key has its first deadline, so undo needs only the last.
			follows := it.job.changed && it.original != 0
			if !follows {
				it.original = saved.Before
			}
			records = append(records, journal.Record{
				DB: it.DB, Key: it.Name, Deleted: saved.Deleted, Follows: follows, Dump: saved.Dump, Before: it.original, After: saved.After,
			})
		}
	}
	return w.backup.Intend(records)
}

// encode queues the writes, and notes them in w.sent.
func (w *worker) encode(writes []*item) {
	// Inside MULTI every reply is QUEUED.
	number := func(args ...any) *call {
		if w.watching {
			return w.wire.word(args...)
		}
		return w.wire.number(args...)
	}
	w.sent = w.sent[:0]
	for len(writes) > 0 {
		it, n := writes[0], 1
		var c *call
		switch e := &it.Edit; e.Op {
		case rules.OpUnlink:
			c = number("unlink", &it.Name)
			for ; n < len(writes) && w.unlinksWith(it, writes[n]); n++ {
				c.with(&writes[n].Name)
			}
		case rules.OpExpire:
			c = number("pexpire", &it.Name, &e.Millis)
			if w.can.Conditions {
				c.with(conditions[e.When]...)
			}
		case rules.OpExpireAt:
			c = number("pexpireat", &it.Name, &e.Millis)
		case rules.OpPersist:
			c = number("persist", &it.Name)
		case rules.OpRestore:
			e.Millis = max(it.Saved.Before, 0)
			c = w.wire.word("restore", &it.Name, &e.Millis, &it.Saved.Dump, "absttl")
		default:
			if e.Args[0] == "ltrim" {
				c = w.wire.word().withAll(e.Args)
			} else {
				c = number().withAll(e.Args)
			}
		}
		w.sent, writes = append(w.sent, sent{c, writes[:n]}), writes[n:]
	}
}

var conditions = [...][]any{rules.Always: nil, rules.IfNone: {"nx"}, rules.IfNoneOrLong: {"lt"}, rules.IfLong: {"xx", "lt"}}

// unlinksWith reports whether one UNLINK may take both keys. Its reply is one count, so they must
// share a rule, and keys whose first UNLINK went unanswered must not be mistaken for the others.
func (w *worker) unlinksWith(a, b *item) bool {
	return a.at == b.at && a.lost == b.lost && b.Edit.Op == rules.OpUnlink && (!w.oneSlot.Load() || upstream.Slot(a.Name) == upstream.Slot(b.Name))
}
