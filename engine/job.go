package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// job is one run of a plan. Engine.mu guards all that changes.
type job struct {
	status      Status   // complete once it has ended
	warnings    []string // its own, beside those of its sweep
	fingerprint digest
	definition  digest
	kind        jobKind
	client      string // its address, for the log
	bulky       bool
	logged      bool     // its start was
	rules       []string // the named rules that it runs, unless it is only a dry run of them
	rerun       rules.RerunEffect
	backsUp     bool
	// freedByUndo means that it makes a backup, and may run again once that has been restored.
	freedByUndo bool

	cancel      context.CancelCauseFunc
	begun, done chan struct{}
	sweep       *sweep.Sweep // from begun until done
	holds       map[string]bool
	rate        int64 // as retuned
	load        int

	clients       int
	detached      bool  // it does not depend on its clients
	latest        *call // the last to come or go
	stoppedByUser bool
	bulk          int
	ordinal       int64 // among those that have ended
}

var errWrittenRefused = errors.New("the server refused a key that was written; redsweep's log has the details")

// cancelled is why a job was stopped on purpose.
type cancelled string

func (c cancelled) Error() string { return string(c) }

// newID leaves out characters that are easily misread. 31^8 ids need no record of those used.
func newID() string {
	const alphabet = "23456789abcdefghjkmnpqrstuvwxyz"
	id := []byte{'j'}
	for range 8 {
		id = append(id, alphabet[rand.IntN(len(alphabet))])
	}
	return string(id)
}

// start runs an order as a new job, with e.mu held.
func (e *Engine) start(o *Order) (*job, error) {
	plan := o.plan
	if e.ctx.Err() != nil {
		return nil, context.Cause(e.ctx)
	}
	if e.store == nil && (plan.Backup || plan.Form == rules.Undo) {
		return nil, errNoStateDir
	}
	if err := e.admit(o); err != nil {
		return nil, err
	}
	id := o.ID
	if e.jobs[id] != nil {
		e.forget(e.jobs[id])
	}
	for id == "" || e.jobs[id] != nil {
		id = newID()
	}
	j := &job{
		status: Status{
			ID: id, State: Running, Form: plan.Form, Dry: plan.Dry, Named: plan.Named,
			Command: o.understood(), User: o.User, Started: time.Now(),
		},
		fingerprint: o.fingerprint, definition: o.definition, kind: o.kind(), client: o.Client, bulky: !o.own && isBulky(plan),
		rerun: plan.Rerun(), backsUp: plan.Backup && !plan.Dry, freedByUndo: freedByUndo(plan),
		holds: map[string]bool{}, begun: make(chan struct{}), done: make(chan struct{}),
	}
	for _, r := range plan.Rules {
		if plan.Named && !o.Dry && j.kind != liveJob {
			j.rules = append(j.rules, r.Name)
		}
	}
	e.jobs[id] = j
	e.running = append(e.running, j)
	e.recordRun(j)

	ctx, cancel := context.WithCancelCause(e.ctx)
	j.cancel = cancel
	e.working.Go(func() {
		defer cancel(nil)
		e.config.Observer.JobStarted()
		err := e.run(ctx, j, o)
		e.finish(j, err)
	})
	return j, nil
}

func (o *Order) kind() jobKind {
	switch {
	case o.written != nil:
		return liveJob
	case o.own:
		return ownJob
	case o.ID != "":
		return namedJob
	}
	return plainJob
}

func isBulky(plan *rules.Plan) bool {
	const longSample = 1000
	return plan.Form == rules.Report || plan.Form == rules.Undo || plan.Backup && !plan.Dry || plan.Sample > longSample
}

// admit holds clients to the limits on jobs under way.
func (e *Engine) admit(o *Order) error {
	const full = "%d %s are running, which is the limit; wait for one, or find one with CLEAN.JOBS and stop it with CLEAN.CANCEL"
	all, bulky := 0, 0
	for _, j := range e.running {
		if j.kind == plainJob || j.kind == namedJob {
			all++
		}
		if j.bulky {
			bulky++
		}
	}
	switch {
	case o.own:
	case all >= MaxRunning:
		return fmt.Errorf(full, all, "jobs")
	case bulky >= MaxBulky && isBulky(o.plan):
		return fmt.Errorf(full, bulky, "reports, undos and jobs with BACKUP or a SAMPLE over 1000")
	}
	return nil
}

