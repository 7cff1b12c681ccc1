package sweep

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/rules"
)

// lastEdit tells the last record of a key that several rules changed from its earlier ones.
type lastEdit struct {
	deleted bool
	after   int64
}

// survey finds the backup's databases, and says what it cannot vouch for.
func (s *Sweep) survey(r *journal.Reader) error {
	s.lastEdits = map[[8]byte]lastEdit{}
	for records, err := range r.Batches() {
		if err != nil {
			return fmt.Errorf("reading the backup: %w", err)
		}
		for _, record := range records {
			if !slices.Contains(s.undoDBs, record.DB) {
				s.undoDBs = append(s.undoDBs, record.DB)
			}
			if record.Follows {
				s.lastEdits[fingerprint(place{record.DB, record.Key}, everyRule)] = lastEdit{record.Deleted, record.After}
			}
		}
	}
	if r.Total == 0 {
		s.ledger.explain("the backup holds no changes")
	}
	if r.Doubtful > 0 {
		s.ledger.explain(fmt.Sprintf("the job stopped before it knew whether %d of its writes were made; they are undone as if they were", r.Doubtful))
	}
	if r.Damage.TornTail {
		s.ledger.explain("the backup ends in a torn record, as after a crash; everything before it is read")
	}
	if r.Damage.Stretches > 0 || r.Damage.Lost > 0 {
		s.ledger.lose(r.Damage.Lost, errors.New("the backup is damaged; its whole records were restored, and any others are lost"))
	}
	return nil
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
		r.pull, r.stop = iter.Pull2(r.config.Undo.Batches())
		for range r.read {
			_, _, _ = r.pull()
		}
	}
	records, err, more := r.pull()
	if err != nil {
		return p, false, r.fatal(fmt.Errorf("reading the backup: %w", err))
	}
	for _, record := range records {
		owner := r.topology.Owner(record.Key)
		if owner == nil {
			return p, false, r.fatal(fmt.Errorf("no primary serves the slot of %s", rules.Brief(record.Key)))
		}
		final, several := r.lastEdits[fingerprint(place{record.DB, record.Key}, everyRule)]
		if record.DB == r.db && owner == r.node && (!several || final == lastEdit{record.Deleted, record.After}) {
			p.names = append(p.names, record.Key)
			p.saved = append(p.saved, rules.Saved{Deleted: record.Deleted, Dump: record.Dump, Before: record.Before, After: record.After})
		}
	}
	r.read++
	p.visited = len(records)
	r.ledger.scanned(r.pass, len(p.names))
	return p, !more, nil
}
