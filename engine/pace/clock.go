package pace

import (
	"context"
	"time"
)

// clock spaces steps out, one at a time, so that they add up to a share of the server's time.
type clock struct {
	line chan struct{}
	next time.Time
}

// credit is the rest that may be saved up. It absorbs timers that fire late, and lets a tiny sweep through at once.
const credit = 3 * time.Millisecond

func newClock() *clock { return &clock{line: make(chan struct{}, 1)} }

func (c *clock) take(ctx context.Context, g *Gate) error {
	select {
	case c.line <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	rest := time.Until(c.next)
	if rest <= 0 {
		return nil
	}
	err := g.Wait(ctx, Load, rest)
	if err != nil {
		<-c.line
	}
	return err
}

// give ends a step that began at start and has earned a rest until period after that. At full speed the clock is nil.
func (c *clock) give(start time.Time, period time.Duration) {
	if c == nil {
		return
	}
	earliest := start.Add(-credit)
	if c.next.Before(earliest) {
		c.next = earliest
	}
	// A step that waited on a stalled server did not use that time.
	c.next = c.next.Add(min(period, time.Second))
	<-c.line
}
