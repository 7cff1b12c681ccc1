package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

// committer makes edits: it writes, records and writes, or rehearses. Its errors end the sweep.
type committer interface {
	// prepare reports whether the key's edit may be made only under WATCH. It may take the edit away.
	prepare(it *item) (guarded bool)
	// queue sets a step's edits on their way, as the first commands of the next round trip.
	queue(writes []*item) error
	// settle is given the replies of every round trip, and says what became of the edits that were on their way.
	settle(replies []upstream.Value, to *settler) error
}

func newCommitter(job *job, server *server, session *session, hints *source.Hints) committer {
	rehearse := &rehearsal{server: server, ledger: job.ledger}
	if job.plan.Dry {
		return rehearse
	}
	write := &writer{session: session, can: server.can, features: server.features, hints: hints}
	var commit committer = write
	if job.backup != nil {
		commit = &recorder{writer: write, backup: job.backup, server: server, keep: job.config.BackupKeep}
	}
	if anyRule(job.plan, func(r *rules.Rule) bool { return r.DryRun }) {
		return &byRule{commit: commit, rehearse: rehearse}
	}
	return commit
}

// noCount stands for a reply that holds no count.
const noCount = -1

func editWeight(it *item) int64 {
	if it.Edit.Op == action.OpRestore || it.Edit.Op == action.OpPutBack {
		return it.Saved.Bytes()*8/fact.BytesPerWeight + it.Edit.Elements
	}
	return it.Edit.Elements + it.Edit.Walks
}

// writer is the committer that sends edits upstream.
type writer struct {
	session  *session
	can      fact.Abilities
	features upstream.Feature
	hints    *source.Hints

	// Of the edits on their way.
	items    []*item
	commands [][]*item // the keys of each. Only UNLINK has several, and one that goes ahead of an edit has none
	watched  int       // keys, if they are in a transaction, and otherwise 0
}

func (w *writer) prepare(it *item) bool { return it.Edit.NeedsGuard(w.can) }

func (w *writer) queue(writes []*item) error {
	w.items = append(w.items[:0], writes...)
	byRule := func(a, b *item) int { return cmp.Compare(a.rule.position, b.rule.position) }
	if !slices.IsSortedFunc(w.items, byRule) {
		slices.SortFunc(w.items, byRule)
	}
	for rest := w.items; len(rest) > 0; {
		n := w.encode(rest)
		w.commands, rest = append(w.commands, rest[:n]), rest[n:]
	}
	if w.session.end() {
		w.watched = w.session.keys
	}
	return nil
}

var conditions = [...][]string{action.Always: nil, action.IfNone: {"nx"}, action.IfNoneOrLong: {"lt"}, action.IfLong: {"xx", "lt"}}

// encode queues the command for the first key, and returns how many of them it serves.
func (w *writer) encode(writes []*item) int {
	conn, it, n := w.session.wire.Conn, writes[0], 1
	switch e := &it.Edit; e.Op {
	case action.OpUnlink:
		if e.When == action.IfSame {
			w.deleteIfSame(it)
			break
		}
		for n < len(writes) && w.unlinksWith(it, writes[n]) {
			n++
		}
		putKeys(conn, "unlink", writes[:n])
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
		for _, command := range e.Ahead {
			conn.Put(command...)
			w.commands = append(w.commands, nil)
		}
		conn.Put(e.Args...)
	}
	return n
}

func (w *writer) deleteIfSame(it *item) {
	if w.features.Has(upstream.DelEx) {
		w.session.wire.Put("delex", it.Name, "ifeq", it.Value)
	} else {
		w.session.wire.Put("delifeq", it.Name, it.Value)
	}
}

// unlinksWith reports whether one UNLINK may take both keys. Its reply is one count, so they must
// share a rule, and keys whose first UNLINK went unanswered must not be mistaken for the others.
func (w *writer) unlinksWith(a, b *item) bool {
	return a.rule == b.rule && a.state.doubt == b.state.doubt && b.Edit.Op == action.OpUnlink && b.Edit.When == action.Always &&
		(!w.hints.OneSlot.Load() || upstream.Slot(a.Name) == upstream.Slot(b.Name))
}

const needsMemory = "this needs MULTI, to guard its writes, and the server refuses that while it is full; free some memory first with a sweep by name"

// outcome reports whether the transaction on its way ran. If it did not and there is no error, a watched key had changed.
func (w *writer) outcome(replies []upstream.Value) (ran bool, err error) {
	queued, exec := replies[:len(w.commands)], &replies[len(w.commands)]
	err = exec.Err
	for i := range queued {
		if upstream.Code(err) == "EXECABORT" {
			err = cmp.Or(queued[i].Err, err)
		}
	}
	switch {
	case upstream.Code(err) == "OOM":
		return false, fmt.Errorf("%s: %w", needsMemory, err)
	case upstream.Absent(exec.Err):
		return false, needsTransactions(err)
	case err == nil && !exec.Null && len(exec.Items) != len(queued):
		return false, errors.New("EXEC gave the wrong number of replies")
	}
	return err == nil && !exec.Null, err
}

func (w *writer) settle(replies []upstream.Value, to *settler) error {
	defer func() { w.items, w.commands, w.watched = w.items[:0], w.commands[:0], 0 }()
	if w.watched > 0 {
		ran, err := w.outcome(replies)
		switch {
		case upstream.Absent(err):
			to.refuseAll(w.items, err, true)
			return upstream.Finalf("%w", err) // even with no edits: the connection may be left in MULTI
		case err != nil:
			to.refuseAll(w.items, err, true)
			return nil
		case !ran:
			to.conflict(w.items, w.watched)
			return nil
		}
		replies = replies[len(w.commands)].Items
	}
	// The first error among an edit's commands, and the sum of their counts before the last.
	var err error
	var ahead int64
	for i, items := range w.commands {
		reply := &replies[i]
		err = cmp.Or(err, reply.Err)
		switch {
		case items == nil:
			ahead += reply.Int
			continue
		case err != nil:
			to.refuseAll(items, err, true)
		case items[0].Edit.AheadCounts:
			to.answered(items, ahead+reply.Int)
		case reply.Kind == ':' && items[0].Edit.Op != action.OpPutBack:
			to.answered(items, reply.Int)
		default:
			to.answered(items, noCount)
		}
		err, ahead = nil, 0
	}
	return nil
}
