package upstream

import (
	"context"
	"time"
)

const firstPause, longestPause = 10 * time.Millisecond, 400 * time.Millisecond

// Retry calls attempt, with growing pauses, for as long as it asks to go again and patience lasts.
// It returns the last attempt's error, or the cause if ctx ends first.
func Retry(ctx context.Context, patience time.Duration, attempt func() (again bool, err error)) error {
	deadline := time.Now().Add(patience)
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		again, err := attempt()
		left := time.Until(deadline)
		if !again || left <= 0 {
			return err
		}
		Await(ctx, nil, min(pause, left))
	}
	return context.Cause(ctx)
}

// Await waits for ready, which may be nil, for at most d. It reports whether ctx is still alive.
func Await(ctx context.Context, ready <-chan struct{}, d time.Duration) bool {
	select {
	case <-ready:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Signal wakes whoever waits on ready. It never blocks: one signal that is pending stands for any number.
func Signal(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
