package follow

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redsweep/redsweep/engine/names"
	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	// weedEvery is the rest between two rounds of weeding. A hot key is asked for once in each.
	weedEvery = 250 * time.Millisecond
	// After so many names, the listener waits so long for a weeder that is behind.
	namesPerTurn, turnPatience = 1000, 5 * time.Millisecond
)

// catalog is the index of one primary, for as long as one feed lasts.
//
// The feed begins before the scan, so one of them gives each name. A message does not say whether its key
// still exists, so a heard name is marked. Weeding takes the mark off and then asks the server, and removes an
// absent name only if it has not been marked again. One that comes back later than that is heard again.
type catalog struct {
	index *Index
	// slots are the primary's own, or nil outside a cluster. It also names the keys of a slot that
	// is on its way in or out, but never says whether those exist, so weeding could not remove them.
	slots *[upstream.Slots]bool
	built atomic.Bool
	// weeded is signalled after each of the weeder's steps. sinceTurn is the listener's count of names.
	weeded    chan struct{}
	sinceTurn int

	mu    sync.Mutex
	names *names.Set // nil once it is dropped
}

func (x *Index) newCatalog(f *feed) *catalog {
	c := &catalog{index: x, names: names.NewSet(), weeded: make(chan struct{}, 1)}
	if f.cluster {
		c.slots = f.origin.Mark.Owned()
	}
	x.grow(c.names.Bytes())
	return c
}

// with lends the names, and reports whether the catalog still stands.
func (c *catalog) with(use func(*names.Set)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names == nil {
		return false
	}
	before := c.names.Bytes()
	use(c.names)
	if !c.index.grow(c.names.Bytes() - before) {
		c.dropLocked()
	}
	return c.names != nil
}

func (c *catalog) dropLocked() {
	if c.names != nil {
		c.index.bytes.Add(-c.names.Bytes())
		c.names.Close()
		c.names = nil
	}
}

func (c *catalog) len() (n int64) {
	c.with(func(set *names.Set) { n = set.Len() })
	return n
}

// Walk makes it a source.Catalog.
func (c *catalog) Walk(from string, visit func(name []byte) bool) bool {
	return c.with(func(set *names.Set) { set.Walk(from, visit) })
}

// heard takes turns with a weeder that is behind, which would otherwise get none of the processor.
func (c *catalog) heard(written []string) {
	c.add(written, true)
	c.sinceTurn += len(written)
	if c.sinceTurn < namesPerTurn {
		return
	}
	behind := false
	c.with(func(set *names.Set) { behind = isBehind(set) })
	for ; c.sinceTurn >= namesPerTurn; c.sinceTurn -= namesPerTurn {
		if behind && c.built.Load() {
			upstream.Await(context.Background(), c.weeded, turnPatience)
		}
	}
}

func (c *catalog) add(some []string, mark bool) {
	c.with(func(set *names.Set) {
		for _, name := range some {
			if c.index.watch.prefixes.Has(name) && (c.slots == nil || c.slots[upstream.Slot(name)]) {
				set.Add(name, mark)
			}
		}
	})
}

func (c *catalog) use(ctx context.Context, f *feed) error {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dropLocked()
	}()
	lane := c.index.nodes.Lane(f.origin.Node, pace.Manners{Gate: pace.NewGate(nil)})
	lane.Resume(f.origin.Info)
	lane = lane.Common()
	wire := lane.Wire(c.index.watch.upstream.DB())
	// An index that could not be weeded is not worth a scan.
	if _, err := source.Exist(ctx, wire, []string{upstream.ProbeKey}, f.cluster); err != nil {
		return fmt.Errorf("EXISTS: %w", err)
	}
	start := time.Now()
	if err := c.build(ctx, lane); err != nil {
		return err
	}
	c.built.Store(true)
	c.index.builds.Add(1)
	c.index.watch.log.Info("index built", "server", lane.Node.Addr, "names", c.len(), "elapsed_ms", time.Since(start).Milliseconds())
	for upstream.Await(ctx, nil, weedEvery) {
		if err := c.weed(ctx, lane, wire, f.cluster); err != nil {
			return fmt.Errorf("EXISTS: %w", err)
		}
	}
	return nil
}

// build files each page while the server finds the next.
func (c *catalog) build(ctx context.Context, lane *pace.Lane) error {
	scan := source.NewScan(lane, c.index.watch.upstream.DB(), c.index.watch.prefixes.Pass(), &source.Hints{})
	pages := make(chan []string, 1)
	var group errgroup.Group
	group.Go(func() error {
		defer close(pages)
		defer scan.Close()
		for {
			page, err := scan.Next(ctx)
			if err != nil {
				return err
			}
			pages <- page.Names
			if page.Last {
				return nil
			}
		}
	})
	for page := range pages {
		c.add(page, false)
	}
	return group.Wait()
}

// isBehind reports whether so many names await the weeder that the index would grow without end.
func isBehind(set *names.Set) bool {
	const fewMarked = 20_000
	return set.Marked() > max(fewMarked, set.Len()/10)
}

// weed goes once through the marked names.
func (c *catalog) weed(ctx context.Context, lane *pace.Lane, wire *pace.Wire, oneSlot bool) error {
	const pageBytes = 256 << 10
	mixed := false // the last page was, so one EXISTS for all would be wasted
	for from, more := "", true; more; more = from != "" {
		var page []string
		next := ""
		c.with(func(set *names.Set) {
			// Once behind, it takes what it needs of the server. That is less than the writes took.
			pageNames, load := 300, 0
			if isBehind(set) {
				pageNames, load = 3*namesPerTurn/2, 100
			}
			lane.SetLoad(load)
			if set.Marked() > 0 {
				page, next = set.TakeMarked(from, pageNames, pageBytes)
			}
		})
		from = next
		if len(page) == 0 {
			continue
		}
		answers, err := source.Exist(ctx, wire, page, oneSlot || mixed)
		if err != nil {
			return err
		}
		mixed = slices.Min(answers) != slices.Max(answers)
		upstream.Signal(c.weeded)
		c.with(func(set *names.Set) {
			for i, name := range page {
				if answers[i] == source.Absent {
					set.RemoveUnmarked(name)
				}
			}
		})
	}
	return nil
}
