package source

import (
	"context"
	"io"
	"slices"
	"strconv"
	"testing"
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
