package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/redsweep/redsweep/engine/follow"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	dispatchEvery = 250 * time.Millisecond
	// mostFlights is enough for jobs that each wait a second between two looks.
	mostFlights = 8
	// pollEvery is how often to sweep where writes cannot be heard, and the longest wait after sweeps that failed.
	pollEvery = time.Minute
	// hotPerSecond bounds the keys that get the many looks which a hot one needs. The others wait for a later period.
	hotPerSecond = 500
)

// dispatcher turns a backlog into jobs: one for the names that come due at each tick, and a full sweep after each gap.
type dispatcher struct {
	group   *liveGroup
	backlog *follow.Backlog
	hot     *rate.Limiter
	// A name is taken once it has waited for age, and is not taken again within period.
	age, period time.Duration
	most        int // flights

	flights []*flight
	// owedSince is when a full sweep became due that has not begun, or zero.
	owedSince time.Time
	lastSweep time.Time
	failure   error
	pause     time.Duration // after lastSweep, if that failed
	hearing   bool
}

// flight is a job under way. A full sweep's batch has no names.
type flight struct {
	job     *job // nil once it is counted
	batch   follow.Batch
	started time.Time
}

func newDispatcher(g *liveGroup, backlog *follow.Backlog, plan *rules.Plan) *dispatcher {
	period := g.set.Named[0].Live
	d := &dispatcher{group: g, backlog: backlog, hot: rate.NewLimiter(hotPerSecond, hotPerSecond), age: period, period: period, most: mostFlights}
	if plan.MayLookTwice() {
		d.age -= rules.SecondLook
	}
	// Jobs that overlapped would each have the whole of a RATE or a LOAD.
	if slices.ContainsFunc(plan.Rules, func(r *rules.Rule) bool { return r.Rate > 0 || r.Load > 0 }) {
		d.most = 1
	}
	return d
}

func (d *dispatcher) run(ctx context.Context) {
	defer d.abort()
	for {
		d.land()
		standing := d.backlog.Standing()
		if d.sweepIsDue(standing) {
			d.launch(follow.Batch{Since: d.owedSince})
			d.owedSince, d.lastSweep = time.Time{}, time.Now()
		}
		if d.underWay() < d.most {
			if batch := d.backlog.Take(d.age); batch.Names != nil {
				d.launch(batch)
			}
		}
		d.report(standing)
		if !upstream.Await(ctx, nil, dispatchEvery) {
			return
		}
	}
}

func (d *dispatcher) underWay() (n int) {
	for _, f := range d.flights {
		if f.job != nil {
			n++
		}
	}
	return n
}

func (d *dispatcher) sweeping() bool {
	return slices.ContainsFunc(d.flights, func(f *flight) bool { return f.batch.Names == nil })
}

// owe notes that writes since some time may have been missed.
func (d *dispatcher) owe(since time.Time) {
	if d.owedSince.IsZero() || since.Before(d.owedSince) {
		d.owedSince = since
	}
}

// sweepIsDue holds a sweep back while a feed is being opened, which would owe another.
func (d *dispatcher) sweepIsDue(standing follow.Standing) bool {
	if d.backlog.TakeGap() || standing.Shut && time.Since(d.lastSweep) >= pollEvery {
		d.owe(time.Now())
	}
	if standing.Hearing && !d.hearing {
		d.pause = 0 // the server is back
	}
	d.hearing = standing.Hearing
	return !d.owedSince.IsZero() && (standing.Hearing || standing.Shut) &&
		time.Since(d.lastSweep) >= d.pause && !d.sweeping() && d.underWay() < d.most
}

func (d *dispatcher) launch(batch follow.Batch) {
	e := d.group.engine
	f := &flight{batch: batch, started: time.Now()}
	d.flights = append(d.flights, f)
	o, err := e.orderAll(d.group.set, LiveUser)
	if err == nil {
		o.written, o.heat = batch.Names, d.heat
		f.job, err = e.startOwn(o)
	}
	d.failure = cmp.Or(err, d.failure)
}

func (d *dispatcher) heat(name string) sweep.Heat {
	switch {
	case !d.backlog.Pending(name):
		return sweep.Quiet
	case d.hot.Allow():
		return sweep.Hot
	}
	return sweep.Postponed
}

// land counts the jobs that have ended, and lets go of their names once their period is over.
func (d *dispatcher) land() {
	d.flights = slices.DeleteFunc(d.flights, func(f *flight) bool {
		if f.job != nil {
			d.count(f)
		}
		over := f.job == nil && (f.batch.Names == nil || time.Since(f.started) >= d.period-d.age)
		if over {
			d.backlog.Finish(f.batch)
		}
		return over
	})
}

func (d *dispatcher) count(f *flight) {
	s := Handle{d.group.engine, f.job}.Status()
	if !s.State.Ended() {
		return
	}
	f.job = nil
	d.group.count(&s)
	full := f.batch.Names == nil
	switch {
	case s.State.cutShort():
		d.owe(f.batch.Since)
		d.failure = s.Err
		if full {
			d.lastSweep, d.pause = time.Now(), min(max(2*d.pause, time.Second), pollEvery)
		}
	case full:
		d.failure, d.pause = nil, 0
	}
}

func (d *dispatcher) report(standing follow.Standing) {
	since := []time.Time{d.owedSince, d.backlog.Oldest()}
	for _, f := range d.flights {
		if f.job != nil {
			since = append(since, f.batch.Since)
		}
	}
	state, why := Following, error(nil)
	switch {
	case standing.Shut:
		state, why, since = Polling, standing.Why, append(since, d.lastSweep)
	case !standing.Hearing || !d.owedSince.IsZero() || d.sweeping():
		state, why = CatchingUp, cmp.Or(d.failure, standing.Why)
	}
	var oldest time.Time
	if since = slices.DeleteFunc(since, time.Time.IsZero); len(since) > 0 {
		oldest = slices.MinFunc(since, time.Time.Compare)
	}
	d.group.report(state, why, oldest)
}

// abort stops the jobs under way, and waits for them.
func (d *dispatcher) abort() {
	for _, f := range d.flights {
		if f.job != nil {
			f.job.cancel(cancelled("this sidecar has stopped following the rule"))
			<-f.job.done
		}
	}
}
