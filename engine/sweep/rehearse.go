package sweep

import (
	"cmp"
	"errors"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
)

// rehearsal is the committer of a dry run. It notes each edit as made, and sends nothing.
type rehearsal struct {
	server *server
	ledger *ledger
	items  []*item
}

func (r *rehearsal) prepare(it *item) bool {
	if r.server.refusesGuards && !it.rule.DryRun && it.Edit.NeedsGuard(r.server.can) {
		r.ledger.lose(0, errors.New("the real run would fail: "+needsMemory))
	}
	return false
}

func (r *rehearsal) queue(writes []*item) error {
	r.items = append(r.items[:0], writes...)
	return nil
}

func (r *rehearsal) settle(_ []upstream.Value, to *settler) error {
	for _, it := range r.items {
		if it.Edit.Op == action.OpRestore || it.Edit.Op == action.OpPutBack {
			r.server.pretended.Add(max(it.Saved.Size, int64(len(it.Saved.Dump))))
		}
		it.Rehearse(!r.server.can.NoTouch)
		to.applied(it, noCount)
	}
	r.items = r.items[:0]
	return nil
}

// byRule is the committer of a job in which only some rules have dry_run.
type byRule struct {
	commit, rehearse committer
}

func (b *byRule) prepare(it *item) bool { return !it.rule.DryRun && b.commit.prepare(it) }

func (b *byRule) queue(writes []*item) error {
	var made, rehearsed []*item
	for _, it := range writes {
		if it.rule.DryRun {
			rehearsed = append(rehearsed, it)
		} else {
			made = append(made, it)
		}
	}
	return cmp.Or(b.commit.queue(made), b.rehearse.queue(rehearsed))
}

func (b *byRule) settle(replies []upstream.Value, to *settler) error {
	return cmp.Or(b.commit.settle(replies, to), b.rehearse.settle(replies, to))
}
