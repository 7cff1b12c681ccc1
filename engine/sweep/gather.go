package sweep

import (
	"context"

	"github.com/redsweep/redsweep/engine/upstream"
)

// gatherBytes is how much of names a sweep holds back, over all its shards.
const gatherBytes = 8 << 20

// gatherer puts names of one slot side by side where a transaction may hold one slot only.
// Some servers scan their slots mixed, and each key would then take a transaction of its own.
type gatherer struct {
	*pass
	from           source
	slots          map[int][]string
	names, bytes   int
	visited        int
	full, finished bool
}

func (g *gatherer) close() { g.from.close() }

func (g *gatherer) next(ctx context.Context) (page, bool, error) {
	if !g.oneSlot.Load() || !g.guarding.Load() {
		return g.from.next(ctx)
	}
	if g.slots == nil {
		g.slots = map[int][]string{}
	}
	if !g.full {
		p, last, err := g.from.next(ctx)
		if err != nil {
			return p, last, err
		}
		for _, name := range p.names {
			const header = 24
			slot := upstream.Slot(name)
			g.slots[slot], g.bytes = append(g.slots[slot], name), g.bytes+len(name)+header
		}
		g.names, g.visited, g.finished = g.names+len(p.names), g.visited+p.visited, last
		g.full = last || g.bytes > gatherBytes/len(g.topology.Primaries)
		return page{}, false, nil
	}
	var p page
	for slot, names := range g.slots {
		delete(g.slots, slot)
		if p.names = append(p.names, names...); len(p.names) > warmNames/2 {
			break
		}
	}
	p.visited = g.visited * (1 + len(p.names)) / (1 + g.names)
	g.names, g.visited = g.names-len(p.names), g.visited-p.visited
	if g.names == 0 {
		g.full, g.bytes = false, 0
	}
	return p, g.finished && g.names == 0, nil
}
