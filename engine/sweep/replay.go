package sweep

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// survey finds what is left to restore, and says what the backup cannot vouch for.
func (s *Sweep) survey(r *journal.Reader) (err error) {
	if s.undo, err = r.Undo(s.plan.Force&safeguard.Again != 0); err != nil {
		return err
	}
	switch {
	case r.Total == 0:
		s.ledger.explain("the backup holds no changes")
	case s.undo.Pending == 0:
		s.ledger.explain("this job has been undone already, so nothing was done; FORCE AGAIN restores the keys that are absent once more")
	case r.Doubtful > 0:
		s.ledger.explain(fmt.Sprintf("the job stopped before it knew whether %d of its writes were made; they are undone as if they were", r.Doubtful))
	}
	if r.Damage.TornTail {
		s.ledger.explain("the backup ends in a torn record, as after a crash; everything before it is read")
	}
	if r.Damage.Lossy() {
		s.ledger.lose(r.Damage.Lost, errors.New("the backup is damaged; its whole records were restored, and any others are lost"))
	}
	return nil
}

// record is a key's entry in the backup that is being undone.
type record struct {
	action.Saved
	number int64
}

// replay takes pages from a backup: the records of one database that one primary owns.
type replay struct {
	*pass
	read int // batches so far
	pull func() ([]journal.Record, error, bool)
	stop func()
}

func newReplay(p *pass) *replay { return &replay{pass: p} }

func (r *replay) close() {
	if r.stop != nil {
		r.stop()
		r.pull, r.stop = nil, nil
	}
}

func (r *replay) next(context.Context) (p page, last bool, err error) {
	if r.pull == nil {
		r.pull, r.stop = iter.Pull2(r.undo.Batches())
		for range r.read {
			_, _, _ = r.pull()
		}
	}
	records, err, more := r.pull()
	if err != nil {
		return p, false, r.fatal(fmt.Errorf("reading the backup: %w", err))
	}
	tried := r.undo.Interrupted || r.changes.Load() > 0 || r.restarts > 0
	for _, kept := range records {
		owner := r.topology.Owner(kept.Key)
		if owner == nil {
			return p, false, r.fatal(fmt.Errorf("no primary serves the slot of %s", text.Brief(kept.Key)))
		}
		if kept.DB != r.db || owner != r.node {
			continue
		}
		p.names = append(p.names, kept.Key)
		p.records = append(p.records, &record{number: kept.Number, Saved: action.Saved{
			Deleted: kept.Deleted, Dump: kept.Dump, Size: kept.Size, Digest: kept.Digest, Before: kept.Before, After: kept.After,
			LengthOnly: r.config.Undo.Version == 1, MayStand: kept.Doubtful || tried,
		}})
	}
	r.read++
	p.visited = len(records)
	r.ledger.scanned(r.pass, len(p.names))
	return p, !more, nil
}
