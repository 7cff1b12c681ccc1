// Package sweep is the one pipeline that serves every action, dry runs, reports and undo:
//
//	page -> name filter -> gate -> [WATCH] -> fetch <-> decide -> reserve -> [backup] -> commit -> settle
//
// A Sweep has a shard for each primary. A shard makes one pass over each database,
// in which a source feeds pages of names to a few workers.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
)

// Target is an upstream, with the pacers that all of its sweeps share.
type Target struct {
	// Patience is how long a sweep waits for a fault to pass.
	Patience time.Duration

	up     *upstream.Upstream
	mu     sync.Mutex
	pacers map[*upstream.Node]*pacer
	heavy  chan struct{} // a place for each step that moves many bytes
}

// NewTarget does no I/O.
func NewTarget(up *upstream.Upstream) *Target {
	return &Target{Patience: 20 * time.Second, up: up, pacers: map[*upstream.Node]*pacer{}, heavy: make(chan struct{}, maxHeavy)}
}

func (t *Target) pacer(node *upstream.Node) *pacer {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pacers[node] == nil {
		t.pacers[node] = newPacer()
	}
	return t.pacers[node]
}

// AwaitSteps returns when every step that is under way has ended.
func (t *Target) AwaitSteps() {
	t.mu.Lock()
	pacers := slices.Collect(maps.Values(t.pacers))
	t.mu.Unlock()
	for _, p := range pacers {
		p.quiet.Lock()
		p.quiet.Unlock() //nolint:staticcheck // taking the lock is the wait
	}
}

// Config connects a sweep to its surroundings.
type Config struct {
	// Protects reports whether a key must be left alone, by the settings of this moment.
	Protects func(name string) bool
	// BackupKeep is how long a backup stays.
	BackupKeep time.Duration
	// Backup opens the record of a plan with BACKUP, before its first write. The sweep closes it.
	Backup func(upstreamNames []string) (*journal.Writer, error)
	// Undo is the record that a plan of the form rules.Undo puts back.
	Undo *journal.Reader
	// Changed, if set, hears of every changed key. Calls never overlap.
	Changed func(name string)
	// Waited, if set, hears of time spent waiting, for one of the Wait reasons.
	Waited func(reason string, d time.Duration)
}

// Sweep is one run of a plan.
type Sweep struct {
	target *Target
	plan   *rules.Plan
	config Config
	gate   *gate
	ledger *ledger
	memory memory
	trial  bool

	quota  *quota
	quotas []*quota // by rule
	// enough is set once no further key is wanted. Keys that were begun are still finished.
	enough atomic.Bool
	abort  context.CancelCauseFunc

	backup  *journal.Writer
	undo    *journal.Undo
	undoing bool // it has begun to write
	// changes counts the restarts and failovers that the sweep has started again for.
	changes atomic.Int64
	// lasting is the job's context without its end, for the rest of a step that has begun.
	lasting context.Context
	sampled []atomic.Bool // by rule: the trial has seen some of its keys

	mu     sync.Mutex
	shards []*shard // of the current round
	ended  bool
}

// New prepares a sweep. It does no I/O.
func (t *Target) New(plan *rules.Plan, config Config) *Sweep {
	s := &Sweep{target: t, plan: plan, config: config, quota: newQuota(plan.Options)}
	s.ledger = newLedger(plan, config.Changed)
	s.gate = &gate{waited: config.Waited}
	s.gate.load.Store(int64(plan.Load))
	for _, r := range plan.Rules {
		own := r.Options
		if !plan.Named {
			own = rules.Options{} // they are the job's
		}
		s.quotas = append(s.quotas, newQuota(own))
	}
	return s
}

// Run returns nil if every shard was finished or LIMIT was reached, and the server refused nothing.
// If ctx ends it stops between steps and returns the cause.
func (s *Sweep) Run(ctx context.Context) (err error) {
	s.lasting = context.WithoutCancel(ctx)
	ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	defer s.memory.met.Close()
	s.protect(func() { err = s.run(ctx) })
	if ctx.Err() != nil {
		err = context.Cause(ctx)
		// The next sweep must not be refused for what an old connection lacks, or for where it leads.
		for _, sh := range s.shards {
			sh.node.DropIdle()
		}
	}
	if s.backup != nil {
		if closeErr := s.backup.Close(); err == nil && closeErr != nil {
			err = fmt.Errorf("the backup could not be closed: %w", closeErr)
		}
	}
	if s.undoing {
		err = cmp.Or(err, s.markRestored(err == nil))
	}
	if err == nil && !s.trial {
		err = s.ledger.conclude()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	return err
}

func (s *Sweep) run(ctx context.Context) error {
	if r := s.config.Undo; r != nil {
		if err := s.survey(r); err != nil || s.undo.Pending == 0 {
			return err
		}
	}
	if plan := s.plan.Trial(); plan != nil && !s.trial {
		trial := s.target.New(plan, Config{Protects: s.config.Protects})
		trial.trial, trial.gate, trial.sampled = true, s.gate, make([]atomic.Bool, len(plan.Rules))
		if err := trial.Run(ctx); err != nil {
			return err
		}
	}
	return s.rounds(ctx)
}

// markRestored keeps what an undo has done, if the servers are known to have kept it. An undo that came to its end has seen to that.
func (s *Sweep) markRestored(ended bool) error {
	ctx, cancel := context.WithTimeout(s.lasting, 2*time.Second)
	defer cancel()
	if !ended && !s.stillStands(ctx) {
		return nil
	}
	return s.undo.Commit(ended)
}

// protect turns a panic into the failure of this sweep alone.
func (s *Sweep) protect(work func()) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("sweep panicked", "panic", cause, "stack", string(debug.Stack()))
			s.abort(errors.New("internal error; redsweep's log has the details"))
		}
	}()
	work()
}

// errAborted stands for a failure that has already been given to Sweep.abort.
var errAborted = errors.New("aborted")

// fatal fails the whole sweep. Other errors fail one attempt at one shard.
func (s *Sweep) fatal(err error) error {
	s.abort(err)
	return errAborted
}

// Status may be called at any time.
func (s *Sweep) Status() Status {
	status := s.ledger.status()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shards {
		status.Progress += sh.progress()
		if why := sh.waiting.Load(); why != nil && !s.ended {
			status.Warnings = append(status.Warnings, *why)
		}
	}
	status.Progress = min(99, status.Progress/max(1, len(s.shards)))
	if s.ledger.concluded.Load() {
		status.Progress = 100
	}
	status.Warnings = append(status.Warnings, s.gate.reasons(s.ended)...)
	return status
}

// Hold lets no new step start until the same reason is released.
func (s *Sweep) Hold(reason string) { s.gate.hold(reason, true) }

// Release lifts a hold.
func (s *Sweep) Release(reason string) { s.gate.hold(reason, false) }

// Retune replaces RATE and LOAD, those of named rules included. Zero leaves that one as it is.
func (s *Sweep) Retune(rate int64, load int) {
	if rate > 0 {
		s.quota.setRate(rate)
		for _, q := range s.quotas {
			q.setRate(0)
		}
	}
	if load > 0 {
		s.gate.load.Store(int64(load))
	}
}

func (s *Sweep) anyRule(test func(*rules.Rule) bool) bool {
	return slices.ContainsFunc(s.plan.Rules, test)
}

func (s *Sweep) uses(facts fact.Set) bool {
	return s.anyRule(func(r *rules.Rule) bool { return r.Uses(facts) })
}
