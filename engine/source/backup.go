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
	// As goes before every name.
	As string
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
		return Page{}, unreadable(err)
	}
	b.read++
	page := Page{Last: !more}
	for i := range records {
		name := b.As + records[i].Key
		owned, err := owns(b.Topology, b.Node, name)
		if err != nil {
			return Page{}, err
		}
		if records[i].DB != b.DB || !owned {
			continue
		}
		record, err := b.first(&records[i])
		if err != nil {
			return Page{}, err
		}
		if record != nil {
			page.Names, page.Records = append(page.Names, name), append(page.Records, record)
		}
	}
	page.Work = Work{Found: len(page.Names), Visited: len(records)}
	return page, nil
}

// Record is the entry of a backup that is put back next for a key.
type Record struct {
	action.Saved
	Number int64

	from *Backup
	rest []journal.Step
}

// first returns nil for a key whose records are all done.
func (b *Backup) first(newest *journal.Record) (*Record, error) {
	steps, begun := b.Undo.Steps(newest)
	if len(steps) == 0 {
		return nil, nil
	}
	r := &Record{from: b, rest: steps}
	r.Follows = begun
	if steps[0].Number == newest.Number {
		return r, r.take(newest)
	}
	return r, r.Advance()
}

// Advance moves on to the key's next record, if it has one.
func (r *Record) Advance() error {
	if len(r.rest) == 0 {
		return nil
	}
	next, err := r.from.Undo.Read(r.rest[0])
	if err != nil {
		return unreadable(err)
	}
	return r.take(&next)
}

func (r *Record) take(next *journal.Record) (err error) {
	b, follows := r.from, r.Follows
	r.Saved, r.Number, r.rest = b.saved(next), next.Number, r.rest[1:]
	r.Follows, r.More = follows, len(r.rest) > 0
	if earlier, ok := b.Undo.Earlier[next.Number]; ok {
		r.Earlier = new(b.saved(&earlier))
	}
	if next.Trim == "" {
		return nil
	}
	r.Dump = ""
	r.Removal, err = next.Removal()
	if err != nil {
		return unreadable(err)
	}
	return nil
}

func unreadable(err error) error { return upstream.Finalf("reading the backup: %w", err) }

func (b *Backup) saved(r *journal.Record) action.Saved {
	// What an earlier undo did to a key's elements has no bearing on a copy that this one makes.
	afresh := b.As != "" && r.Trim != ""
	return action.Saved{
		Deleted: r.Deleted, Dump: r.Dump, Size: r.Size, Digest: r.Digest, Before: r.Before, After: r.After, Copy: b.As != "",
		LengthOnly: r.LengthOnly, MayStand: r.Doubtful || b.Again || !afresh && b.Undo.MayBeRestored(r.Number),
	}
}

func owns(topology *upstream.Topology, node *upstream.Node, name string) (bool, error) {
	owner := topology.Owner(name)
	if owner == nil {
		return false, upstream.Finalf("no primary serves the slot of %s", text.Brief(name))
	}
	return owner == node, nil
}