// startOwn is start for the engine's own orders.
func (e *Engine) startOwn(o *Order) (*job, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.start(o)
}

func (e *Engine) run(ctx context.Context, j *job, o *Order) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			e.jobLog.about(j).Error("job panicked", "panic", cause, "stack", string(debug.Stack()))
			err = errors.New("internal error; redsweep's log has the details")
		}
	}()
	plan := o.plan
	if plan.UsesNow() && e.config.Review.Apply == nil {
		plan, err = e.planByServerClock(ctx, j, o)
	}
	e.jobLog.started(j)
	if err != nil {
		return err
	}
	config := sweep.Config{Protects: e.Protects, BackupKeep: e.config.BackupKeep, Changed: e.config.Changed, Waited: e.config.Observer.Waited}
	e.following.Load().connect(&config, o)
	config.Review = e.review(j, o, plan)
	config.Backup = func(names []string) (*journal.Writer, error) {
		e.prune()
		s := &j.status
		return e.store.Create(journal.Header{Job: s.ID, User: s.User, Command: abridge(s.Command), Created: s.Started, Upstream: names})
	}
	if plan.Form == rules.Undo {
		// Opening reads the whole file. Within the job, a client that times out meanwhile can resume it.
		config.Undo, err = e.store.Open(o.command.Undo)
		if err != nil {
			return err
		}
		defer config.Undo.Close()
		e.mu.Lock()
		j.status.BackupMade = config.Undo.Header.Created
		e.mu.Unlock()
	}
	s := e.target.New(plan, config)
	e.begin(j, s)
	return s.Run(ctx)
}

// begin passes on to the sweep what the job was told before there was one.
func (e *Engine) begin(j *job, s *sweep.Sweep) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for reason := range j.holds {
		s.Hold(reason)
	}
	s.Retune(j.rate, j.load)
	j.sweep = s
	close(j.begun)
}

func (e *Engine) finish(j *job, err error) {
	e.mu.Lock()
	for reason := range j.holds {
		j.hold(reason, false)
	}
	s := j.snapshot()
	why, stopped := errors.AsType[cancelled](err)
	switch {
	case stopped:
		s.State = Cancelled
		s.warn("cancelled: " + string(why))
	case err != nil:
		s.State, s.Err = Failed, advise(err, &s)
	case s.Limited:
		s.State = Limited
	case s.Skipped > 0 || s.Unproven:
		s.State = Partial
	default:
		s.State = Done
	}
	if j.kind == liveJob && s.Err != nil && s.Errors > 0 {
		s.Err = errWrittenRefused
	}
	if j.sweep == nil {
		defer close(j.begun)
	}
	j.status, j.sweep = s, nil
	e.running = slices.DeleteFunc(e.running, func(o *job) bool { return o == j })
	e.remember(j)
	e.recordRun(j)
	e.announce()
	e.mu.Unlock()

	e.jobLog.ended(j, &s, err)
	e.storeEnding(j, &s)
	e.config.Observer.JobEnded(s)
	close(j.done)
}

func (j *job) snapshot() Status {
	s := j.status
	if s.State.Ended() {
		return s
	}
	if j.sweep != nil {
		s.Status = j.sweep.Status()
	}
	// A name that was only heard may be of a database that we cannot read. The server refuses it without saying.
	if j.kind == liveJob {
		s.Sample, s.Warnings = nil, nil
	}
	s.Warnings = slices.Concat(j.warnings, s.Warnings)
	if len(j.holds) > 0 {
		s.State = Paused
	}
	s.Elapsed = time.Since(s.Started)
	return s
}

// hold sets or lifts one reason to stand still. Each stands on its own, so a pause outlasts a re-send.
func (j *job) hold(reason string, on bool) {
	switch {
	case on && !j.holds[reason]:
		j.holds[reason] = true
		if j.sweep != nil {
			j.sweep.Hold(reason)
		}
	case !on && j.holds[reason]:
		delete(j.holds, reason)
		if j.sweep != nil {
			j.sweep.Release(reason)
		}
	}
}

// abridge cuts a command to a size that can be logged and kept.
func abridge(command string) string {
	const most = 2000
	return text.Clip(command, most)
}
