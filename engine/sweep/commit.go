package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
)

// pending is a step's writes, from when they are queued until their replies are settled.
// They are the first commands of their round trip.
type pending struct {
	items []*item
	// commands are the keys of each command. Only UNLINK has several.
	commands [][]*item
	guarded  bool
	watched  int // keys
	record   journal.Batch
}

// answeredOK stands for a reply that holds no count.
const answeredOK = -1

func editWeight(it *item) int64 {
	if it.Edit.Op == action.OpRestore {
		return int64(len(it.Saved.Dump)) * 8 / bytesPerWeight
	}
	return it.Edit.Elements
}

// commit queues the step's writes. It is the one place where a dry run differs from a real one.
// Under WATCH they are made only if no watched key has been written since it was read.
func (w *worker) commit() {
	w.send()
	w.openTransaction()
	p := &w.pending
	for _, it := range w.writes {
		switch {
		case w.plan.Dry || w.rule(it).DryRun:
			it.Rehearse(!w.can.NoTouch)
			w.applied(it, answeredOK)
		case w.fault != nil:
			w.requeue(it)
		default:
			p.items = append(p.items, it)
		}
	}
	if len(w.Rules) > 1 {
		slices.SortStableFunc(p.items, func(a, b *item) int { return cmp.Compare(a.at, b.at) })
	}
	watching := w.watching
	p.guarded, p.watched, w.watching, w.inMulti = w.inMulti, len(w.batch), false, false
	var err error
	if p.record, err = w.record(p.items); err != nil {
		w.fault = w.fatal(fmt.Errorf("the backup could not be written, so the job stopped before the write: %w", err))
		p.items = nil
	}
	w.encode()
	if p.guarded {
		w.wire.Put("exec")
	} else if watching {
		w.wire.Put("unwatch")
	}
}

// openTransaction sees MULTI accepted before any guarded write is sent. Behind a refused one, they would run unguarded.
func (w *worker) openTransaction() {
	if !w.watching || w.inMulti || len(w.writes) == 0 || w.fault != nil {
		return
	}
	w.wire.Put("multi")
	err := w.send()[0].Err
	if w.inMulti = err == nil; !w.inMulti {
		w.refuseAll(w.writes, fmt.Errorf("this needs MULTI and EXEC, to guard its writes: %w", err), false)
		w.writes = w.writes[:0]
	}
}

// send makes a round trip, and settles any writes that led it.
func (w *worker) send() []upstream.Value {
	replies, p := w.exchange(), &w.pending
	if p.guarded {
		w.settleTransaction(replies[:len(p.commands)], &replies[len(p.commands)])
	} else {
		w.settleCommands(replies)
	}
	p.items, p.commands, p.guarded = p.items[:0], p.commands[:0], false
	return replies
}

// exchange gives a nearby server a pass's pages of commands one at a time, so that they alternate with SCAN.
// Sent together they are answered together, and it idles while we read. Longer pipelines overlap by themselves.
func (w *worker) exchange() []upstream.Value {
	const least, serverReads = 200, 16 << 10
	if max(w.wire.Owed(), len(w.pending.items)) >= least && w.wire.Queued() < serverReads*5/4 && w.nearby() {
		w.line.Lock()
		defer w.line.Unlock()
	}
	return w.wire.send()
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
			if it.original == 0 || !it.job.changed {
				it.original = saved.Before
			}
			records = append(records, journal.Record{
				DB: it.DB, Key: it.Name, Deleted: saved.Deleted, Before: it.original, After: saved.After, Dump: saved.Dump, Size: saved.Size, Digest: saved.Digest,
			})
		}
	}
	return w.backup.Intend(records)
}

// encode queues the commands for the pending keys.
func (w *worker) encode() {
	conn := w.wire.Conn
	for writes := w.pending.items; len(writes) > 0; {
		it, n := writes[0], 1
		switch e := &it.Edit; e.Op {
		case action.OpUnlink:
			for n < len(writes) && w.unlinksWith(it, writes[n]) {
				n++
			}
			w.putKeys("unlink", writes[:n])
		case action.OpExpire:
			var when []string
			if w.can.Conditions {
				when = conditions[e.When]
			}
			conn.Begin(3+len(when)).Words("pexpire", it.Name).Number(e.Millis).Words(when...)
		case action.OpExpireAt:
			conn.Begin(3).Words("pexpireat", it.Name).Number(e.Millis)
		case action.OpPersist:
			conn.Put("persist", it.Name)
		case action.OpRestore:
			conn.Begin(5).Words("restore", it.Name).Number(max(it.Saved.Before, 0)).Words(it.Saved.Dump, "absttl")
		default:
			conn.Put(e.Args...)
		}
		w.pending.commands, writes = append(w.pending.commands, writes[:n]), writes[n:]
	}
}

var conditions = [...][]string{action.Always: nil, action.IfNone: {"nx"}, action.IfNoneOrLong: {"lt"}, action.IfLong: {"xx", "lt"}}

// unlinksWith reports whether one UNLINK may take both keys. Its reply is one count, so they must
// share a rule, and keys whose first UNLINK went unanswered must not be mistaken for the others.
func (w *worker) unlinksWith(a, b *item) bool {
	return a.at == b.at && a.lost == b.lost && b.Edit.Op == action.OpUnlink && (!w.oneSlot.Load() || upstream.Slot(a.Name) == upstream.Slot(b.Name))
}
