package engine

import (
	"context"
	"errors"
	"time"

	"github.com/redsweep/redsweep/rules"
)

const holdGone = "paused because its client has gone; it is soon cancelled, unless a re-send continues it"

// Submit starts the order's job, or finds the one that it repeats, and unless it says ASYNC waits for
// the end. client must last as long as the sender's connection; if that breaks, its cause should say how.
// A job that fails is no error here: see Status.Failure.
func (e *Engine) Submit(client context.Context, o *Order) (Status, error) {
	c := &call{client: client, arrived: time.Now()}
	if err := o.resolve(); err != nil {
		return Status{}, err
	}
	e.freeIfUndone(o.ID)
	e.mu.Lock()
	defer e.mu.Unlock()
	j, err := e.awaitTurn(c, o)
	found := j != nil
	if err == nil && !found {
		j, err = e.start(o)
	}
	if err != nil {
		return Status{}, err
	}
	replayed := j.status.State.Ended()
	c.job = j
	e.attend(c, o.Async)
	s := j.snapshot()
	s.Resumed, s.Replayed = found && !replayed, replayed
	if replayed && s.State.cutShort() {
		s.warn("not started again, because repeating it is not safe; a new ID makes a new pass")
	}
	if j.definition != o.definition {
		s.warn("a reload has changed its rules since this job started; a new ID runs the new ones")
	}
	return s, nil
}

// awaitTurn returns the job that the order repeats, or nil for a new one. It lets go of e.mu while it waits.
func (e *Engine) awaitTurn(c *call, o *Order) (*job, error) {
	find, sender := e.byEarlierCall, c.client
	if o.ID != "" {
		find = e.byID
	}
	if o.Async {
		sender = e.ctx // its job starts even if it goes
	}
	for {
		j, wait, err := find(c, o)
		if wait <= 0 || e.ctx.Err() != nil {
			return j, err
		}
		moved := e.moved
		e.mu.Unlock()
		await(sender, moved, wait)
		e.mu.Lock()
		if !o.Async && sender.Err() != nil {
			return nil, errors.New("the client went before its job started")
		}
		if err := e.follow(o); err != nil {
			return nil, err
		}
	}
}

// attend ties a job to a client until that is answered or leaves, and lets go of e.mu meanwhile.
func (e *Engine) attend(c *call, async bool) {
	j := c.job
	if !j.hasID && (!async || j.rerun != rules.Harmless) {
		e.calls = append(e.calls, c)
	}
	j.clients++
	j.latest = c
	j.detached = j.detached || async
	j.hold(holdGone, false)
	e.mu.Unlock()
	if async {
		await(c.client, j.begun, grace) // long enough to learn the cut-offs, or that there is no such backup
	} else {
		await(c.client, j.done, forever)
	}
	e.mu.Lock()
	defer e.announce()
	j.clients--
	j.latest = c
	if c.client.Err() == nil {
		c.answered = time.Now()
		if !j.hasID && j.rerun != rules.Harmless {
			go e.noteLeaving(c)
		}
		return
	}
	c.left = time.Now()
	if j.clients == 0 && !j.detached && !j.status.State.Ended() {
		j.hold(holdGone, true)
		time.AfterFunc(e.resumableFor(c), func() { e.expire(c) })
	}
}

// noteLeaving watches a client that has been answered, because how it leaves tells whether it read that.
func (e *Engine) noteLeaving(c *call) {
	if !await(c.client, e.ctx.Done(), e.config.Takeover) {
		e.mu.Lock()
		defer e.mu.Unlock()
		c.left = time.Now()
		e.announce()
	}
}

// expire cancels a job that no client has come to since this one left.
func (e *Engine) expire(c *call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c.job.latest == c {
		c.job.cancel(cancelled("its client went, and no re-send continued it"))
	}
}

// announce wakes the senders that wait their turn.
func (e *Engine) announce() {
	close(e.moved)
	e.moved = make(chan struct{})
}
