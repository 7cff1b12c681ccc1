package source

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

// Gatherer reorders another source's names if they are going to be watched. It drops each into
// one of a ring of bins, which a hand empties in turn.
//
// Where a transaction may hold one slot only, a bin is a slot. Elsewhere the bins only shuffle: SCAN's
// neighbours share the low bits of their hashes, so they would all land in one bucket of the server's
// table of watched keys, and the sweep would take twice as long.
type Gatherer struct {
	From   Source
	Shards int
	Hints  *Hints

	bins     map[int][]string
	hand     int
	held     int // names in the bins, or ready
	visited  int // their part of the progress
	ready    []string
	finished bool
	kind     string // of every name, if the source says
}

var seed = maphash.MakeSeed()

// Close keeps the names that are held.
func (g *Gatherer) Close() { g.From.Close() }

// Next gives the names that the hand has passed.
func (g *Gatherer) Next(ctx context.Context) (page Page, err error) {
	if !g.Hints.Watched.Load() {
		return g.From.Next(ctx)
	}
	if len(g.ready) == 0 {
		start := time.Now()
		page, err = g.From.Next(ctx)
		if err != nil {
			return page, err
		}
		g.finished = page.Last
		if page.Typed == nil {
			g.kind = page.Kind
		}
		g.held += len(page.Names)
		g.visited += page.Work.Visited
		g.gather(page.Names, time.Since(start))
	}
	n := min(len(g.ready), 2*warmNames)
	page.Names, g.ready = g.ready[:n], g.ready[n:]
	page.Seen, page.Typed, page.Last = time.Time{}, nil, g.finished && len(g.ready) == 0
	page.Kind = g.kind
	page.Work.Visited = g.visited
	if n < g.held {
		page.Work.Visited = g.visited * n / g.held
	}
	g.held -= n
	g.visited -= page.Work.Visited
	return page, nil
}

func (g *Gatherer) gather(names []string, took time.Duration) {
	if g.bins == nil {
		g.bins = map[int][]string{}
	}
	const header = 24
	bytes := 0
	for _, name := range names {
		bin := g.bin(name)
		g.bins[bin] = append(g.bins[bin], name)
		bytes += len(name) + header
	}
	turns := max(float64(bytes*g.Shards)/gatherBytes, took.Seconds()/gatherTime.Seconds())
	if g.finished || turns > 1 {
		turns = 1
	}
	for range int(math.Ceil(turns * upstream.Slots)) {
		g.ready = append(g.ready, g.bins[g.hand]...)
		delete(g.bins, g.hand)
		g.hand = (g.hand + 1) % upstream.Slots
	}
}

func (g *Gatherer) bin(name string) int {
	if g.Hints.OneSlot.Load() {
		const scatter = 10_125 // odd, so a node's range of slots is spread round the ring and none share a bin
		return upstream.Slot(name) * scatter % upstream.Slots
	}
	return int(maphash.String(seed, name) % (upstream.Slots / 16) * 16) // fewer bins cost us less
}
