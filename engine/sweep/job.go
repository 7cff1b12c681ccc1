package sweep

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
)

// job is what the shards of a sweep share.
type job struct {
	upstream *upstream.Upstream
	patience time.Duration
	venues   *source.Venues
	plan     *rules.Plan
	config   Config
	abort    context.CancelCauseFunc

	gate   *pace.Gate
	limits *limits
	ledger *ledger
	memory *memory

	// Each is nil unless the sweep is, or has, one.
	trial  *trial
	backup *journal.Writer
	undo   *journal.Undo
	// rehearses means that it is the dry run of a sweep with ATMOST.
	rehearses bool
}

// weighs reports whether anybody will see the memory that it frees.
func (j *job) weighs() bool { return j.trial == nil && !j.rehearses && j.config.Written == nil }

// serverChanged is told that writes which a server confirmed may be gone. Nothing that the sweep
// remembers holds any longer, so it either starts again or, where that could do harm, fails.
func (j *job) serverChanged(how string) error {
	const doubt = "%s during the sweep, so any of the changes that it confirmed may be lost, and its other keys were not reached; %s, so it was not started again"
	switch j.plan.Rerun() {
	case rules.RewritesKeys:
		return upstream.Finalf(doubt, how, "this sweep is not safe to repeat")
	case rules.ExceedsLimit:
		return upstream.Finalf(doubt, how, "a second pass could go beyond LIMIT")
	}
	if j.undo != nil {
		j.undo.Retract()
	}
	j.memory.changes.Add(1)
	return nil
}

// retry waits out a fault, and counts the time between its attempts as a wait.
func (j *job) retry(ctx context.Context, attempt func() (again bool, err error)) error {
	var failed time.Time
	return upstream.Retry(ctx, j.patience, func() (bool, error) {
		if !failed.IsZero() {
			j.gate.Account(pace.Fault, failed)
		}
		defer func() { failed = time.Now() }()
		return attempt()
	})
}

// survive, deferred, turns a panic into the failure of this sweep alone.
func (j *job) survive() {
	if cause := recover(); cause != nil {
		slog.Error("sweep panicked", "panic", cause, "stack", string(debug.Stack()))
		j.abort(errors.New("internal error; redsweep's log has the details"))
	}
}

func anyRule(plan *rules.Plan, test func(*rules.Rule) bool) bool {
	return slices.ContainsFunc(plan.Rules, test)
}

func uses(plan *rules.Plan, facts fact.Set) bool {
	return anyRule(plan, func(r *rules.Rule) bool { return r.Uses(facts) })
}
