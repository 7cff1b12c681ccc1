package pace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/text"
)

// Over all sweeps, at most maxHeavy steps of over heavyBytes run at once.
const heavyBytes, maxHeavy = 256 << 10, 8

// fewShards may each take steps of full size. More share that room.
const fewShards = 8

// Nodes holds what all sweeps of an upstream share.
type Nodes struct {
	// Shards counts one for each primary of each sweep under way. Sweeps add their own.
	Shards atomic.Int64
	heavy  chan struct{}

	mu     sync.Mutex
	pacers map[*upstream.Node]*pacer
}

// NewNodes does no I/O.
func NewNodes() *Nodes {
	return &Nodes{heavy: make(chan struct{}, maxHeavy), pacers: map[*upstream.Node]*pacer{}}
}

func (n *Nodes) pacer(node *upstream.Node) *pacer {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pacers[node] == nil {
		n.pacers[node] = newPacer()
	}
	return n.pacers[node]
}

// AwaitSteps returns when every step that is under way has ended.
func (n *Nodes) AwaitSteps() {
	n.mu.Lock()
	pacers := slices.Collect(maps.Values(n.pacers))
	n.mu.Unlock()
	for _, p := range pacers {
		p.steps.Lock()
		p.steps.Unlock() //nolint:staticcheck // taking the lock is the wait
	}
}

// Manners are how one sweep treats the nodes that it works on.
type Manners struct {
	Gate *Gate
	// ReplicaPatience is how long it waits for a replica that is far behind. A sweep that writes nothing has none, and does not wait.
	ReplicaPatience time.Duration
	Warn            func(sentence string)
}

// Lane is one sweep's way to one node.
type Lane struct {
	Node *upstream.Node

	manners Manners
	nodes   *Nodes
	pacer   *pacer
	clock   *clock // for an explicit LOAD
	runID   string // of the process that the sweep has examined
	noTouch bool
	forAll  bool         // it is a common lane
	pages   sync.Mutex   // see Wire.Send
	rtt     atomic.Int64 // the quickest round trip so far
	waiting atomic.Pointer[string]
}

// Lane returns a new one.
func (n *Nodes) Lane(node *upstream.Node, manners Manners) *Lane {
	return &Lane{Node: node, manners: manners, nodes: n, pacer: n.pacer(node), clock: newClock()}
}

// Resume tells the lane what a first look at the server has shown. No step may be under way.
func (l *Lane) Resume(info upstream.Info) {
	l.pacer.resume(info)
	l.runID, l.noTouch = info.RunID, info.NoTouch
}

// Common returns a lane to the same process, for work that several sweeps share. Nothing that one of them is told holds it.
func (l *Lane) Common() *Lane {
	common := l.nodes.Lane(l.Node, Manners{Gate: NewGate(l.manners.Gate.waited)})
	common.runID, common.forAll = l.runID, true
	return common
}

// SetLoad is for a common lane, which has its gate to itself.
func (l *Lane) SetLoad(percent int) { l.manners.Gate.SetLoad(percent) }

// OwnPace reports whether the sweep is held, or has a LOAD.
func (l *Lane) OwnPace() bool { return l.manners.Gate.load.Load() != 0 || l.manners.Gate.held() != nil }

// Shards is how many are under way, over all sweeps and primaries.
func (l *Lane) Shards() int { return max(1, int(l.nodes.Shards.Load())) }

// Crowding is by how many times a shard must shrink what it holds in memory, to leave room for the others.
func (l *Lane) Crowding() int {
	if l.forAll {
		return 1
	}
	return (l.Shards() + fewShards - 1) / fewShards
}

// Examine lends a connection for a few questions, which are not paced.
func (l *Lane) Examine(ctx context.Context, ask func(*upstream.Conn) error) error {
	w := l.Wire(0)
	defer w.Disconnect()
	if err := w.begin(ctx); err != nil {
		return err
	}
	defer w.Leave()
	err := ask(w.Conn)
	l.noteRoundTrip(w.Took())
	return err
}

// Nearby reports whether a round trip costs less than the work in it.
func (l *Lane) Nearby() bool { return time.Duration(l.rtt.Load()) < 200*time.Microsecond }

// noteRoundTrip ignores a time of 0, which is that of one that failed.
func (l *Lane) noteRoundTrip(elapsed time.Duration) {
	rtt := time.Duration(l.rtt.Load())
	if elapsed > 0 && (rtt == 0 || elapsed < rtt) {
		l.rtt.Store(int64(elapsed))
	}
}

// observe takes in the time of a round trip, and returns the part of it that our commands took.
func (l *Lane) observe(elapsed time.Duration) time.Duration {
	l.noteRoundTrip(elapsed)
	const leastCost = 20 * time.Microsecond // reading and answering
	return max(0, elapsed-l.delay()) + leastCost
}

func (l *Lane) delay() time.Duration {
	return time.Duration(max(l.rtt.Load(), l.pacer.delay.Load()))
}

// Say sets why the lane is slow, or with "" that it is not.
func (l *Lane) Say(why string) { l.waiting.Store(&why) }

// Waiting is what was last said.
func (l *Lane) Waiting() string {
	why := l.waiting.Load()
	if why == nil {
		return ""
	}
	return *why
}

// awaitNode returns when the gate is open and no replica is far behind.
func (l *Lane) awaitNode(ctx context.Context) (nodeState, error) {
	const pause = sampleEvery / 4
	for waited := time.Duration(0); ; waited += pause {
		if err := l.manners.Gate.pass(ctx); err != nil {
			return nodeState{}, err
		}
		node, err := l.pacer.look(ctx, l.Node, time.Duration(l.rtt.Load()))
		l.noteRoundTrip(node.ping)
		if err != nil || l.manners.ReplicaPatience == 0 {
			return node, err
		}
		for _, addr := range node.replicas.silent {
			l.manners.Warn(fmt.Sprintf("the replica %s of %s confirms nothing, so the sweep did not wait for it", text.Brief(addr), l.Node.Addr))
		}
		switch {
		case node.replicas.behind == "":
			return node, nil
		case waited > l.manners.ReplicaPatience:
			return node, upstream.Finalf("the replica %s of %s has been far behind for %s, and is not catching up",
				text.Brief(node.replicas.behind), l.Node.Addr, waited.Round(time.Second))
		}
		l.Say("waiting for a replica of " + l.Node.Addr + " that is far behind")
		_ = l.manners.Gate.Wait(ctx, Replica, pause) // the gate sees ctx end
	}
}

// busyShare is the percentage of a busy server's time that sweeps take. With the caches that they
// spoil, it costs the application about a quarter, which is what Redis allows its own expiry.
const busyShare = 22

// share returns the percentage of the server's time that the sweep may take, and the clock that holds it to that. At full speed there is none.
func (l *Lane) share(busy bool) (*clock, int64) {
	load := l.manners.Gate.load.Load()
	if load == 0 && busy {
		l.Say("using under a quarter of the time of " + l.Node.Addr + ", because other clients are at work there; LOAD sets the share")
		return l.pacer.clock, busyShare
	}
	l.waiting.Store(nil)
	if load == 0 || load == 100 {
		return nil, 100
	}
	return l.clock, load
}
