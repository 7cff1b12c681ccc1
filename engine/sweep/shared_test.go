package sweep_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

const sharers, keysEach = 12, 1500

type running struct {
	*sweep.Sweep
	cancel context.CancelFunc
	ended  chan error
}

func (r *rig) launch(line string) running {
	s, _ := r.prepare(line)
	ctx, cancel := context.WithCancel(ctx)
	run := running{s, cancel, make(chan error, 1)}
	go func() { run.ended <- s.Run(ctx) }()
	return run
}

func (r running) done(t *testing.T, changed int64) {
	t.Helper()
	equal(t, "the error", <-r.ended, nil)
	equal(t, "changed", r.Status().Changed, changed)
}

// shareAPass starts sweeps of the prefixes p0: and so on while a first shared pass is stuck, so that they all wait for the next.
// midway is called at a later SCAN of that one, and lone counts those that a sweep makes alone.
func shareAPass(t *testing.T, options map[int]string, midway func([]running) redistest.Verdict) (sweeps []running, c *redis.Client, lone *atomic.Int64) {
	r, c, proxy := startBehindProxy(t)
	redistest.FillWith(t, c, sharers*keysEach, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("p", i%sharers, ":", i), "v", 0) })
	t.Cleanup(repeat(func(i int) {
		c.Set(ctx, fmt.Sprint("other:", i%5000), "v", 0)
		time.Sleep(2 * time.Millisecond)
	}))
	var shared, stuck atomic.Int64
	lone = new(atomic.Int64)
	release := make(chan struct{})
	proxy.Intercept(func(args []string) redistest.Verdict {
		switch match := args[len(args)-1]; {
		case args[0] != "SCAN":
		case match == "x*":
			stuck.Add(1)
			<-release
		case match == "p*" && shared.Add(1) == 5:
			return midway(sweeps)
		case strings.HasPrefix(match, "p") && match != "p*":
			lone.Add(1)
		}
		return redistest.Pass
	})
	var first []running
	redistest.Eventually(t, "some sweeps share a pass", func() bool {
		for range 3 {
			first = append(first, r.launch(fmt.Sprint("CLEAN.DRY PREFIX x", len(first)%3, ": DEL")))
		}
		time.Sleep(20 * time.Millisecond)
		return stuck.Load() > 0
	})
	for i := range sharers {
		sweeps = append(sweeps, r.launch(fmt.Sprint("CLEAN.RUN PREFIX p", i, ": DEL ", options[i])))
	}
	for _, s := range first {
		s.cancel()
		<-s.ended
	}
	time.Sleep(300 * time.Millisecond) // nothing shows that a sweep waits for company
	close(release)
	return sweeps, c, lone
}

func TestSweepsShareAPassAndKeepTheirOwnResults(t *testing.T) {
	options := map[int]string{0: "DRY", 1: "LIMIT 10", 2: "TYPE hash", 3: "EXCEPT *1"}
	sweeps, c, lone := shareAPass(t, options, func([]running) redistest.Verdict { return redistest.Pass })
	for i, changed := range []int64{keysEach, 10, 0, keysEach * 4 / 5} {
		sweeps[i].done(t, changed)
	}
	for _, s := range sweeps[4:] {
		s.done(t, keysEach)
		equal(t, "scanned", s.Status().Scanned >= keysEach && s.Status().Scanned < 2*keysEach, true)
	}
	equal(t, "keys left", len(c.Keys(ctx, "p*").Val()), 3*keysEach-10+keysEach/5)
	equal(t, "lone scans", lone.Load(), 0)
}

func TestASweepThatIsHeldSlowOrCancelledLeavesTheSharedPass(t *testing.T) {
	sweeps, c, lone := shareAPass(t, map[int]string{2: "RATE 1"}, func(sweeps []running) redistest.Verdict {
		sweeps[0].Hold("paused")
		sweeps[1].cancel()
		return redistest.Pass
	})
	for _, s := range sweeps[3:] {
		s.done(t, keysEach)
	}
	equal(t, "the cancelled one", <-sweeps[1].ended, context.Canceled)
	equal(t, "the held one has not gone on", sweeps[0].Status().Scanned < keysEach, true)
	sweeps[0].Release("paused")
	sweeps[0].done(t, keysEach)
	sweeps[2].Retune(1e9, 0)
	sweeps[2].done(t, keysEach)
	equal(t, "it went on alone", lone.Load() > 0, true)
	equal(t, "keys left", len(c.Keys(ctx, "p[^1]:*").Val()), 0)
}

func TestAFaultInASharedPassLosesNoKey(t *testing.T) {
	sweeps, c, _ := shareAPass(t, nil, func([]running) redistest.Verdict { return redistest.Reply("-LOADING wait\r\n") })
	for _, s := range sweeps {
		s.done(t, keysEach)
	}
	equal(t, "keys left", len(c.Keys(ctx, "p*").Val()), 0)
}
