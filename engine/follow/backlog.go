package follow

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/redsweep/redsweep/engine/names"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	// backlogBytes bounds the names that wait or are being dealt with. Past it they are dropped, and that is a gap.
	backlogBytes = 20 << 20
	// The names that are heard within batchTime of each other come due together.
	batchTime = 50 * time.Millisecond
)

// Backlog holds the names of written keys, each once, until they have been dealt with.
type Backlog struct {
	watch    watch[*Backlog]
	selector *rules.Selector

	mu      sync.Mutex
	names   *names.Set // marked, unless they have been taken and not written since
	bytes   int
	waiting []Batch // the oldest first
	gap     bool
}

// Batch is names that have been written since some time.
type Batch struct {
	Names []string
	Since time.Time
}

// NewBacklog does no I/O. It starts with a gap.
func NewBacklog(up *upstream.Upstream, selector *rules.Selector, log *slog.Logger) *Backlog {
	b := &Backlog{selector: selector, names: names.NewSet(), gap: true}
	b.watch = watch[*Backlog]{upstream: up, prefixes: selector.Prefixes(), log: log, newListener: b.noteGap}
	return b
}

// Close gives its memory back. Run must have returned, and only Pending may be called afterwards.
func (b *Backlog) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.names.Close()
	b.names = nil
}

// Run hears writes until ctx ends.
func (b *Backlog) Run(ctx context.Context) { b.watch.run(ctx) }

// Standing may be called at any time.
func (b *Backlog) Standing() Standing {
	s, _ := b.watch.standing()
	return s
}

// noteGap is told that a feed has begun, and so that some writes before it went unheard.
func (b *Backlog) noteGap() *Backlog {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gap = true
	return b
}

// TakeGap reports whether any write may have been missed since the last call.
func (b *Backlog) TakeGap() (gap bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	gap, b.gap = b.gap, false
	return gap
}

func (b *Backlog) use(ctx context.Context, _ *feed) error {
	<-ctx.Done()
	return nil
}

// cost is about the memory of a name, which is both in the set and in a batch.
func cost(name string) int { return 3*len(name) + 32 }

func (b *Backlog) heard(written []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range written {
		switch {
		case strings.HasPrefix(name, rules.OwnPrefix) || b.selector.Selecting(name, 0) < 0:
		case b.bytes+cost(name) > backlogBytes:
			b.gap = true
		case b.names.Add(name, true):
			b.bytes += cost(name)
			b.enqueue(name)
		}
	}
}

func (b *Backlog) enqueue(name string) {
	if len(b.waiting) == 0 || time.Since(b.waiting[len(b.waiting)-1].Since) > batchTime {
		b.waiting = append(b.waiting, Batch{Since: time.Now()})
	}
	newest := &b.waiting[len(b.waiting)-1]
	newest.Names = append(newest.Names, name)
}

// Take returns the names that have waited so long. They are not given again before Finish.
func (b *Backlog) Take(age time.Duration) (due Batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.waiting) > 0 && time.Since(b.waiting[0].Since) >= age+batchTime {
		if due.Names == nil {
			due.Since = b.waiting[0].Since
		}
		due.Names = append(due.Names, b.waiting[0].Names...)
		b.waiting[0], b.waiting = Batch{}, b.waiting[1:]
	}
	for _, name := range due.Names {
		b.names.Unmark(name)
	}
	return due
}

// Finish lets go of a batch. The names that have been written since it was taken wait again.
func (b *Backlog) Finish(done Batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range done.Names {
		if b.names.RemoveUnmarked(name) {
			b.bytes -= cost(name)
		} else {
			b.enqueue(name)
		}
	}
}

// Pending reports whether the name will be given again, for a write that has not been taken.
func (b *Backlog) Pending(name string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.names != nil && b.names.IsMarked(name)
}

// Oldest is when the name that has waited longest was heard, or zero if none waits.
func (b *Backlog) Oldest() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		return time.Time{}
	}
	return b.waiting[0].Since
}
