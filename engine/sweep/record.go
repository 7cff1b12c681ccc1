package sweep

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// recorder is the committer that has edits on disk before they are written.
type recorder struct {
	writer *writer
	backup *journal.Writer
	server *server
	keep   time.Duration
	stash  stasher
	// On their way.
	batch   journal.Batch
	records []journal.Record
	items   []*item // of each record
}

// prepare keeps BACKUP from accepting a value that the server would not take back.
func (r *recorder) prepare(it *item) bool {
	const why = "the server would not take a RESTORE of its size; raise proto-max-bulk-len and client-query-buffer-limit"
	switch {
	case it.Busy && it.Witness != nil:
		r.addWitness(it)
	case it.Dump == "" || it.Edit.Op == action.OpPersist || r.canRestore(len(it.Dump)+len(it.Name)):
	case it.Edit.Op == action.OpUnlink:
		it.Edit, it.Skip = action.Edit{}, safeguard.Skip{Why: "BACKUP could not be undone, because " + why}
	default:
		it.Dump, it.Note = "", action.ValueNotKept(why)
	}
	return r.writer.prepare(it)
}

// canRestore asks the server. Sizes that it has taken are not tried again.
func (r *recorder) canRestore(bytes int) bool {
	const always = 1<<20 - 4096 // just under the least that a limit on one argument can be set to
	if int64(bytes) <= max(always, r.server.restorable.Load()) {
		return true
	}
	conn, err := r.server.node.Lease(context.Background(), 0)
	if err != nil {
		return false
	}
	defer conn.Release()
	if !upstream.Restores(conn, bytes) {
		return false
	}
	r.server.restorable.Store(int64(bytes))
	return true
}

func (r *recorder) queue(writes []*item) (err error) {
	r.records, r.items = make([]journal.Record, 0, len(writes)), r.items[:0]
	for _, it := range writes {
		if it.rule.Backup {
			r.records, r.items = append(r.records, recordOf(it)), append(r.items, it)
		}
	}
	r.batch, err = r.backup.Intend(r.records)
	if err != nil {
		return cmp.Or(r.writer.queue(nil), upstream.Finalf("the backup could not be written, so the job stopped before the write: %w", err))
	}
	return r.writer.queue(writes)
}

// recordOf gives every whole record of a key its first deadline, so that undo needs only the last.
func recordOf(it *item) journal.Record {
	saved := it.Save()
	if saved.Removal != nil {
		record := journal.Record{DB: it.DB, Key: it.Name, Before: saved.Before, After: saved.After, Size: saved.Size}
		record.SetRemoval(saved.Removal)
		return record
	}
	if it.original == 0 || it.forJob.counted&changed == 0 {
		it.original = saved.Before
	}
	it.ValueSaved = saved.Dump != ""
	return journal.Record{
		DB: it.DB, Key: it.Name, Deleted: saved.Deleted, Before: it.original, After: saved.After,
		Dump: saved.Dump, Size: saved.Size, Digest: saved.Digest,
	}
}

// settle leaves a batch in doubt if its reply was lost.
func (r *recorder) settle(replies []upstream.Value, to *settler) error {
	var unwritten error
	if r.writer.watched > 0 {
		ran, err := r.writer.outcome(replies)
		switch {
		case ran && slices.ContainsFunc(r.items, isBusy):
			unwritten = r.settleWitnessed(replies[len(r.writer.commands)].Items)
		case !upstream.Broken(err):
			unwritten = r.backup.Settle(r.batch, ran)
		}
	}
	err := r.writer.settle(replies, to)
	if unwritten != nil {
		return upstream.Finalf("the backup could not be written: %w", unwritten)
	}
	return err
}
