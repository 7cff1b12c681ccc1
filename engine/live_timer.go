package engine

import "time"

// sweepTimer keeps a cause that lasts, such as a full backlog or a key that the server refuses,
// from making a live rule's full sweeps follow one another.
type sweepTimer struct {
	period  time.Duration
	failure error         // the latest, until a full sweep succeeds
	rest    time.Duration // after one that succeeded
	backOff time.Duration
}

// note takes in how a job ended.
func (t *sweepTimer) note(full bool, failure error) {
	switch {
	case failure != nil && full:
		t.rest, t.failure = 0, failure
		t.lengthen()
	case failure != nil:
		if t.failure == nil {
			t.lengthen()
		}
		t.failure = failure
	case full:
		if t.failure == nil {
			t.backOff = 0
		}
		t.rest, t.failure = t.period, nil
	}
}

func (t *sweepTimer) lengthen() { t.backOff = min(max(2*t.backOff, time.Second), pollEvery) }

// pause is the least time from one full sweep to the next.
func (t *sweepTimer) pause() time.Duration { return max(t.rest, t.backOff) }
