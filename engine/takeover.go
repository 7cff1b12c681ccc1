package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/redsweep/redsweep/rules"
)

// Ctrl-C and a library's time-out both look like a disconnect, but the library sends the command
// again. So each sender holds a ticket for its job until it has its answer, and the ticket of one
// that has gone passes to the next sender of the same command. It matters little which of several
// that is: there is still one pass for each of them.

const (
	// grace is how far apart a disconnect and the re-send that follows it may reach us, in either order.
	grace = 250 * time.Millisecond
	// leastTimeout is below the read time-out that client libraries come with.
	leastTimeout = time.Second

	holdGone = "paused because its client has gone; the same command continues it, or else it is soon cancelled"
	replayed = "this is the answer to the same command a moment ago, which may not have reached its client; " +
		"nothing was run again. For a new pass send it once more, or give each pass its own ID"
)

type ticket struct {
	job            *job
	client         context.Context
	answered, left time.Time
}

// passesTo reports whether a command that arrived then counts as a re-send. One that was waiting
// its turn well before the client left is owed a fresh pass, unless a wrong guess would do harm.
func (t *ticket) passesTo(arrived time.Time) bool {
	return !t.left.IsZero() && (arrived.After(t.left.Add(-grace)) || t.job.once && t.answered.IsZero())
}

// Submit starts the order's job, or finds the one that it repeats, and unless it says ASYNC waits for
// the end. client must last as long as the sender's connection; if that breaks, its cause should say how.
// A job that fails is no error here: see Status.Failure.
func (e *Engine) Submit(client context.Context, o *Order) (Status, error) {
	arrived := time.Now()
	plan, err := o.plan()
	if err != nil {
		return Status{}, err
	}
	find := e.byTicket
	if o.ID != "" {
		find = e.byID
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	j, note, err := find(client, o, plan)
	if err != nil {
		return Status{}, err
	}
	t := &ticket{job: j, client: client}
	if o.ID == "" && (!o.Async || j.once) {
		e.tickets[j.print] = append(e.tickets[j.print], t)
	}
	j.detached = j.detached || o.Async
	e.attend(j, +1)
	e.mu.Unlock()
	if o.Async {
		await(client, j.begun, grace) // long enough to learn that there is no such backup
	} else {
		await(client, j.done, forever)
	}
	e.mu.Lock()
	e.attend(j, -1)
	e.settle(t, time.Since(arrived))
	s := j.snapshot()
	if note != "" {
		s.warn(note)
	}
	return s, nil
}

func (e *Engine) byID(_ context.Context, o *Order, plan *rules.Plan) (j *job, note string, err error) {
	if j = e.jobs[o.ID]; j != nil {
		s := &j.status
		switch {
		case j.print != o.print:
			return nil, "", UsageError{fmt.Errorf("the ID %s belongs to another command or user; choose another", rules.Quote(o.ID))}
		case s.State != Failed && s.State != Cancelled:
			return j, "", nil
		case j.once && s.Matched+s.Changed+s.Errors > 0:
			return j, "not started again, because repeating it is not safe; a new ID makes a new pass", nil
		}
	}
	j, err = e.start(o, plan)
	return j, "", err
}

// byTicket lets go of e.mu while the sender waits its turn. Until then it has no job and no ticket,
// so it can leave and come back with no trace.
func (e *Engine) byTicket(client context.Context, o *Order, plan *rules.Plan) (j *job, note string, err error) {
	var waited bool
	for arrived := time.Now(); o.Async || client.Err() == nil; waited = true {
		var wait time.Duration
		for _, t := range slices.Clone(e.tickets[o.print]) {
			switch {
			case t.passesTo(arrived):
				if e.discard(t); !t.answered.IsZero() {
					note = replayed
				}
				return t.job, note, nil
			case t.answered.IsZero():
				if !o.Async && (t.left.IsZero() || !t.job.status.State.Ended()) {
					wait = forever
				}
			case t.client.Done() == client.Done():
				e.discard(t) // the same connection, which has therefore read its answer
			case t.left.IsZero():
				wait = max(wait, grace-time.Since(arrived)) // we may be about to hear that it broke
			}
		}
		if wait <= 0 || e.ctx.Err() != nil || client.Err() != nil && o.Async {
			if waited {
				// A job goes by the time and the settings of its start, which may be hours after the command came.
				if o, plan, err = e.prepare(e.ruleset().Ruleset, o.Sender, o.command); err != nil {
					return nil, "", err
				}
			}
			j, err = e.start(o, plan)
			return j, "", err
		}
		moved := e.moved
		e.mu.Unlock()
		await(client, moved, wait)
		e.mu.Lock()
	}
	return nil, "", errors.New("the client went before its job started")
}

// attend counts a job's clients, and holds a job that has lost the last.
func (e *Engine) attend(j *job, change int) {
	j.clients += change
	alone := j.clients == 0 && !j.detached && !j.status.State.Ended()
	j.hold(holdGone, alone)
	if j.expiry = nil; !alone {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(e.config.Takeover, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if j.expiry == timer {
			j.cancel(cancelled("its client went, and did not send the command again within " + rules.FormatDuration(e.config.Takeover)))
		}
	})
	j.expiry = timer
}

// settle decides what becomes of a ticket whose sender has stopped waiting.
//
// An answer that is written may still be lost. Where a second pass would do harm, the ticket therefore
// stays, and passes on if the connection is then reset, which is how TCP reports unread data. A client
// that timed out just before the write closes cleanly, like one that read it and exited. That doubt
// goes against a second pass only if it would change the same keys again.
func (e *Engine) settle(t *ticket, waited time.Duration) {
	defer e.announce()
	stop := func() bool { return false }
	switch {
	case !slices.Contains(e.tickets[t.job.print], t):
		return
	case t.client.Err() != nil:
		t.left = time.Now()
	case !t.job.once:
		e.discard(t)
		return
	default:
		t.answered = time.Now()
		stop = context.AfterFunc(t.client, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			cause := context.Cause(t.client)
			reset := errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, syscall.EPIPE)
			timedOut := t.job.unsafe && waited >= leastTimeout && time.Since(t.answered) < grace
			if t.left = time.Now(); !reset && !timedOut {
				e.discard(t)
			}
			e.announce()
		})
	}
	time.AfterFunc(e.config.Takeover, func() {
		stop()
		e.mu.Lock()
		defer e.mu.Unlock()
		e.discard(t)
		e.announce()
	})
}

func (e *Engine) discard(t *ticket) {
	key := t.job.print
	if e.tickets[key] = slices.DeleteFunc(e.tickets[key], func(o *ticket) bool { return o == t }); len(e.tickets[key]) == 0 {
		delete(e.tickets, key)
	}
}

// announce wakes the senders that wait their turn.
func (e *Engine) announce() {
	close(e.moved)
	e.moved = make(chan struct{})
}
