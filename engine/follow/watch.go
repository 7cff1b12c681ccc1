package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// The pause before a primary is followed again doubles while its feeds are short-lived.
const (
	firstPause = 50 * time.Millisecond
	// unreachedPause is the longest after a try that cost the server nothing.
	unreachedPause = 2 * time.Second
	longestPause   = 30 * time.Second
)

// listener takes the writes of one primary, for as long as one feed lasts.
type listener interface {
	heard(names []string)
	// use returns when ctx ends, or with a doubt of its own.
	use(ctx context.Context, f *feed) error
}

// watch keeps a feed on every primary.
type watch[L listener] struct {
	upstream    *upstream.Upstream
	prefixes    rules.Prefixes
	log         *slog.Logger
	newListener func() L

	mu          sync.Mutex
	posts       map[*upstream.Node]*post[L]
	topologyErr error
}

// post is how one primary is being followed.
type post[L listener] struct {
	stop     context.CancelFunc
	feed     *feed // nil between two
	listener L
	why      error // the last feed ended, or could not be opened
	shut     bool  // it was the latter
}

// run returns when ctx has ended, and every feed with it.
func (w *watch[L]) run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for {
		topology, err := w.upstream.Refresh(ctx)
		w.assign(ctx, &group, topology, err)
		if !upstream.Await(ctx, nil, checkEvery) {
			return
		}
	}
}

func (w *watch[L]) assign(ctx context.Context, group *sync.WaitGroup, topology *upstream.Topology, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.topologyErr = err
	if err != nil {
		return
	}
	posts := map[*upstream.Node]*post[L]{}
	for _, node := range topology.Primaries {
		posts[node] = w.posts[node]
		delete(w.posts, node)
		if posts[node] == nil {
			ctx, stop := context.WithCancel(ctx)
			p := &post[L]{stop: stop}
			posts[node] = p
			group.Go(func() { w.keep(ctx, p, node) })
		}
	}
	for _, former := range w.posts {
		former.stop()
	}
	w.posts = posts
}

// keep follows one primary, and again after each doubt.
func (w *watch[L]) keep(ctx context.Context, p *post[L], node *upstream.Node) {
	pause, said := firstPause, ""
	for {
		start := time.Now()
		opened, err := w.follow(ctx, p, node)
		if ctx.Err() != nil {
			return
		}
		err = fmt.Errorf("%s: %w", node.Addr, err)
		w.change(func() { *p = post[L]{stop: p.stop, why: err, shut: !opened} })
		if opened || err.Error() != said {
			said = err.Error()
			w.log.Warn("not following writes", "reason", err)
		}
		switch {
		case time.Since(start) > longestPause:
			pause = firstPause
		case !opened && Kind(err) == Refused:
			pause = longestPause
		case !opened:
			pause = min(pause, unreachedPause)
			node.DropIdle() // the address may lead to a new primary by now
		}
		upstream.Await(ctx, nil, pause)
		pause = min(2*pause, longestPause)
	}
}

// follow lasts as long as one feed.
func (w *watch[L]) follow(ctx context.Context, p *post[L], node *upstream.Node) (opened bool, doubt error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	topology, err := w.upstream.Topology(ctx)
	if err != nil {
		return false, err
	}
	f, err := openFeed(ctx, node, topology.Cluster, w.prefixes, end)
	if err != nil {
		return false, err
	}
	l := w.newListener()
	w.change(func() { p.feed, p.listener, p.shut = f, l, false })
	var group sync.WaitGroup
	group.Go(func() { end(f.tracker.Listen(l.heard)) })
	group.Go(func() { f.check(ctx) })
	group.Go(func() { end(l.use(ctx, f)) })
	<-ctx.Done()
	f.tracker.Close()
	group.Wait()
	return true, context.Cause(ctx)
}

func (w *watch[L]) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// at returns a copy of a primary's post, which is zero if it has none.
func (w *watch[L]) at(node *upstream.Node) (p post[L]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.posts[node] != nil {
		p = *w.posts[node]
	}
	return p
}

// Standing is how far the primaries are heard.
type Standing struct {
	// Hearing means that all are, and Shut that the last try to follow some has failed.
	Hearing, Shut bool
	// Why is the cause of that, or else of the last gap. It may be nil.
	Why error
}

// standing also returns the listeners of the moment.
func (w *watch[L]) standing() (s Standing, listeners []L) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.posts) == 0 {
		return Standing{Shut: w.topologyErr != nil, Why: w.topologyErr}, nil
	}
	byAddr := func(a, b *upstream.Node) int { return cmp.Compare(a.Addr, b.Addr) }
	for _, node := range slices.SortedFunc(maps.Keys(w.posts), byAddr) {
		p := w.posts[node]
		if p.feed != nil {
			listeners = append(listeners, p.listener)
		}
		if s.Why == nil || p.shut && !s.Shut {
			s.Why, s.Shut = p.why, p.shut
		}
	}
	s.Hearing = len(listeners) == len(w.posts)
	return s, listeners
}

// Cause is a kind of reason for not following, from a small fixed set.
type Cause string

// The causes.
const (
	Connection Cause = "connection"
	Refused    Cause = "refused"
	Flushed    Cause = "flush"
	Swapped    Cause = "swapdb"
	Replaced   Cause = "server"
	Resharded  Cause = "slots"
	Full       Cause = "memory"
)

// Kind sorts a reason. That of nil is "".
func Kind(why error) Cause {
	switch {
	case why == nil:
		return ""
	case errors.Is(why, upstream.ErrFlushed):
		return Flushed
	case errors.Is(why, errSwapped):
		return Swapped
	case errors.Is(why, upstream.ErrOtherProcess), errors.Is(why, upstream.ErrNoPrimary):
		return Replaced
	case errors.Is(why, upstream.ErrOtherSlots):
		return Resharded
	case errors.Is(why, errFull):
		return Full
	case upstream.Final(why) || !upstream.Passing(why):
		return Refused
	}
	return Connection
}
