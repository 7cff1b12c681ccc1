// Package sweep is the one pipeline that serves every action, dry runs, reports and undo:
//
//	Source -> select -> [WATCH] -> fetcher <-> action -> reserve -> committer -> settle
//
// A Sweep has a shard for each primary. A shard makes one pass over each database,
// in which a source feeds pages of names to a few workers.
package sweep

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// Target is an upstream, with the pacing that all of its sweeps share.
type Target struct {
	// Patience is how long a sweep waits for a fault to pass.
	Patience time.Duration

	upstream *upstream.Upstream
	nodes    *pace.Nodes
	venues   source.Venues
}

// NewTarget does no I/O.
func NewTarget(up *upstream.Upstream) *Target {
	return &Target{Patience: 20 * time.Second, upstream: up, nodes: pace.NewNodes()}
}

// Nodes is that pacing, for other work that should share it.
func (t *Target) Nodes() *pace.Nodes { return t.nodes }

// AwaitSteps returns when every step that is under way has ended.
func (t *Target) AwaitSteps() { t.nodes.AwaitSteps() }

// Config connects a sweep to its surroundings.
type Config struct {
	// Protects reports whether a key must be left alone, by the settings of this moment.
	Protects func(name string) bool
	// Backup opens the record of a plan with BACKUP, before its first write. The sweep closes it, and it stays for BackupKeep.
	Backup     func(upstreamNames []string) (*journal.Writer, error)
	BackupKeep time.Duration
	// Undo is the record that a plan of the form rules.Undo puts back.
	Undo *journal.Reader
	// Index, if set, may know the names that a scan would find.
	Index Index
	// Written, unless it is nil, are the only names to look at.
	Written []string
	// Heat, if set, is asked before a live rule's second look at a key.
	Heat func(name string) Heat
	// Changed, if set, hears of every changed key. Calls never overlap.
	Changed func(name string)
	Review  Review
	// Waited, if set, hears of time spent waiting, for one of package pace's reasons.
	Waited func(reason string, d time.Duration)
}

// Index knows the names of some keys.
type Index interface {
	// Open returns nil unless it has every name under the prefixes, on the server that a sweep has seen since its command arrived.
	Open(ctx context.Context, seen upstream.Sighting, db int, prefixes rules.Prefixes) source.Catalog
}

// Sweep is one run of a plan.
type Sweep struct {
	target    *Target
	job       *job
	restoring bool // it is an undo, and has begun to write

	mu     sync.Mutex
	shards []*shard // of the current round
	ended  bool
}

// New prepares a sweep. It does no I/O.
func (t *Target) New(plan *rules.Plan, config Config) *Sweep {
	j := &job{
		upstream: t.upstream, patience: t.Patience, venues: &t.venues, plan: plan, config: config,
		gate: pace.NewGate(config.Waited), limits: newLimits(plan), ledger: newLedger(plan, config), memory: &memory{},
	}
	j.gate.SetLoad(plan.Load)
	return &Sweep{target: t, job: j}
}

// Run returns nil if every shard was finished or LIMIT was reached, and the server refused nothing.
// If ctx ends it stops between steps and returns the cause.
func (s *Sweep) Run(ctx context.Context) error {
	j := s.job
	ctx, j.abort = context.WithCancelCause(ctx)
	defer j.abort(nil)
	defer j.memory.met.Close()
	defer func() { s.target.nodes.Shards.Add(-int64(len(s.shards))) }()
	err := s.run(ctx)
	err = cmp.Or(context.Cause(ctx), err)
	if err != nil {
		// The next sweep must not be refused for what an old connection lacks, or for where it leads.
		s.eachShard(func(sh *shard) { sh.lane.Node.DropIdle() })
	}
	if j.backup != nil {
		if closeErr := j.backup.Close(); err == nil && closeErr != nil {
			err = fmt.Errorf("the backup could not be closed: %w", closeErr)
		}
	}
	err = cmp.Or(err, s.markRestored(err == nil))
	if err == nil && j.trial == nil {
		s.reportStranded()
		err = cmp.Or(j.ledger.conclude(j.limits.limited.Load()), j.overCeiling())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	return err
}

func (s *Sweep) run(ctx context.Context) (err error) {
	j := s.job
	defer j.survive()
	if j.config.Undo != nil {
		j.undo, err = openUndo(j.config.Undo, j.plan, j.ledger)
		if err != nil || j.undo.Pending == 0 {
			return err
		}
	}
	if j.trial == nil && j.config.Written == nil {
		if err := s.lookAhead(ctx); err != nil {
			return err
		}
	}
	j.ledger.weighs.Store(j.weighs())
	return s.rounds(ctx)
}

// lookAhead makes the dry sweep that may refuse this one before any write. A rehearsal has a trial of its own.
func (s *Sweep) lookAhead(ctx context.Context) error {
	plan := s.job.plan
	if rehearsal := plan.Rehearsal(); rehearsal != nil {
		return s.countFirst(ctx, rehearsal)
	}
	tried := plan.Trial()
	if tried == nil {
		return nil
	}
	first := s.prelude(tried)
	first.job.trial = newTrial(tried, first.job.limits, uses(plan, fact.Idle))
	return cmp.Or(first.Run(ctx), first.job.trial.verdict())
}

// prelude is a sweep that is held and paced as this one is.
func (s *Sweep) prelude(dry *rules.Plan) *Sweep {
	config := s.job.config
	first := s.target.New(dry, Config{Protects: config.Protects, Index: config.Index, BackupKeep: config.BackupKeep})
	first.job.gate = s.job.gate
	return first
}

// reportStranded fails a job whose LIMIT ended the scan before it met again a key that had moved in mid-edit.
func (s *Sweep) reportStranded() {
	j := s.job
	if !j.limits.enough.Load() {
		return
	}
	for _, name := range j.memory.partlyEdited() {
		j.ledger.remark("did not finish", "it moved to another primary after LIMIT was reached", name, namesInWarning)
		j.ledger.lose(1, fmt.Errorf("%s moved to another primary after LIMIT was reached, and is only partly done; name it with KEY to finish it", text.Brief(name)))
	}
}

// Status may be called at any time.
func (s *Sweep) Status() Status {
	status := s.job.ledger.status()
	status.Limited = s.job.limits.limited.Load()
	status.Report = s.job.ledger.reporter.report(status.Progress == 100 && !status.Limited && status.Errors == 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	percents := 0
	for _, sh := range s.shards {
		percents += sh.progress.percent()
		if why := sh.lane.Waiting(); why != "" && !s.ended {
			status.Warnings = append(status.Warnings, why)
		}
	}
	status.Progress = max(status.Progress, min(99, percents/max(1, len(s.shards))))
	if s.ended {
		status.Warnings = append(status.Warnings, s.job.gate.Delays()...)
	} else {
		status.Warnings = append(status.Warnings, s.job.gate.Holds()...)
	}
	return status
}

// Hold lets no new step start until the same reason is released.
func (s *Sweep) Hold(reason string) { s.job.gate.Hold(reason, true) }

// Release lifts a hold.
func (s *Sweep) Release(reason string) { s.job.gate.Hold(reason, false) }

// Retune replaces RATE and LOAD, those of named rules included. Zero leaves that one as it is.
func (s *Sweep) Retune(rate int64, load int) {
	if rate > 0 {
		s.job.limits.setRate(rate)
	}
	if load > 0 {
		s.job.gate.SetLoad(load)
	}
}
