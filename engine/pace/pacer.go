package pace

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
	maxTurns    = 32
)

// pacer watches one node for all sweeps: whether others are using it, and whether its replicas keep up.
type pacer struct {
	clock     *clock
	sentBytes atomic.Int64 // by us, since the last sample
	// turns has a token for each step under way. That bounds our connections, however many sweeps there are.
	turns chan struct{}
	// steps is held by every step. A sample locks them out, so that the count of our own commands is exact.
	steps sync.RWMutex
	// delay is what an empty round trip takes now: the network, and the queue of other clients' commands.
	// Charged to our steps, it would shrink them to one key on a crowded server.
	delay atomic.Int64
	// filling is held by a step that fills the server's memory, where that has a limit.
	filling sync.Mutex

	mu       sync.Mutex
	state    nodeState
	sampled  time.Time
	interval time.Duration
	others   int64     // commands, at that sample
	cleared  time.Time // when a proper look last found the server idle
	replicas replicaWatch
	pings    [5]time.Duration // the newest first
}

// nodeState is what the last sample showed.
type nodeState struct {
	busy     bool
	alone    bool // no other client has sent more than a stray command
	replicas replicaState
	info     upstream.Info
	ping     time.Duration // the latest, or 0
}

func newPacer() *pacer {
	return &pacer{clock: newClock(), turns: make(chan struct{}, maxTurns), state: nodeState{busy: true}}
}

// resume takes a first reading, unless another sweep has just taken one. Until the second, it assumes the worst.
func (p *pacer) resume(info upstream.Info) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.sampled) > sampleEvery+p.interval {
		p.state, p.replicas, p.cleared = nodeState{busy: true}, replicaWatch{}, time.Time{}
		p.sampled, p.interval, p.others = now, firstSample, info.Commands-info.Ours
		p.delay.Store(0)
		clear(p.pings[:])
	}
	p.state.info, p.state.replicas = info, p.replicas.observe(info, now)
}

// look returns the node's state, and takes a new sample if one is due.
func (p *pacer) look(ctx context.Context, node *upstream.Node, rtt time.Duration) (nodeState, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := time.Since(p.sampled) > p.interval || len(p.state.info.Replicas) > 0 && p.sentBytes.Load() > sampleBytes
	if p.state.info.Commands < 0 || !due {
		return p.state, nil
	}
	err := p.measure(ctx, node, rtt)
	if err != nil {
		p.sampled = time.Now() // so that the others fail on their own, and not one after another here
	}
	return p.state, err
}

func (p *pacer) measure(ctx context.Context, node *upstream.Node, rtt time.Duration) error {
	p.steps.Lock()
	defer p.steps.Unlock()
	conn, err := node.Lease(ctx, 0)
	if err != nil {
		return err
	}
	defer conn.Release()
	info, err := upstream.ReadInfo(conn)
	if err != nil {
		return err
	}
	p.sample(info, time.Now(), rtt)
	p.ping(conn)
	return nil
}

// ping takes the median, so that one stall is not mistaken for the rule. A refusal is as good as an answer.
func (p *pacer) ping(conn *upstream.Conn) {
	conn.Do("ping")
	copy(p.pings[1:], p.pings[:])
	p.pings[0], p.state.ping = conn.Took(), conn.Took()
	sorted := p.pings
	slices.Sort(sorted[:])
	p.delay.Store(int64(sorted[len(sorted)/2]))
}

func (p *pacer) sample(info upstream.Info, now time.Time, rtt time.Duration) {
	// Our looks at the server go on during a sample, so a few commands mean nothing.
	const unexplained = 8
	others := float64(info.Commands-info.Ours-p.others-unexplained) / now.Sub(p.sampled).Seconds()
	p.interval = max(sampleEvery, 50*rtt)
	p.state.alone = info.Commands >= 0 && others <= 0
	switch {
	case info.Commands < 0 || others > busyRate:
		if !p.state.busy || p.cleared.IsZero() {
			p.interval = 2 * firstSample // it may have been a burst, or our own new connections
		}
		p.state.busy, p.cleared = true, now.Add(-suspectEvery)
	case p.state.busy:
		p.state.busy, p.cleared = false, now
	case others > suspectRate && now.Sub(p.cleared) > suspectEvery:
		p.state.busy, p.interval = true, 2*firstSample
	}
	p.sampled, p.others = now, info.Commands-info.Ours
	p.sentBytes.Store(0)
	p.state.info, p.state.replicas = info, p.replicas.observe(info, now)
}
