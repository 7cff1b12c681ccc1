package sweep

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	firstSample = 10 * time.Millisecond
	sampleEvery = 200 * time.Millisecond
	// A server is busy when others send it this many commands a second.
	busyRate = 1000
	// At full speed we slow other clients down ourselves, so a far lower rate is cause for a proper look.
	suspectRate  = 100
	suspectEvery = 2 * time.Second
	// A sample is also due when we have written this much, so that a replica cannot fall far behind between two.
	sampleBytes = 2 << 20
)

// pacer watches one node for all sweeps: whether others are using it, and whether its replicas keep up.
type pacer struct {
	clock           *clock
	sent, sentBytes atomic.Int64 // our commands since the last sample
	restoring       sync.Mutex   // see worker.lookForRoom
	// quiet is held by every step. A sample locks them out, so that sent is exact.
	quiet sync.RWMutex
	// delay is what an empty round trip takes now: the network, and the queue of other clients' commands.
	// Charged to our steps, it would shrink them to one key on a crowded server.
	delay atomic.Int64

	mu sync.Mutex
	nodeState
	sampled  time.Time
	interval time.Duration
	commands int64
	cleared  time.Time // when a proper look last found the server idle
	watch    replicaWatch
	pings    [5]time.Duration // the newest first
}

// nodeState is what the last sample showed.
type nodeState struct {
	busy     bool
	replicas replicaState
	info     upstream.Info
}

func newPacer() *pacer { return &pacer{clock: newClock(), nodeState: nodeState{busy: true}} }

// resume takes a first reading, unless another sweep has just taken one. Until the second, it assumes the worst.
func (p *pacer) resume(info upstream.Info) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.sampled) > sampleEvery+p.interval {
		p.busy, p.watch, p.cleared = true, replicaWatch{}, time.Time{}
		p.sampled, p.interval, p.commands = time.Now(), firstSample, info.Commands
		p.sent.Store(0)
		p.delay.Store(0)
		clear(p.pings[:])
	}
	p.info, p.replicas = info, p.watch.observe(info, time.Now())
}

// look returns the node's state, and takes a new sample if one is due.
func (p *pacer) look(w *wire, rtt time.Duration) (nodeState, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := time.Since(p.sampled) > p.interval || len(p.info.Replicas) > 0 && p.sentBytes.Load() > sampleBytes
	if p.commands >= 0 && due {
		p.quiet.Lock()
		defer p.quiet.Unlock()
		info, err := upstream.ReadInfo(w.Conn)
		if err != nil {
			p.sampled = time.Now() // so that the others fail on their own, and not one after another here
			return nodeState{}, err
		}
		p.sample(info, time.Now(), rtt)
		p.ping(w)
	}
	return p.nodeState, nil
}

// ping takes the median, so that one stall is not mistaken for the rule. A refusal is as good as an answer.
func (p *pacer) ping(w *wire) {
	start := time.Now()
	w.Do("ping")
	p.sent.Add(1)
	copy(p.pings[1:], p.pings[:])
	p.pings[0] = time.Since(start)
	sorted := p.pings
	slices.Sort(sorted[:])
	p.delay.Store(int64(sorted[len(sorted)/2]))
}

func (p *pacer) sample(info upstream.Info, now time.Time, rtt time.Duration) {
	// Our own probes and handshakes are not in sent. A few commands therefore mean nothing.
	const unexplained = 8
	others := float64(info.Commands-p.commands-p.sent.Swap(0)-unexplained) / now.Sub(p.sampled).Seconds()
	p.interval = max(sampleEvery, 50*rtt)
	switch {
	case info.Commands < 0 || others > busyRate:
		if !p.busy || p.cleared.IsZero() {
			p.interval = 2 * firstSample // it may have been a burst, or our own new connections
		}
		p.busy, p.cleared = true, now.Add(-suspectEvery)
	case p.busy:
		p.busy, p.cleared = false, now
	case others > suspectRate && now.Sub(p.cleared) > suspectEvery:
		p.busy, p.interval = true, 2*firstSample
	}
	p.sampled, p.commands = now, info.Commands
	p.sentBytes.Store(0)
	p.info, p.replicas = info, p.watch.observe(info, now)
}

// clock spaces steps out, one at a time, so that they add up to a share of the server's time.
type clock struct {
	line chan struct{}
	next time.Time
}

// credit is the rest that may be saved up. It absorbs timers that fire late, and lets a tiny sweep through at once.
const credit = 3 * time.Millisecond

func newClock() *clock { return &clock{line: make(chan struct{}, 1)} }

func (c *clock) take(ctx context.Context, g *gate) error {
	select {
	case c.line <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if rest := time.Until(c.next); rest > 0 {
		if err := g.wait(ctx, WaitLoad, rest); err != nil {
			<-c.line
			return err
		}
	}
	return nil
}

// give ends a step that began at start and has earned a rest until period after that.
func (c *clock) give(start time.Time, period time.Duration) {
	if earliest := start.Add(-credit); c.next.Before(earliest) {
		c.next = earliest
	}
	// A step that waited on a stalled server did not use that time.
	c.next = c.next.Add(min(period, time.Second))
	<-c.line
}

// sizer finds how many keys fit in a step's time.
type sizer struct{ now, least, most float64 }

func (z *sizer) get(limit int) int {
	if limit > 0 {
		return min(limit, int(z.now))
	}
	return int(z.now)
}

// learn moves gently, because one step's time is noisy, but backs off fast from a long one.
func (z *sizer) learn(n int, took, budget time.Duration) {
	fits := float64(n) * float64(budget) / float64(max(took, 1))
	switch {
	case took > 3*budget:
		z.now = min(z.now, max(fits, z.now/3))
	case took > budget:
		z.now = min(z.now, (3*z.now+fits)/4)
	case fits > z.now && float64(2*n) >= z.now-1:
		z.now = min((z.now+fits)/2, 3*z.now)
	}
	z.now = max(min(z.now, z.most), z.least)
}
