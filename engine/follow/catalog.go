package follow

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redsweep/redsweep/engine/names"
	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
)

// weedEvery is the rest between two rounds of weeding. A hot key is asked for once in each.
const weedEvery = 250 * time.Millisecond

// catalog is the index of one primary, for as long as one feed lasts.
//
// The feed begins before the scan, so one of them gives each name. A message does not say whether its key
// still exists, so a heard name is marked. Weeding takes the mark off and then asks the server, and removes an
// absent name only if it has not been marked again. One that comes back later than that is heard again.
type catalog struct {
	index *Index
	built atomic.Bool

	mu    sync.Mutex
	names *names.Set // nil once it is dropped
}

func newCatalog(x *Index) *catalog {
	c := &catalog{index: x, names: names.NewSet()}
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

func (c *catalog) heard(written []string) { c.add(written, true) }

func (c *catalog) add(some []string, mark bool) {
	c.with(func(set *names.Set) {
		for _, name := range some {
			if c.index.watch.prefixes.Has(name) {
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
	start := time.Now()
	if err := c.build(ctx, lane); err != nil {
		return err
	}
	c.built.Store(true)
	c.index.builds.Add(1)
	c.index.watch.log.Info("index built", "server", lane.Node.Addr, "names", c.len(), "elapsed_ms", time.Since(start).Milliseconds())
	wire := lane.Wire(c.index.watch.upstream.DB())
	for upstream.Await(ctx, nil, weedEvery) {
		if err := c.weed(ctx, wire, f.cluster); err != nil {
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

// weed goes once through the marked names.
func (c *catalog) weed(ctx context.Context, wire *pace.Wire, oneSlot bool) error {
	const pageNames, pageBytes = 300, 256 << 10
	for from, more := "", true; more; more = from != "" {
		var page []string
		next := ""
		c.with(func(set *names.Set) {
			if set.Marked() > 0 {
				page, next = set.TakeMarked(from, pageNames, pageBytes)
			}
		})
		from = next
		if len(page) == 0 {
			continue
		}
		answers, err := source.Exist(ctx, wire, page, oneSlot)
		if err != nil {
			return err
		}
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
