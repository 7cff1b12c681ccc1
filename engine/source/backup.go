package source

import (
	"context"
	"iter"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/text"
)

// Backup takes pages from an undo: the records of one database that one primary owns.
type Backup struct {
	Undo     *journal.Undo
	DB       int
	Node     *upstream.Node
	Topology *upstream.Topology
	// Again means that this undo may have restored some of them already.
	Again bool

	read int // batches so far
	pull func() ([]journal.Record, error, bool)
	stop func()
}

// Close keeps the place in the file.
func (b *Backup) Close() {
	if b.stop != nil {
		b.stop()
		b.pull, b.stop = nil, nil
	}
}

// Next reads one batch.
func (b *Backup) Next(context.Context) (Page, error) {
	if b.pull == nil {
		b.pull, b.stop = iter.Pull2(b.Undo.Batches())
		for range b.read {
			_, _, _ = b.pull()
		}
	}
	records, err, more := b.pull()
	if err != nil {
		return Page{}, upstream.Finalf("reading the backup: %w", err)
	}
	b.read++
	page := Page{Last: !more}
	for _, r := range records {
		owned, err := owns(b.Topology, b.Node, r.Key)
		if err != nil {
			return Page{}, err
		}
		if r.DB != b.DB || !owned {
			continue
		}
		page.Names = append(page.Names, r.Key)
		record := &Record{Number: r.Number, Saved: b.saved(&r)}
		if earlier, ok := b.Undo.Earlier[r.Number]; ok {
			record.Earlier = new(b.saved(&earlier))
		}
		page.Records = append(page.Records, record)
	}
	page.Work = Work{Found: len(page.Names), Visited: len(records)}
	return page, nil
}

func (b *Backup) saved(r *journal.Record) action.Saved {
	return action.Saved{
		Deleted: r.Deleted, Dump: r.Dump, Size: r.Size, Digest: r.Digest, Before: r.Before, After: r.After,
		LengthOnly: b.Undo.Version == 1, MayStand: r.Doubtful || b.Again || b.Undo.MayBeRestored(r.Number),
	}
}

func owns(topology *upstream.Topology, node *upstream.Node, name string) (bool, error) {
	owner := topology.Owner(name)
	if owner == nil {
		return false, upstream.Finalf("no primary serves the slot of %s", text.Brief(name))
	}
	return owner == node, nil
}
