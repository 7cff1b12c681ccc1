package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// openUndo finds what is left to restore, and says what the backup cannot vouch for.
func openUndo(r *journal.Reader, plan *rules.Plan, l *ledger) (*journal.Undo, error) {
	undo, err := r.Undo(plan.Force&safeguard.Again != 0, plan.Restores)
	switch {
	case err != nil:
		return nil, err
	case r.Total == 0:
		l.explain("the backup holds no changes")
	case undo.Pending == 0 && undo.Others:
		l.explain("the backup has nothing left to restore for those names; CLEAN.SHOW lists its keys")
	case undo.Pending == 0:
		l.explain("this job has been undone already, so nothing was done; FORCE AGAIN restores the keys that are absent once more")
	case r.Doubtful > 0:
		l.explain(fmt.Sprintf("the job stopped before it knew whether %d of its writes were made; they are undone as if they were", r.Doubtful))
	}
	if r.Damage.TornTail {
		l.explain("the backup ends in a torn record, as after a crash; everything before it is read")
	}
	if r.Damage.Lossy() {
		l.lose(r.Damage.Lost, errors.New("the backup is damaged; its whole records were restored, and any others are lost"))
	}
	return undo, nil
}

// beginUndo is given the names that the upstream is known by.
func (s *Sweep) beginUndo(names []string) error {
	made := s.job.config.Undo.Header.Upstream
	if !Overlap(names, made) {
		return fmt.Errorf("the backup was made on another upstream, known as %s; undo it there", text.Brief(strings.Join(made[:min(1, len(made))], "")))
	}
	if !s.job.plan.Dry {
		s.restoring = true
		s.job.undo.Begin()
	}
	return nil
}

// nextRecord follows a step on a key that has several records.
func (s *settler) nextRecord(it *item) {
	if it.Skip.Why == "" {
		s.tally.undo.Done(it.record.Number)
	}
	s.stop(it.record.Advance())
}

// markRestored keeps what an undo has done, if the servers are known to have kept it. One that came to its end has seen to that.
func (s *Sweep) markRestored(ended bool) error {
	if !s.restoring || !ended && !s.serversStand() {
		return nil
	}
	return s.job.undo.Commit(ended)
}

// serversStand reports whether the primaries are the processes that the sweep has been writing to.
func (s *Sweep) serversStand() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	topology, err := s.job.upstream.Settled(ctx)
	return err == nil && !slices.ContainsFunc(s.shards, func(sh *shard) bool {
		if sh.server == nil {
			return false
		}
		defer sh.witness.close()
		info, change, err := sh.witness.look(ctx, sh.server)
		return err != nil || change != "" || info.Replica || !slices.Contains(topology.Primaries, sh.lane.Node)
	})
}
