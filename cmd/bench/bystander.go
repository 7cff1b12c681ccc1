package main

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// startBystander sends PINGs back to back, as a busy application would. It
// returns after two seconds alone with the server. stop gives the share of that
// rate that it kept since, and the share of its time spent in waits above longWait.
// Weighing by time makes a stall count for every request that it would hold up.
func startBystander(addr string, longWait time.Duration) (stop func() (kept, slow float64)) {
	w, ping := dial(addr), encode("PING")
	pingUntil := func(done func(elapsed time.Duration) bool) (rate, slow float64) {
		var elapsed, waited time.Duration
		n := 0.0
		for start := time.Now(); n == 0 || !done(elapsed); n++ {
			got(w.Write(ping))
			w.skip(1)
			wait := time.Since(start) - elapsed
			if elapsed += wait; wait > longWait {
				waited += wait
			}
		}
		return n / elapsed.Seconds(), waited.Seconds() / elapsed.Seconds()
	}
	alone, _ := pingUntil(func(elapsed time.Duration) bool { return elapsed > 2*time.Second })

	var stopped atomic.Bool
	var beside, slow float64
	var g errgroup.Group
	g.Go(func() error {
		defer w.Close()
		return within(func(*scope) { beside, slow = pingUntil(func(time.Duration) bool { return stopped.Load() }) })
	})
	return func() (float64, float64) {
		stopped.Store(true)
		must(g.Wait())
		return beside / alone, slow
	}
}
