package sweep

import (
	"context"
	"hash/maphash"
	"math"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// A name is held back until this many bytes of names have followed it, over all shards, or for this much scanning.
const (
	gatherBytes = 4 << 20
	gatherTime  = 2 * time.Second
)

// gatherer reorders names that are going to be watched. It drops each into one of a ring of bins,
// which a hand empties in turn.
//
// Where a transaction may hold one slot only, a bin is a slot. Elsewhere the bins only shuffle: SCAN's
// neighbours share the low bits of their hashes, so they would all land in one bucket of the server's
// table of watched keys, and the sweep would take twice as long.
type gatherer struct {
	*pass
	from     source
	bins     map[int][]string
	hand     int
	held     int // names in the bins, or ready
	visited  int // their part of the progress
	ready    []string
	finished bool
}

var seed = maphash.MakeSeed()

func (g *gatherer) close() { g.from.close() }

func (g *gatherer) next(ctx context.Context) (p page, last bool, err error) {
	if !g.guarding.Load() {
		return g.from.next(ctx)
	}
	if len(g.ready) == 0 {
		start := time.Now()
		if p, last, err = g.from.next(ctx); err != nil {
			return p, last, err
		}
		g.finished, g.held, g.visited = last, g.held+len(p.names), g.visited+p.visited
		g.gather(p.names, time.Since(start))
	}
	n := min(len(g.ready), 2*warmNames)
	p.names, p.scanned, g.ready = g.ready[:n], time.Time{}, g.ready[n:]
	if p.visited = g.visited; n < g.held {
		p.visited = g.visited * n / g.held
	}
	g.held, g.visited = g.held-n, g.visited-p.visited
	return p, g.finished && len(g.ready) == 0, nil
}

func (g *gatherer) gather(names []string, took time.Duration) {
	if g.bins == nil {
		g.bins = map[int][]string{}
	}
	const header = 24
	bytes := 0
	for _, name := range names {
		bin := g.bin(name)
		g.bins[bin], bytes = append(g.bins[bin], name), bytes+len(name)+header
	}
	turns := max(float64(bytes*len(g.topology.Primaries))/gatherBytes, took.Seconds()/gatherTime.Seconds())
	if g.finished || turns > 1 {
		turns = 1
	}
	for range int(math.Ceil(turns * upstream.Slots)) {
		g.ready = append(g.ready, g.bins[g.hand]...)
		delete(g.bins, g.hand)
		g.hand = (g.hand + 1) % upstream.Slots
	}
}

func (g *gatherer) bin(name string) int {
	if g.oneSlot.Load() {
		const scatter = 10_125 // odd, so a node's range of slots is spread round the ring and none share a bin
		return upstream.Slot(name) * scatter % upstream.Slots
	}
	return int(maphash.String(seed, name) % (upstream.Slots / 16) * 16) // fewer bins cost us less
}
