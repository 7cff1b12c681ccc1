package source

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	// All shards of all sweeps together hold back this many bytes of names: few to shuffle them, and more to fill a slot's transaction.
	shuffleBytes, slotBytes = 1 << 20, 8 << 20
	// No name is held back for longer than this much scanning.
	gatherTime = 2 * time.Second
)

// Gatherer reorders another source's names if they are going to be watched. It drops each into
// one of a ring of bins, which a hand empties in turn.
//
// Where a transaction may hold one slot only, a bin is a slot. Elsewhere the bins only shuffle: SCAN's
// neighbours share the low bits of their hashes, so they would all land in one bucket of the server's
// table of watched keys, and the sweep would take twice as long.
type Gatherer struct {
	From  Source
	Hints *Hints
	// Sharers is how many gatherers may be at work.
	Sharers func() int

	bins     map[int][]byte // for each name, its length and its text
	hand     int
	open     []byte  // what is left of the bin that the hand has just passed
	due      float64 // bins that the hand must pass, for the time that has gone by
	names    int     // that are held
	bytes    int
	visited  int // their part of the progress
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
	room := g.room()
	if len(g.open) == 0 && !g.mustMove(room) {
		start := time.Now()
		page, err = g.From.Next(ctx)
		if err != nil {
			return page, err
		}
		g.hold(&page)
		g.due = min(1, time.Since(start).Seconds()/gatherTime.Seconds()) * upstream.Slots
	}
	page.Names = g.release(room)
	page.Kind, page.Typed, page.Seen = g.kind, nil, time.Time{}
	page.Work.Visited = g.visited
	if len(page.Names) < g.names {
		page.Work.Visited = g.visited * len(page.Names) / g.names
	}
	g.names -= len(page.Names)
	g.visited -= page.Work.Visited
	page.Last = g.finished && g.names == 0
	return page, nil
}

func (g *Gatherer) room() int {
	if g.Hints.OneSlot.Load() {
		return slotBytes / g.Sharers()
	}
	return shuffleBytes / g.Sharers()
}

func (g *Gatherer) mustMove(room int) bool {
	return len(g.bins) > 0 && (g.finished || g.due > 0 || g.bytes > room)
}

func (g *Gatherer) hold(page *Page) {
	if g.bins == nil {
		g.bins = map[int][]byte{}
	}
	for _, name := range page.Names {
		at := g.bin(name)
		before := g.bins[at]
		after := append(binary.AppendUvarint(before, uint64(len(name))), name...)
		g.bins[at] = after
		g.bytes += len(after) - len(before)
	}
	g.names += len(page.Names)
	g.visited += page.Work.Visited
	g.finished = page.Last
	if page.Typed == nil {
		g.kind = page.Kind
	}
}

// release ends a page between two bins, unless one is too long for that.
func (g *Gatherer) release(room int) (names []string) {
	for start := g.bytes; len(names) < 2*warmNames && start-g.bytes < pageBytes; {
		switch {
		case len(g.open) > 0:
			length, width := binary.Uvarint(g.open)
			end := width + int(length)
			names = append(names, string(g.open[width:end]))
			g.open, g.bytes = g.open[end:], g.bytes-end
		case len(names) < warmNames && g.mustMove(room):
			g.open = g.bins[g.hand]
			delete(g.bins, g.hand)
			g.hand, g.due = (g.hand+1)%upstream.Slots, g.due-1
		default:
			return names
		}
	}
	return names
}

func (g *Gatherer) bin(name string) int {
	if g.Hints.OneSlot.Load() {
		const scatter = 10_125 // odd, so a node's range of slots is spread round the ring and none share a bin
		return upstream.Slot(name) * scatter % upstream.Slots
	}
	return int(maphash.String(seed, name) % (upstream.Slots / 16) * 16) // fewer bins cost us less
}
