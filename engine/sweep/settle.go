package sweep

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// maxTries is how often a key that keeps changing is decided again.
const maxTries = 8

const needsMulti = "this needs MULTI, to guard its writes, and the server refuses that while it is full; free some memory first with a sweep by name"

// settleTransaction deals with the replies to the pending commands' queueing, and to EXEC.
func (w *worker) settleTransaction(queued []upstream.Value, exec *upstream.Value) {
	p, err := &w.pending, exec.Err
	if err == nil && !exec.Null && len(exec.Items) != len(queued) {
		err = errors.New("EXEC gave the wrong number of replies")
	}
	if w.backup != nil && !upstream.Broken(err) {
		if err := w.backup.Settle(p.record, err == nil && !exec.Null); err != nil {
			w.fault = w.fatal(fmt.Errorf("the backup could not be written: %w", err))
		}
	}
	for i := range queued {
		if upstream.Code(err) == "EXECABORT" {
			err = cmp.Or(queued[i].Err, err)
		}
	}
	switch {
	case upstream.Code(err) == "OOM":
		w.refuseAll(p.items, fmt.Errorf("%s: %w", needsMulti, err), true)
	case upstream.Absent(err):
		w.refuseAll(p.items, fmt.Errorf("this needs MULTI and EXEC, to guard its writes: %w", err), true)
		w.fault = w.fatal(err)
	case err != nil:
		w.refuseAll(p.items, err, true)
	case exec.Null:
		w.conflict(p.items, p.watched)
	default:
		w.settleCommands(exec.Items)
	}
}

func (w *worker) settleCommands(replies []upstream.Value) {
	for i, items := range w.pending.commands {
		switch reply := &replies[i]; {
		case reply.Err != nil:
			w.refuseAll(items, reply.Err, true)
		case reply.Kind == ':':
			w.settle(items, reply.Int)
		default:
			w.settle(items, answeredOK)
		}
	}
}

// settle deals with the count that one write answered.
func (w *worker) settle(items []*item, n int64) {
	for i, it := range items {
		// UNLINK does not say which keys were gone already. The count is right either way.
		if n == answeredOK || int64(i) < n {
			w.applied(it, n)
		} else {
			w.ineffective(it)
		}
	}
}

func (w *worker) applied(it *item, n int64) {
	e := &it.Edit
	w.credit(it)
	if e.Op == action.OpRestore && w.plan.Dry {
		w.pretended.Add(max(it.Saved.Size, int64(len(it.Saved.Dump))))
	}
	if w.can.EvictsByTTL && !w.warnedOfEviction && (e.Op == action.OpExpire || e.Op == action.OpExpireAt) {
		w.warnOfEviction()
	}
	if e.Op == action.OpTrim {
		effect := Counts{Elements: n}
		if n == answeredOK {
			effect.Elements = e.Elements
		}
		if e.Empties = e.Empties && effect.Elements >= e.Elements; e.Empties {
			effect.Emptied = 1
		}
		if w.tally.rules[it.at].Add(&effect); !w.aside(it) {
			w.tally.total.Add(&effect)
		}
	}
	if it.More && !e.Empties {
		w.advance(it)
		return
	}
	w.finish(it, (e.Op == action.OpUnlink || e.Empties) && !w.rule(it).DryRun)
}

func (w *worker) warnOfEviction() {
	w.warnedOfEviction = true
	if m := w.info.Memory; m.Used >= m.Limit/10*9 {
		w.ledger.explain(fmt.Sprintf("%s is nearly full and evicts keys that have a TTL (%s), so keys that get one may be evicted at once; "+
			"after BACKUP, CLEAN.UNDO with FORCE GONE brings them back", w.node.Addr, m.Policy))
	}
}

// ineffective handles a write that found nothing to do.
func (w *worker) ineffective(it *item) {
	switch e := &it.Edit; {
	case it.More:
		w.advance(it)
	case e.Blind && !e.Recheck:
		it.MissingTTL = false
		w.finish(it, false)
	case e.When != action.Always:
		it.ReadFirst = true
		w.retry(it)
	case e.Op == action.OpUnlink:
		// It was gone already, as when SCAN repeats a key that we have deleted.
		w.count(it, rules.Rejected)
		w.nextRule(it, true)
	default:
		w.finish(it, false)
	}
}

