package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	holdPaused = "paused by CLEAN.PAUSE; CLEAN.RESUME continues"
	forever    = time.Duration(math.MaxInt64)
)

// Handle controls one job, even if its ID passes to another.
type Handle struct {
	e *Engine
	j *job
}

// Find returns a job of the given user, or of anyone if that is "".
// Another's job gets the same error as one that does not exist.
func (e *Engine) Find(id, user string) (Handle, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	j := e.jobs[id]
	if j != nil && (user == "" || user == j.status.User) {
		return Handle{e, j}, nil
	}
	return Handle{}, fmt.Errorf("no job %s; CLEAN.JOBS lists those that this process remembers", text.Brief(id))
}

// Status is the job as it is now.
func (h Handle) Status() Status {
	h.e.mu.Lock()
	defer h.e.mu.Unlock()
	return h.j.snapshot()
}

// Wait returns when the job or ctx ends, or after most unless that is 0. The job does not depend on it.
func (h Handle) Wait(ctx context.Context, most time.Duration) Status {
	upstream.Await(ctx, h.j.done, cmp.Or(most, forever))
	return h.Status()
}

// Cancel stops the job between steps, and waits for that.
func (h Handle) Cancel(ctx context.Context, user string) Status {
	h.e.mu.Lock()
	if !h.j.status.State.Ended() {
		h.j.stoppedByUser = true
	}
	h.e.mu.Unlock()
	h.j.cancel(cancelled("CLEAN.CANCEL by " + text.Quote(user)))
	return h.Wait(ctx, 0)
}

// Pause lets no new step start. It does nothing to a job that has ended.
func (h Handle) Pause() Status {
	h.e.mu.Lock()
	defer h.e.mu.Unlock()
	h.j.hold(holdPaused, true)
	return h.j.snapshot()
}

// Resume lifts a pause, and sets the rate and the load unless they are 0.
func (h Handle) Resume(rate int64, load int) Status {
	h.e.mu.Lock()
	defer h.e.mu.Unlock()
	j := h.j
	j.rate, j.load = cmp.Or(rate, j.rate), cmp.Or(load, j.load)
	if j.sweep != nil {
		j.sweep.Retune(rate, load)
	}
	j.hold(holdPaused, false)
	return j.snapshot()
}

// Interrupt stops every job between steps, and refuses new ones. Those who wait get the counts so far.
func (e *Engine) Interrupt() { e.stop(cancelled("interrupted")) }
