// Package pace decides when a sweep may take its next step, and how large that may be.
// A pacer measures a node, a Gate and a Quota hold what the user has asked for, and a Wire obeys them.
package pace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// Reason is why a sweep waits.
type Reason string

// The reasons.
const (
	Held    Reason = "held"
	Rate    Reason = "rate"
	Load    Reason = "load"
	Replica Reason = "replica"
	Fault   Reason = "fault"
)

// Gate is what may make one sweep wait between steps.
type Gate struct {
	load   atomic.Int64 // LOAD, or 0
	waited func(reason string, d time.Duration)

	mu      sync.Mutex
	holds   []string
	changed chan struct{} // closed when holds does
	// Several goroutines wait at once, so time is counted only past the end of the last wait.
	counted          time.Time
	yielded, lagging time.Duration
}

// NewGate returns an open gate. waited, if not nil, hears of the time spent at it.
func NewGate(waited func(reason string, d time.Duration)) *Gate { return &Gate{waited: waited} }

// SetLoad fixes the percentage of a server's time that the sweep takes. With 0 it depends on the server's other clients.
func (g *Gate) SetLoad(percent int) { g.load.Store(int64(percent)) }

// Hold sets or lifts one reason to let no new step start.
func (g *Gate) Hold(why string, on bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.holds = slices.DeleteFunc(g.holds, func(other string) bool { return other == why })
	if on {
		g.holds = append(g.holds, why)
	}
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// held returns nil if nothing holds the sweep, and otherwise a channel to wait on.
func (g *Gate) held() <-chan struct{} {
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

// pass returns when nothing holds the sweep.
func (g *Gate) pass(ctx context.Context) error {
	for changed := g.held(); changed != nil && ctx.Err() == nil; changed = g.held() {
		start := time.Now()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.Account(Held, start)
	}
	return context.Cause(ctx)
}

// Wait sleeps, unless ctx ends first.
func (g *Gate) Wait(ctx context.Context, reason Reason, d time.Duration) error {
	defer g.Account(reason, time.Now())
	upstream.Await(ctx, nil, d)
	return context.Cause(ctx)
}

// Account counts a wait that began at start.
func (g *Gate) Account(reason Reason, start time.Time) {
	g.mu.Lock()
	now := time.Now()
	d := min(now.Sub(start), now.Sub(g.counted))
	g.counted = now
	if reason == Load && g.load.Load() == 0 {
		g.yielded += d
	} else if reason == Replica {
		g.lagging += d
	}
	g.mu.Unlock()
	if g.waited != nil {
		g.waited(string(reason), d)
	}
}

// Holds says what holds the sweep now.
func (g *Gate) Holds() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.holds)
}

// Delays says what has made the sweep slow.
func (g *Gate) Delays() (why []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.yielded > time.Second {
		why = append(why, fmt.Sprintf("waited %s to leave the server's time to other clients; LOAD sets the share", g.yielded.Round(time.Second/10)))
	}
	if g.lagging > time.Second {
		why = append(why, fmt.Sprintf("waited %s for a replica to catch up", g.lagging.Round(time.Second/10)))
	}
	return why
}
