package upstream

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	// maxWeight bounds a round trip, and so a transaction, to about a millisecond of the server's time.
	maxWeight = 1024
	// maxQueued bounds the bytes that wait or are under way, over all nodes, counting what each request and word takes beside its text.
	maxQueued, requestBytes, wordBytes = 16 << 20, 512, 16
)

var (
	// ErrUnknown marks a write that may or may not have run. It is never sent again.
	ErrUnknown = errors.New("the outcome is unknown")
	// ErrUnconfirmed marks a write that the primary holds, but too few replicas.
	ErrUnconfirmed = errors.New("written, not confirmed")

	errClosed = errors.New("not sent: redsweep is shutting down")
	errFull   = errors.New("not sent: too many requests are waiting for the upstream")
)

// Request is a few commands that run as one atomic step. They name one key only,
// because a migrating slot refuses a transaction on several unless all of them exist.
type Request struct {
	DB     int
	Key    string
	Write  bool
	Copies int // how many servers, the primary included, must confirm the write
	Weight int // elements that it reads or writes, beyond one for each command
	// Then, if set, sees the replies of a success and may return a request to follow it. It must not block.
	Then func(replies []Value) *Request

	words    []string
	lengths  []int // of each command, in words
	slot     int
	bytes    int
	deadline time.Time
	route    route

	done    sync.WaitGroup
	replies []Value
	err     error
	next    *Request
}

// Add appends a command.
func (r *Request) Add(words ...string) *Request {
	if r.words == nil {
		r.words, r.lengths = make([]string, 0, 16), make([]int, 0, 4) // most requests fit
	}
	r.words = append(r.words, words...)
	r.lengths = append(r.lengths, len(words))
	for _, word := range words {
		r.bytes += len(word) + wordBytes
	}
	return r
}

// Wait returns a reply for each command, or the first error. With ErrUnconfirmed it returns both.
func (r *Request) Wait() ([]Value, error) {
	r.done.Wait()
	if r.next != nil {
		if _, err := r.next.Wait(); err != nil {
			return nil, fmt.Errorf("written, but the step after it failed: %w", err)
		}
	}
	return r.replies, r.err
}

// Batcher lets small requests from many callers share round trips. Requests on one key
// take effect in the order of Send, and on a single server all those of one database do.
type Batcher struct {
	up      *Upstream
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	asking  singleflight.Group
	asked   atomic.Pointer[time.Time] // when the topology was last asked for
	heard   atomic.Pointer[time.Time] // when a Sentinel last told of a failover
	waiting atomic.Int32              // connections that are in WAIT

	mu        sync.Mutex
	listeners map[string]context.CancelFunc // by Sentinel
	bytes     int                           // in all lanes
	room      sync.Cond
	lanes     map[*Node]*lane
	// A slot stays with its lane while it has requests there, so that none overtakes another when the slot moves.
	slots [Slots]struct {
		lane     *lane
		requests int
	}
}

// lane is a queue, and the goroutine that sees each batch to its end before it takes the next.
type lane struct {
	queue []*Request
	bytes int
	wake  sync.Cond
}

// NewBatcher connects only when it is sent something.
func NewBatcher(up *Upstream) *Batcher {
	b := &Batcher{up: up, lanes: map[*Node]*lane{}, listeners: map[string]context.CancelFunc{}}
	b.room.L = &b.mu
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.asked.Store(new(time.Time))
	return b
}

// Close fails the requests under way.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.cancel()
	b.room.Broadcast()
	for _, l := range b.lanes {
		l.wake.Signal()
	}
	b.mu.Unlock()
	b.running.Wait()
}

// Database returns the database that a client means. One that never sent SELECT
// may mean 0 or the URL's, so where those differ it has to say.
func (b *Batcher) Database(db int, selected bool) (int, error) {
	if !selected && b.up.DB() != 0 {
		return 0, fmt.Errorf("the upstream URL names database %d, but this connection has chosen none; send SELECT %[1]d first (redis-cli -n %[1]d), or SELECT 0", b.up.DB())
	}
	return db, nil
}

