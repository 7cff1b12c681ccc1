package sweep

import (
	"context"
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

func (*shaky) close() {}

func (s *shaky) next(context.Context) (p page, last bool, err error) {
	if s.failed = !s.failed; s.failed {
		return p, true, io.EOF
	}
	p.names, s.pages = s.pages[0], s.pages[1:]
	return p, len(s.pages) == 0, nil
}

func TestGatheringPartsNeighboursAndLosesNoName(t *testing.T) {
	var names, got []string
	for i := range 5000 {
		names = append(names, strconv.Itoa(i))
	}
	g := &gatherer{
		pass: &pass{shard: &shard{topology: &upstream.Topology{Primaries: make([]*upstream.Node, 1)}}},
		from: &shaky{pages: append(slices.Collect(slices.Chunk(names, 500)), nil)},
	}
	g.guarding.Store(true)
	for done := false; !done; {
		p, last, err := g.next(t.Context())
		got, done = append(got, p.names...), last && err == nil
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
