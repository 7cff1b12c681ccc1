package engine

import (
	"context"
	"errors"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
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
	j, err := e.awaitJob(c, o)
	if err != nil {
		return Status{}, err
	}
	replayed := j.status.State.Ended()
	resumed := j.latest != nil && !replayed
	e.attend(c, j, o.Async)
	s := j.snapshot()
	s.Resumed, s.Replayed = resumed, replayed
	if replayed && s.State.cutShort() {
		s.warn("not started again, because repeating it is not safe; a new ID makes a new pass")
	}
	if j.definition != o.definition {
		s.warn("a reload has changed its rules since this job started; a new ID runs the new ones")
	}
	return s, nil
}

// awaitJob returns the job that the order repeats, or starts one in its turn. It lets go of e.mu while it waits.
func (e *Engine) awaitJob(c *call, o *Order) (*job, error) {
	sender := c.client
	if o.Async {
		sender = context.WithoutCancel(sender) // its job starts even if it goes
	}
	for {
		j, wait, err := e.repeated(c, o)
		switch {
		case j != nil || err != nil:
			return j, err
		case wait <= 0 || e.ctx.Err() != nil:
			return e.start(o)
		case !e.awaitUnlocked(sender, e.moved, wait):
			return nil, errors.New("the client went before its job started")
		}
		if err := e.follow(o); err != nil {
			return nil, err
		}
	}
}

// attend ties a job to a client until that is answered or leaves, and lets go of e.mu meanwhile.
func (e *Engine) attend(c *call, j *job, async bool) {
	defer e.announce()
	c.job, j.latest = j, c
	if j.kind != namedJob && (!async || j.rerun != rules.Harmless) {
		e.calls = append(e.calls, c)
	}
	j.hold(holdGone, false)
	j.clients++
	if async {
		j.detached = true
		e.awaitUnlocked(c.client, j.begun, grace) // long enough to learn the cut-offs, or that there is no such backup
	} else {
		e.awaitUnlocked(c.client, j.done, forever)
	}
	j.clients--
	j.latest = c
	if c.client.Err() == nil {
		c.answered = time.Now()
		if j.kind != namedJob && j.rerun != rules.Harmless {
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
	if !upstream.Await(c.client, e.ctx.Done(), e.config.Takeover) {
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
