package sweep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/text"
)

// The reasons that Config.Waited is given.
const (
	WaitHeld    = "held"
	WaitRate    = "rate"
	WaitLoad    = "load"
	WaitReplica = "replica"
	WaitFault   = "fault"
)

// busyShare is the percentage of a busy server's time that sweeps take. With the caches that they
// spoil, it costs the application about a quarter, which is what Redis allows its own expiry.
const busyShare = 22

// gate is what may make one sweep wait between steps.
type gate struct {
	load   atomic.Int64 // LOAD, or 0
	waited func(reason string, d time.Duration)

	mu      sync.Mutex
	holds   []string
	changed chan struct{} // closed when holds does
	// Several goroutines wait at once, so time is counted only past the end of the last wait.
	counted          time.Time
	yielded, lagging time.Duration
}

func (g *gate) hold(reason string, on bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holds = slices.DeleteFunc(g.holds, func(r string) bool { return r == reason }); on {
		g.holds = append(g.holds, reason)
	}
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// held returns nil if nothing holds the sweep, and otherwise a channel to wait on.
func (g *gate) held() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.holds) == 0 {
		return nil
	}
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return g.changed
}

func (g *gate) wait(ctx context.Context, reason string, d time.Duration) error {
	defer g.account(reason, time.Now())
	return sleep(ctx, d)
}

func (g *gate) account(reason string, start time.Time) {
	g.mu.Lock()
	now := time.Now()
	d := min(now.Sub(start), now.Sub(g.counted))
	g.counted = now
	if reason == WaitLoad && g.load.Load() == 0 {
		g.yielded += d
	} else if reason == WaitReplica {
		g.lagging += d
	}
	g.mu.Unlock()
	if g.waited != nil {
		g.waited(reason, d)
	}
}

// reasons says what holds the sweep now, or once it has ended, what made it slow.
func (g *gate) reasons(ended bool) (why []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !ended {
		return slices.Clone(g.holds)
	}
	if g.yielded > time.Second {
		why = append(why, fmt.Sprintf("waited %s to leave the server's time to other clients; LOAD sets the share", g.yielded.Round(time.Second/10)))
	}
	if g.lagging > time.Second {
		why = append(why, fmt.Sprintf("waited %s for a replica to catch up", g.lagging.Round(time.Second/10)))
	}
	return why
}

// turn is leave to take one step.
type turn struct {
	wire  *wire
	pacer *pacer
	clock *clock // nil at full speed
	share int64
	start time.Time
	info  upstream.Info // at the last sample
}

// enter waits for a turn. It is never called under a WATCH.
func (sh *shard) enter(ctx context.Context, w *wire) (turn, error) {
	var lagged time.Duration
	for {
		if ctx.Err() != nil {
			return turn{}, context.Cause(ctx)
		}
		if held := sh.gate.held(); held != nil {
			start := time.Now()
			select {
			case <-held:
			case <-ctx.Done():
			}
			sh.gate.account(WaitHeld, start)
			continue
		}
		if err := w.open(ctx); err != nil {
			return turn{}, err
		}
		node, err := sh.pacer.look(w, time.Duration(sh.rtt.Load()))
		if err != nil {
			return turn{}, err
		}
		if behind := sh.replicaToAwait(node.replicas); behind != "" {
			if lagged += sampleEvery / 4; lagged > lagPatience*sh.target.Patience {
				return turn{}, sh.fatal(fmt.Errorf("the replica %s of %s has been far behind for %s, and is not catching up", behind, sh.node.Addr, lagged.Round(time.Second)))
			}
			sh.say("waiting for a replica of %s that is far behind")
			_ = sh.gate.wait(ctx, WaitReplica, sampleEvery/4)
			continue
		}
		t := turn{wire: w, pacer: sh.pacer, clock: sh.clock, share: sh.gate.load.Load(), info: node.info}
		if t.share == 0 && node.busy {
			t.clock, t.share = sh.pacer.clock, busyShare
			sh.say("using under a quarter of the time of %s, because other clients are at work there; LOAD sets the share")
		} else {
			sh.waiting.Store(nil)
		}
		if t.share == 0 || t.share == 100 {
			t.clock = nil
		} else if err := t.clock.take(ctx, sh.gate); err != nil {
			return turn{}, err
		} else if sh.gate.held() != nil {
			t.clock.give(time.Time{}, 0)
			continue
		}
		sh.pacer.quiet.RLock()
		w.spent, t.start = 0, time.Now()
		return t, nil
	}
}

// lagPatience is how many times longer than for a fault a sweep waits for a replica that is alive.
const lagPatience = 15

// replicaToAwait names the replicas that are passed over, and returns one that our writes must wait for.
func (sh *shard) replicaToAwait(replicas replicaState) string {
	if sh.plan.Dry {
		return ""
	}
	for _, addr := range replicas.silent {
		sh.ledger.explain(fmt.Sprintf("the replica %s of %s confirms nothing, so the sweep did not wait for it", text.Brief(addr), sh.node.Addr))
	}
	return replicas.behind
}

func (sh *shard) say(format string) {
	why := fmt.Sprintf(format, sh.node.Addr)
	sh.waiting.Store(&why)
}

func (t turn) leave() {
	t.pacer.quiet.RUnlock()
	if t.clock != nil {
		t.clock.give(t.start, t.wire.spent*100/time.Duration(t.share))
	}
}

// teach tells a sizer how long the longest round trip for n keys took, beyond an empty one.
// At full speed that includes queueing behind our other connections. A longer delay has more jitter to allow for.
func (t turn) teach(z *sizer, n int) {
	delay := t.wire.pass.delay()
	budget := 700*time.Microsecond + delay/8
	if t.clock == nil {
		budget = 2*time.Millisecond + delay/4
	}
	z.learn(n, t.wire.longest, budget)
	t.wire.longest = 0
}
