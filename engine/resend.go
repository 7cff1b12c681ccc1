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

// lost reports whether a client that has left may lack its answer. A reset is how TCP reports unread
// data. A client that timed out just before the write closes cleanly, like one that read it and exited.
func (c *call) lost() bool {
	cause := context.Cause(c.client)
	reset := errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, syscall.EPIPE)
	timedOut := c.answered.Sub(c.arrived) >= leastTimeout && c.left.Sub(c.answered) < grace
	return c.answered.IsZero() || reset || timedOut
}

// resumableFor is how long after its client left a job may be continued.
func (e *Engine) resumableFor(c *call) time.Duration {
	switch {
	case c.job.hasID || c.job.rerun != rules.Harmless:
		return e.config.Takeover
	case c.left.Sub(c.arrived) >= leastTimeout:
		return retryWithin
	}
	return 0
}

// settled reports whether a call can no longer bear on the next, or any later one.
func (e *Engine) settled(c, next *call) bool {
	j := c.job
	read := !c.left.IsZero() && !c.lost() || !c.answered.IsZero() && c.client.Done() == next.client.Done()
	// A second pass under a LIMIT does no harm, unless somebody stopped the first.
	harmful := j.rerun == rules.RewritesKeys || j.rerun == rules.ExceedsLimit && j.stoppedByUser
	recent := time.Since(j.status.Started)-j.status.Elapsed < e.config.Takeover
	return read || j.latest != c || j.status.State.Ended() && (!harmful || !recent)
}

// byEarlierCall returns the job that a command with no ID continues, or how long it must wait its turn,
// or why it is refused. With none of these it gets a full pass of its own. Ctrl-C and a library's
// time-out both look like a disconnect, so all that tells a re-send is how the earlier call went.
func (e *Engine) byEarlierCall(next *call, o *Order) (j *job, wait time.Duration, err error) {
	e.calls = slices.DeleteFunc(e.calls, func(c *call) bool { return e.settled(c, next) })
	for _, c := range e.calls {
		first := c.job
		resent := next.arrived.After(c.left.Add(-grace))
		resumable := time.Since(c.left) < e.resumableFor(c)
		switch {
		case first.fingerprint != o.fingerprint:
		case c.left.IsZero() && c.answered.IsZero() && !o.Async:
			wait = forever
		case c.left.IsZero() && !c.answered.IsZero():
			wait = max(wait, grace-time.Since(next.arrived)) // we may be about to hear that it broke
		case c.left.IsZero():
		case first.status.State.Ended():
			if resent {
				return nil, 0, first.refuse("has just ended, and its answer may not have arrived")
			}
		case resumable && first.definition == o.definition && (resent || first.rerun != rules.Harmless):
			return first, 0, nil
		case resumable && first.rerun != rules.Harmless:
			return nil, 0, first.refuse(rulesChanged)
		case !first.detached:
			wait = forever // until another resumes it, or it is cancelled
		}
	}
	return nil, wait, nil
}

// byID is byEarlierCall for a command with an ID.
func (e *Engine) byID(_ *call, o *Order) (j *job, wait time.Duration, err error) {
	j = e.jobs[o.ID]
	switch {
	case j == nil:
		return nil, 0, nil
	case j.fingerprint != o.fingerprint:
		return nil, 0, UsageError{fmt.Errorf("the ID %s belongs to another command or user; choose another", text.Quote(o.ID))}
	case j.status.State.cutShort() && j.restartable():
		return nil, 0, nil
	case !j.holds[holdGone] || j.definition == o.definition:
		return j, 0, nil
	case j.rerun != rules.Harmless:
		return nil, 0, j.refuse(rulesChanged)
	}
	j.cancel(cancelled("its client went, and a reload has changed its rules"))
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