// Shard returns the cluster's node for a key, as last seen. It is nil for a single server.
func (b *Batcher) Shard(key string) *Node {
	if t := b.up.topology.Load(); t != nil && t.Cluster {
		return t.Owner(key)
	}
	return nil
}

// Primary returns the node that serves a key, as last seen, or nil.
func (b *Batcher) Primary(key string) *Node {
	if t := b.up.topology.Load(); t != nil {
		return t.Owner(key)
	}
	return nil
}

// Do sends one request and waits for it.
func (b *Batcher) Do(r *Request) ([]Value, error) {
	b.Send(r)
	return r.Wait()
}

// Send queues requests. It blocks only while the queues are full, and each
// request ends within about twice the upstream's timeout.
func (b *Batcher) Send(requests ...*Request) {
	deadline := time.Now().Add(b.up.options.ReadTimeout)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range requests {
		r.slot = Slot(r.Key)
		if b.awaitRoom(r, deadline) {
			b.enqueue(r, deadline)
		} else {
			r.err = errFull
		}
	}
}

// follow queues a request whatever the room, because a lane cannot wait for itself.
func (b *Batcher) follow(r *Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.slot = Slot(r.Key)
	b.enqueue(r, time.Now().Add(b.up.options.ReadTimeout))
}

// awaitRoom lets a lane hold seven times what is free, so a frozen node leaves room for the others.
func (b *Batcher) awaitRoom(r *Request, deadline time.Time) bool {
	for b.ctx.Err() == nil && b.laneOf(r).bytes >= 7*(maxQueued-b.bytes) {
		if !time.Now().Before(deadline) {
			return false
		}
		alarm := time.AfterFunc(time.Until(deadline), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.room.Broadcast()
		})
		b.room.Wait()
		alarm.Stop()
	}
	return true
}

func (b *Batcher) enqueue(r *Request, deadline time.Time) {
	if b.ctx.Err() != nil {
		r.err = errClosed
		return
	}
	r.deadline = deadline
	r.bytes += requestBytes
	r.done.Add(1)
	l := b.laneOf(r)
	b.slots[r.slot].requests++
	b.bytes += r.bytes
	l.bytes += r.bytes
	l.queue = append(l.queue, r)
	l.wake.Signal()
}

func (b *Batcher) laneOf(r *Request) *lane {
	slot := &b.slots[r.slot]
	if slot.requests == 0 {
		slot.lane = b.lane(b.Shard(r.Key))
	}
	return slot.lane
}

func (b *Batcher) lane(shard *Node) *lane {
	l := b.lanes[shard]
	if l == nil {
		l = &lane{wake: sync.Cond{L: &b.mu}}
		b.lanes[shard] = l
		b.running.Go(func() {
			for batch := b.take(l, nil); len(batch) > 0; batch = b.take(l, batch) {
				b.deliver(batch)
			}
		})
	}
	return l
}

// take releases the last batch and waits for the next, which is empty after Close.
func (b *Batcher) take(l *lane, last []*Request) []*Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range last {
		b.slots[r.slot].requests--
		b.bytes -= r.bytes
		l.bytes -= r.bytes
	}
	b.room.Broadcast()
	clear(last)
	for len(l.queue) == 0 && b.ctx.Err() == nil {
		l.wake.Wait()
	}
	// Callers that are ready to run join this round trip, which costs far more than a request does.
	b.mu.Unlock()
	runtime.Gosched()
	b.mu.Lock()
	n := 0
	for weight := 0; n < len(l.queue) && weight < maxWeight; n++ {
		r := l.queue[n]
		weight += len(r.lengths) + r.Weight + r.bytes>>10
	}
	last = append(last[:0], l.queue[:n]...)
	clear(l.queue[:n])
	l.queue = l.queue[n:]
	return last
}

// finish ends a request whose replies, if any, are in place.
func (b *Batcher) finish(r *Request, err error) {
	r.err = err
	if err == nil && r.Then != nil {
		r.next = r.Then(r.replies)
	}
	if r.next != nil {
		b.follow(r.next)
	}
	r.done.Done()
}

// Milliseconds writes a duration as PEXPIRE takes it, rounded up.
func Milliseconds(d time.Duration) string {
	return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)
}
