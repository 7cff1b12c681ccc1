// Package follow hears the writes of every primary. It keeps the index from them, and the backlog of live rules.
package follow

import (
	"context"
	"errors"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	// checkEvery is how often a feed looks for the changes of which a server sends no word.
	checkEvery = time.Second
	// mostPrefixes bounds the server's work, which tries each of them on every write.
	mostPrefixes = 32
)

var (
	errSwapped = errors.New("two databases were swapped, or the statistics that would show it were reset")
	errNoRunID = upstream.Finalf("it gives no run id through INFO, so a restart or a failover could go unseen")
)

// feed hears one primary. It lasts for as long as every key that has appeared there since it began is known to have been heard of.
type feed struct {
	origin  upstream.Sighting
	cluster bool
	tracker *upstream.Tracker
	end     context.CancelCauseFunc

	barriers upstream.Fresh[struct{}]
	calls    upstream.Calls // at the last barrier
}

// openFeed notes the server, and then subscribes. end is given the first doubt.
func openFeed(ctx context.Context, node *upstream.Node, cluster bool, prefixes rules.Prefixes, end context.CancelCauseFunc) (f *feed, err error) {
	f = &feed{cluster: cluster, end: end}
	f.origin, err = f.sight(ctx, node)
	if err != nil {
		return nil, err
	}
	if f.origin.Info.RunID == "" {
		return nil, errNoRunID
	}
	if err := f.origin.Change(&f.origin); err != nil {
		return nil, err
	}
	f.calls, err = node.Calls(ctx)
	if err != nil {
		return nil, err
	}
	f.tracker, err = node.Track(ctx, prefixes.Fewer(mostPrefixes))
	if err != nil {
		return nil, err
	}
	if f.tracker.RunID != f.origin.Info.RunID {
		f.tracker.Close()
		return nil, upstream.ErrOtherProcess
	}
	return f, nil
}

func (f *feed) sight(ctx context.Context, node *upstream.Node) (seen upstream.Sighting, err error) {
	seen.Node = node
	seen.Info, err = node.Look(ctx)
	if err == nil && f.cluster {
		seen.Mark, err = node.Mark(ctx)
	}
	return seen, err
}

// check ends the feed at the first sign of a change.
func (f *feed) check(ctx context.Context) {
	for upstream.Await(ctx, nil, checkEvery) {
		seen, err := f.sight(ctx, f.origin.Node)
		if err == nil {
			err = f.vouch(ctx, seen)
		}
		if err != nil {
			f.end(err)
		}
	}
}

// vouch returns nil if every write that was confirmed before a sighting has been heard.
func (f *feed) vouch(ctx context.Context, seen upstream.Sighting) error {
	if err := seen.Change(&f.origin); err != nil {
		return err
	}
	_, err := f.barriers.Ask(ctx, func() (struct{}, error) {
		err := f.barrier()
		if err != nil {
			f.end(err)
		}
		return struct{}{}, err
	})
	return err
}

func (f *feed) barrier() error {
	passed := make(chan error, 1)
	go func() { passed <- f.tracker.Barrier() }()
	calls, err := f.origin.Node.Calls(context.Background())
	if err == nil && (calls.Swaps != f.calls.Swaps || calls.All < f.calls.All) {
		err = errSwapped
	}
	if err == nil {
		f.calls = calls
	}
	return errors.Join(err, <-passed)
}