// finish ends a selected key's visit to its rule.
func (w *worker) finish(it *item, gone bool) {
	w.count(it, rules.Selected)
	if w.nextRule(it, gone) {
		w.requeue(it)
	}
}

func (w *worker) retry(it *item) {
	if it.tries++; it.tries < maxTries {
		w.requeue(it)
		return
	}
	w.skip(it, safeguard.Skip{Why: "the application kept writing to it"})
}

func (w *worker) skip(it *item, why safeguard.Skip) {
	it.Skip = why
	w.finish(it, false)
}

// conflict handles an aborted transaction. Smaller and smaller groups single out the key that changes.
func (w *worker) conflict(items []*item, watched int) {
	w.strategy.conflict, w.strategy.watchFirst = true, false
	for _, it := range items {
		if watched == 1 {
			w.retry(it)
		} else {
			it.crowd = max(1, watched/4)
			w.requeue(it)
		}
	}
}

func (w *worker) refuseAll(items []*item, err error, writing bool) {
	for _, it := range items {
		w.refuse(it, err, len(items), writing)
	}
}

// refuse handles an error from a command that named sharing keys, this one among them.
func (w *worker) refuse(it *item, err error, sharing int, writing bool) {
	switch code := upstream.Code(err); {
	case errors.Is(err, errNeighbourLost), upstream.Redirected(err) && w.topology.Cluster:
		// The next round scans the node that it went to.
		w.redirected.Store(true)
		w.park(it)
	case upstream.Broken(err) && writing:
		w.fault = cmp.Or(w.fault, err)
		w.unanswered(it)
	case upstream.Broken(err) || upstream.Unready(err):
		w.fault = cmp.Or(w.fault, err)
		w.requeue(it)
	case code == "CROSSSLOT" && sharing > 1:
		// Some managed endpoints are clusters without saying so.
		w.oneSlot.Store(true)
		it.crowd = 1
		w.requeue(it)
	case code == "BUSYKEY":
		w.skip(it, action.Rewritten)
	case code == "WRONGTYPE":
		w.finish(it, false)
	case upstream.Absent(err) || upstream.Redirected(err) || code == "OOM" || code == "MISCONF" || code == "NOAUTH" || code == "WRONGPASS":
		w.fail(it, writing)
		w.fault = w.fatal(fmt.Errorf("%s refused: %w", w.node.Addr, err))
	case sharing > 1:
		it.crowd = max(1, sharing/4)
		w.requeue(it)
	default:
		w.ledger.remark("the server refused", text.Brief(err.Error()), it.Name, namesInWarning)
		w.ledger.lose(0, fmt.Errorf("%s refused the key %s: %w", w.node.Addr, text.Brief(it.Name), err))
		w.fail(it, writing)
	}
}

// unanswered handles a write that may or may not have been made.
func (w *worker) unanswered(it *item) {
	if !w.rule(it).Idempotent() {
		w.ledger.remark("the outcome is unknown for", "the reply was lost, and the write is not safe to repeat", it.Name, namesInDoubt)
		w.ledger.lose(0, errors.New("a reply was lost, so the outcome is unknown for "+text.Brief(it.Name)+" and any other keys in the job's warnings"))
		it.own.reserved, it.job.reserved = false, false // they stay taken
		w.fail(it, true)
		return
	}
	if !it.lost {
		w.ledger.remark("lost the reply for", "they may have been changed already, and are checked again", it.Name, namesInWarning)
		it.lost, it.lostMissing, it.lostClamped = true, it.MissingTTL, it.ClampedTTL
	}
	if it.Saved != nil {
		it.Saved.MayStand = true
	}
	it.ReadFirst, it.lostStep = true, it.lostStep || it.More
	w.requeue(it)
}

// fail counts an error, and spares the key the later rules.
func (w *worker) fail(it *item, writing bool) {
	effect := Counts{Errors: 1, Matched: 1}
	if !writing {
		effect = Counts{Errors: 1, ReadErrors: 1}
	}
	w.tally.rules[it.at].Add(&effect)
	if it.counted.matched {
		effect.Matched = 0
	}
	w.tally.total.Add(&effect)
	w.nextRule(it, true)
}
