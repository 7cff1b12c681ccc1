package source

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"testing"

	"github.com/redsweep/redsweep/engine/upstream"
)

// shaky gives its pages in order, and fails once before each.
type shaky struct {
	pages  [][]string
	failed bool
}

func (*shaky) Close() {}

func (s *shaky) Next(context.Context) (p Page, err error) {
	s.failed = !s.failed
	if s.failed {
		return p, io.EOF
	}
	p.Names, s.pages = s.pages[0], s.pages[1:]
	p.Last = len(s.pages) == 0
	return p, nil
}

func TestGatheringPartsNeighboursAndLosesNoName(t *testing.T) {
	var names, got []string
	for i := range 5000 {
		names = append(names, strconv.Itoa(i))
	}
	g := &Gatherer{Sharers: func() int { return 1 }, Hints: &Hints{}, From: &shaky{pages: append(slices.Collect(slices.Chunk(names, 500)), nil)}}
	g.Hints.Watched.Store(true)
	for done := false; !done; {
		p, err := g.Next(t.Context())
		got, done = append(got, p.Names...), p.Last && err == nil
	}
	together := 0
	for i := 1; i < len(got); i++ {
		if n, _ := strconv.Atoi(got[i-1]); got[i] == strconv.Itoa(n+1) {
			together++
		}
	}
	if together > len(names)/20 {
		t.Errorf("%d names still follow their neighbours", together)
	}
	slices.Sort(got)
	if slices.Sort(names); !slices.Equal(got, names) {
		t.Errorf("%d names went in, and %d came out", len(names), len(got))
	}
}

func TestGatheringBringsASlotsNamesTogetherWithinItsRoom(t *testing.T) {
	const slots, each = 500, 20
	var names []string
	for i := range slots * each {
		names = append(names, fmt.Sprintf("{%d}%d", i%slots, i))
	}
	// gather returns how often the slot changes from one name to the next, and the most names held back.
	gather := func(sharers int) (changes, mostHeld int) {
		from := &shaky{pages: slices.Collect(slices.Chunk(names, 100))}
		g := &Gatherer{Sharers: func() int { return sharers }, Hints: &Hints{}, From: from}
		g.Hints.Watched.Store(true)
		g.Hints.OneSlot.Store(true)
		given, last := 0, -1
		for given < len(names) {
			page, _ := g.Next(t.Context())
			for _, name := range page.Names {
				if upstream.Slot(name) != last {
					changes++
				}
				given, last = given+1, upstream.Slot(name)
			}
			mostHeld = max(mostHeld, len(names)-100*len(from.pages)-given)
		}
		return changes, mostHeld
	}
	if changes, _ := gather(1); changes > 2*slots {
		t.Errorf("the names of %d slots came in %d runs", slots, changes)
	}
	if _, held := gather(1000); held > len(names)/5 {
		t.Errorf("one of a thousand gatherers held back %d names", held)
	}
}
