// Package budget shares a number of bytes among those who are about to hold them.
// Nobody waits while holding a part, so holders cannot wait for each other.
package budget

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrBusy ends a wait for room that took too long.
var ErrBusy = errors.New("other clients hold the memory that this needs; try again")

// Pool is a budget. Large shares take turns, and leave its last eighth to
// modest ones, of up to a sixteenth, which pass the queue.
type Pool struct {
	size     int
	patience time.Duration

	mu    sync.Mutex
	used  int
	queue []*waiter
}

type waiter struct {
	bytes   int
	granted chan struct{}
}

// New returns a pool of size bytes, for which nobody waits longer than patience.
func New(size int, patience time.Duration) *Pool { return &Pool{size: size, patience: patience} }

// Usage returns the bytes that are held, and how many shares wait.
func (p *Pool) Usage() (used, waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used, len(p.queue)
}

func (p *Pool) largest() int { return p.size - p.size/8 }

// fits reports whether a share may grow from held to want.
func (p *Pool) fits(held, want int, othersWait bool) bool {
	after := p.used - held + want
	if want <= p.size/16 {
		return after <= p.size
	}
	return after <= p.largest() && (held > 0 || !othersWait)
}

// grant serves the waiters that fit, in order.
func (p *Pool) grant() {
	rest := p.queue[:0]
	for _, w := range p.queue {
		if p.fits(0, w.bytes, len(rest) > 0) {
			p.used += w.bytes
			close(w.granted)
		} else {
			rest = append(rest, w)
		}
	}
	p.queue = rest
}

// Share is one holder's part, for one goroutine at a time. A nil Share has no limit.
type Share struct {
	pool *Pool
	own  int
	held int
}

// Share returns an empty share. Its first own bytes do not come from the pool, so it can always have those.
func (p *Pool) Share(own int) *Share { return &Share{pool: p, own: own} }

// Borrowed reports whether the share holds anything of the pool's.
func (s *Share) Borrowed() bool { return s.held > 0 }

// needs is the pool's part of n bytes. What could never fit takes all that it can, and so goes alone.
func (s *Share) needs(n int) int { return min(max(n-s.own, 0), s.pool.largest()) }

// Try makes the share n bytes if that takes no waiting, and otherwise leaves it. Shrinking never fails.
func (s *Share) Try(n int) bool {
	if s == nil || s.needs(n) == s.held {
		return true
	}
	p, want := s.pool, s.needs(n)
	p.mu.Lock()
	defer p.mu.Unlock()
	grows := want > s.held
	if grows && !p.fits(s.held, want, len(p.queue) > 0) {
		return false
	}
	p.used += want - s.held
	s.held = want
	if !grows {
		p.grant()
	}
	return true
}

// Release empties the share.
func (s *Share) Release() { s.Try(0) }

// Wait makes the share n bytes, or returns ErrBusy. It empties the share
// before it waits, so the caller must have dropped what the share stood for.
func (s *Share) Wait(ctx context.Context, n int) error {
	if s.Try(n) {
		return nil
	}
	s.Release()
	p, w := s.pool, &waiter{s.needs(n), make(chan struct{})}
	p.mu.Lock()
	p.queue = append(p.queue, w)
	p.grant()
	p.mu.Unlock()

	select {
	case <-w.granted:
	case <-ctx.Done():
	case <-time.After(p.patience):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.Index(p.queue, w); at >= 0 {
		p.queue = slices.Delete(p.queue, at, at+1)
		p.grant()
		return ErrBusy
	}
	s.held = w.bytes
	return nil
}
