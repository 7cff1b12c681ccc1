package sweep

import (
	"context"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

const (
	// A step sends or reads about stepBytes, and one round trip has the server handle about stepWeight elements, over all its keys.
	stepBytes, stepWeight = 1 << 20, 2 * action.Step
	// chain is the most guarded steps in one turn.
	chain = 8
)

// worker takes turns on its own connection, and in each takes a batch of keys through a step.
type worker struct {
	wire     *pace.Wire
	gate     *pace.Gate
	queues   *queues
	stepper  *stepper
	settler  *settler
	strategy *strategy
	claimant *claimant
	hints    *source.Hints
	progress *progress

	unwatchedSize, watchedSize pace.Sizer
	pageMax                    int
	batch                      []*item
}

// newWorker joins the parts of the pipeline.
func newWorker(p *pass) *worker {
	job, plan := p.job, p.job.plan
	wire := p.lane.Wire(p.db)
	session := &session{wire: wire}
	route := &route{db: p.db, pass: &p.rules, stops: p.stops, memory: job.memory, limits: job.limits}
	w := &worker{
		wire: wire, gate: job.gate, hints: &p.hints, progress: p.progress, pageMax: p.rules.PageMax,
		queues:        &queues{pages: p.pages, lane: p.lane, route: route, progress: p.progress},
		strategy:      newStrategy(plan, p.server, job.limits, &p.hints),
		claimant:      &claimant{limits: job.limits},
		unwatchedSize: newSizer(plan, 50, unwatchedLimit(job)),
		watchedSize:   newSizer(plan, 25, watchLimit(p.lane.Nearby(), job.backup != nil)),
	}
	w.queues.rests = rests{heat: job.config.Heat, route: route, dry: plan.Dry}
	if job.config.Written != nil {
		w.queues.rests.overlap = 3
	}
	w.settler = &settler{
		route: route, queues: w.queues, strategy: w.strategy, server: p.server, hints: &p.hints, ledger: job.ledger,
		tally: newTally(job, p.db, &p.rules), scale: newScale(job, wire, len(p.stops)),
	}
	w.settler.tally.sample = p.sample
	w.stepper = &stepper{
		session: session, settler: w.settler, claimant: w.claimant, trial: job.trial,
		judge:     newJudge(job, p.server, p.db),
		fetcher:   &fetcher{wire: wire, server: p.server, hints: &p.hints},
		committer: newCommitter(job, p.server, session, &p.hints),
		scale:     w.settler.scale,
		room:      newRoom(job, p.server, p.db),
		rounds:    1,
	}
	return w
}

func newSizer(plan *rules.Plan, first, most int) pace.Sizer {
	z := pace.Sizer{Keys: float64(first), Least: 1, Most: float64(most), Bytes: stepBytes, Proven: first}
	// The look for queues reads a list's first item, however long.
	if anyRule(plan, (*rules.Rule).ReadsContent) || anyRule(plan, (*rules.Rule).MayMeetQueues) || anyRule(plan, (*rules.Rule).RecordsElements) || plan.Form == rules.Report {
		z.Proven = 1
	}
	return z
}

// unwatchedLimit is lower for live rules and lookups, which need the room for the keys that rest.
func unwatchedLimit(job *job) int {
	if job.config.Written != nil || uses(job.plan, fact.Others) {
		return 300
	}
	return 1000
}

// watchLimit is the most keys under one WATCH. That takes time by the square of their number, which only a long round trip or a disk sync repays.
func watchLimit(nearby, backup bool) int {
	switch {
	case !nearby:
		return 128
	case backup:
		return 80
	}
	return 48
}

// run returns nil when the pages have ended and every key is done.
func (w *worker) run(ctx context.Context) error {
	defer w.wire.Disconnect()
	defer w.settler.tally.flush()
	for {
		keys := w.unwatchedSize.Size(w.pageMax)
		if w.strategy.watchFirst {
			keys = chain * w.watchedSize.Size(w.pageMax)
		}
		if err := w.queues.fill(ctx, w.strategy.watchFirst, keys); err != nil || w.queues.len() == 0 {
			return err
		}
		if err := w.rest(ctx); err != nil {
			return err
		}
		if err := w.turn(ctx); err != nil {
			return err
		}
		w.progress.steps.Add(1)
		w.stepper.trial.note(w.settler.tally)
		w.settler.tally.flush()
		w.strategy.revise()
	}
}

func (w *worker) rest(ctx context.Context) error {
	var rest time.Duration
	rest, w.claimant.rest = w.claimant.rest, 0
	if rest == 0 {
		return nil
	}
	return w.gate.Wait(ctx, pace.Rate, rest)
}

// turn takes one batch through the gate and one step. Guarded batches are small, so several
// go in one turn, and the writes of each share a round trip with the reads of the next.
func (w *worker) turn(ctx context.Context) error {
	info, err := w.wire.Enter(ctx)
	if err != nil {
		return err
	}
	defer w.wire.Leave()
	guarded := len(w.queues.watched) > 0
	queue, size := &w.queues.unwatched, &w.unwatchedSize
	if guarded {
		queue, size = &w.queues.watched, &w.watchedSize
	}
	w.stepper.judge.prepare(info, guarded, w.strategy.writeFirst)
	w.stepper.judge.Crowded = w.stepper.judge.holds && w.queues.crowded()
	if err := w.stepper.room.measure(w.wire, info, min(len(*queue), chain*size.Size(0))); err != nil {
		return err
	}
	for steps, more := 1, true; more; steps++ {
		w.batch = takeBatch(w.batch, queue, size.Size(w.pageMax), guarded && w.hints.OneSlot.Load())
		keys := len(w.batch)
		deferred := w.stepper.step(w.batch)
		more = guarded && len(*queue) > 0 && steps < chain && w.mayGoOn(ctx)
		if !more {
			w.stepper.roundTrip()
		}
		w.wire.Resize(size, keys)
		if deferred > 0 {
			size.Keys = max(1, float64(keys-deferred))
		}
	}
	err, w.settler.fault = w.settler.fault, nil
	if err != nil {
		w.wire.Close() // it may be left in MULTI, under WATCH, or out of step
	}
	return err
}

func (w *worker) mayGoOn(ctx context.Context) bool {
	return ctx.Err() == nil && w.settler.fault == nil && w.claimant.rest == 0 &&
		!w.claimant.limits.enough.Load() && !w.wire.Held() && !w.wire.Heavy()
}
