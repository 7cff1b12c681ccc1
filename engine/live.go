package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/engine/follow"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// LiveUser is the user of the jobs that apply live rules.
const LiveUser = "(live)"

// A sidecar asks for the lease every liveLeaseEvery, so another takes over within the sum of the two.
const liveLeaseTTL, liveLeaseEvery = 8 * time.Second, 2 * time.Second

// LiveState is what a live rule is doing in this process.
type LiveState string

// The states.
const (
	Following  LiveState = "following"
	CatchingUp LiveState = "catching up" // it may have missed writes, and owes a full sweep
	Polling    LiveState = "polling"     // it cannot hear writes
	Standby    LiveState = "standby"     // another sidecar has the lease, or this one does not serve
)

// LiveStates lists them.
var LiveStates = []LiveState{Following, CatchingUp, Polling, Standby}

// LiveStatus is a live rule at one moment.
type LiveStatus struct {
	State LiveState
	Why   error // it is polling or catching up. It may be nil
	// Lag is the age of the oldest write that may not have been dealt with.
	Lag    time.Duration
	Counts sweep.Counts
}

// liveGroups parts the live rules by their period, and by whether they are dry. Each group applies its own in file order.
func (set *ruleset) liveGroups() (groups []Ruleset) {
	for _, n := range set.Named {
		if n.Live == 0 {
			continue
		}
		at := slices.IndexFunc(groups, func(g Ruleset) bool { return g.Named[0].Live == n.Live && g.Named[0].DryRun == n.DryRun })
		if at < 0 {
			at, groups = len(groups), append(groups, Ruleset{Location: set.Location})
		}
		groups[at].Named = append(groups[at].Named, n)
	}
	return groups
}

// liveGroup applies some live rules for as long as this sidecar has their lease.
// They share one, because two sidecars could not keep them in order.
type liveGroup struct {
	engine  *Engine
	set     Ruleset
	stop    func()
	backlog atomic.Pointer[follow.Backlog] // nil on standby

	mu          sync.Mutex
	state       LiveState
	why         error
	behindSince time.Time
	counts      map[string]sweep.Counts // by rule
}

func newLiveGroup(e *Engine, set Ruleset) *liveGroup {
	return &liveGroup{engine: e, set: set, state: Standby, counts: map[string]sweep.Counts{}}
}

func (g *liveGroup) run(ctx context.Context) {
	c := newClaims(g.engine.config.Upstream, liveLeaseEvery)
	defer c.release()
	var stopFollowing func()
	for alive := true; alive; alive = upstream.Await(ctx, nil, liveLeaseEvery) {
		// Where no lease can be written, every sidecar follows. That is safe, because the rules are repeatable.
		ours := g.set.Named[0].DryRun || !errors.Is(c.keep(ctx, g.leaseName(), liveLeaseTTL), errTaken)
		switch {
		case ours && stopFollowing == nil:
			stopFollowing = g.engine.background(g.follow)
		case !ours && stopFollowing != nil:
			stopFollowing()
			stopFollowing = nil
		}
	}
	if stopFollowing != nil {
		stopFollowing()
	}
}

// leaseName stands for the rules' text, so that sidecars whose files differ each apply their own.
func (g *liveGroup) leaseName() string {
	text := xxhash.New()
	for _, n := range g.set.Named {
		_, _ = fmt.Fprintf(text, "%q %q %s %s\n", n.Name, n.Command(), n.Live, g.set.Location)
	}
	return fmt.Sprintf("live:%x", text.Sum64())
}

func (g *liveGroup) follow(ctx context.Context) {
	e := g.engine
	log := e.config.Log.With("for", "live rules", "first", g.set.Named[0].Name)
	o, err := e.orderAll(g.set, LiveUser)
	if err != nil {
		log.Error("cannot follow", "error", err)
		g.report(Standby, err, time.Time{})
		return
	}
	backlog := follow.NewBacklog(e.config.Upstream, o.plan.Selector(), log)
	defer backlog.Close()
	g.backlog.Store(backlog)
	defer g.backlog.Store(nil)
	defer g.report(Standby, nil, time.Time{})
	defer e.background(backlog.Run)()
	log.Info("following")
	newDispatcher(g, backlog, o.plan).run(ctx)
}

func (g *liveGroup) pending(name string) bool {
	backlog := g.backlog.Load()
	return backlog != nil && backlog.Pending(name)
}

func (g *liveGroup) report(state LiveState, why error, behindSince time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state, g.why, g.behindSince = state, why, behindSince
}

func (g *liveGroup) count(ended *Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range ended.Rules {
		counts := g.counts[r.Name]
		counts.Add(&r.Counts)
		g.counts[r.Name] = counts
	}
}

// liveStatus is that of a rule which is live.
func (f *following) liveStatus(n rules.Named) LiveStatus {
	for _, g := range f.groups {
		if slices.ContainsFunc(g.set.Named, func(other rules.Named) bool { return other.Name == n.Name }) {
			return g.status(n.Name)
		}
	}
	return LiveStatus{State: Standby}
}

func (g *liveGroup) status(rule string) LiveStatus {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := LiveStatus{State: g.state, Why: g.why, Counts: g.counts[rule]}
	if !g.behindSince.IsZero() {
		s.Lag = time.Since(g.behindSince)
	}
	return s
}
