package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	// grace is how far apart a disconnect and the re-send that follows it may reach us, in either order.
	grace = 250 * time.Millisecond
	// A library waits at least leastTimeout for its answer, and sends again within retryWithin of giving up.
	leastTimeout = time.Second
	retryWithin  = time.Second
)

// call is one client's wait for a job. The client may leave before it is answered, or after.
type call struct {
	client                  context.Context
	job                     *job
	arrived, answered, left time.Time
}

// hasRead reports whether the client is known to have its answer. A reset is how TCP reports unread
// data. A client that timed out just before the write closes cleanly, like one that read it and exited.
func (c *call) hasRead(next *call) bool {
	cause := context.Cause(c.client)
	reset := errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, syscall.EPIPE)
	timedOut := c.answered.Sub(c.arrived) >= leastTimeout && c.left.Sub(c.answered) < grace
	leftCleanly := !c.left.IsZero() && !reset && !timedOut
	sentNext := c.client.Done() == next.client.Done()
	return !c.answered.IsZero() && (leftCleanly || sentNext)
}

// resumableFor is how long after its client left a job may be continued.
func (e *Engine) resumableFor(c *call) time.Duration {
	switch {
	case c.job.kind == namedJob || c.job.rerun != rules.Harmless:
		return e.config.Takeover
	case c.left.Sub(c.arrived) >= leastTimeout:
		return retryWithin
	}
	return 0
}

// bearsOn reports whether a call still matters to the next. One that does not never will again.
func (e *Engine) bearsOn(c, next *call) bool {
	j := c.job
	// A second pass under a LIMIT does no harm, unless somebody stopped the first.
	harmful := j.rerun == rules.RewritesKeys || j.rerun == rules.ExceedsLimit && j.stoppedByUser
	recent := time.Since(j.status.Started)-j.status.Elapsed < e.config.Takeover
	return j.latest == c && !c.hasRead(next) && (!j.status.State.Ended() || harmful && recent)
}

// repeated returns the job that a command continues, or how long it must wait its turn, or why it is
// refused. With none of these it gets a full pass of its own. Ctrl-C and a library's time-out both
// look like a disconnect, so with no ID all that tells a re-send is how the earlier call went.
func (e *Engine) repeated(next *call, o *Order) (j *job, wait time.Duration, err error) {
	if o.ID != "" {
		return repeatedByID(e.jobs[o.ID], o)
	}
	e.calls = slices.DeleteFunc(e.calls, func(c *call) bool { return !e.bearsOn(c, next) })
	for _, c := range e.calls {
		first := c.job
		connected, ended, harmless := c.left.IsZero(), first.status.State.Ended(), first.rerun == rules.Harmless
		resent := next.arrived.After(c.left.Add(-grace))
		resumable := !ended && time.Since(c.left) < e.resumableFor(c)
		switch {
		case first.fingerprint != o.fingerprint:
		case connected && !c.answered.IsZero():
			wait = max(wait, grace-time.Since(next.arrived)) // we may be about to hear that it broke
		case connected && o.Async: // it does not wait its turn
		case connected:
			wait = forever
		case ended && resent:
			return nil, 0, first.refuse("has just ended, and its answer may not have arrived")
		case resumable && first.definition == o.definition && (resent || !harmless):
			return first, 0, nil
		case resumable && !harmless:
			return nil, 0, first.refuse(rulesChanged)
		case !ended && !first.detached:
			wait = forever // until another resumes it, or it is cancelled
		}
	}
	return nil, wait, nil
}

// repeatedByID is repeated for the job, if any, that has the command's ID.
func repeatedByID(first *job, o *Order) (j *job, wait time.Duration, err error) {
	switch {
	case first == nil:
		return nil, 0, nil
	case first.fingerprint != o.fingerprint:
		return nil, 0, UsageError{fmt.Errorf("the ID %s belongs to another command or user; choose another", text.Quote(o.ID))}
	case first.status.State.cutShort() && first.restartable():
		return nil, 0, nil
	case !first.holds[holdGone] || first.definition == o.definition:
		return first, 0, nil
	case first.rerun != rules.Harmless:
		return nil, 0, first.refuse(rulesChanged)
	}
	first.cancel(cancelled("its client went, and a reload has changed its rules"))
	return nil, forever, nil
}

// restartable reports whether a job that was cut short may be run again under its ID.
func (j *job) restartable() bool {
	untouched := j.status.Matched+j.status.Changed+j.status.Errors == 0
	return j.rerun == rules.Harmless || untouched && !j.stoppedByUser
}

const rulesChanged = "is unfinished, and a reload has changed its rules"

func (j *job) refuse(why string) error {
	s := j.snapshot()
	return fmt.Errorf("not run: the same command is job %s (%s, %d of %d matched keys changed), which %s; "+
		"repeating it is not safe, so for a new pass give it an ID of its own", s.ID, s.State, s.Changed, s.Matched, why)
}
