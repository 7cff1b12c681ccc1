package aset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	readSize  = 2048 // members that one round reads, over all pieces
	maxStalls = 200  // rounds in a row in which a read finds nothing new
)

// Bound is one end of a range of scores.
type Bound struct {
	Score     float64
	Exclusive bool
}

func (b Bound) String() string {
	if b.Exclusive {
		return "(" + formatScore(b.Score)
	}
	return formatScore(b.Score)
}

func compare(a, b Member) int {
	if a.Score != b.Score {
		return cmp.Compare(a.Score, b.Score)
	}
	return strings.Compare(a.Name, b.Name)
}

// cursor walks one piece. It goes by rank, since an offset among tied scores costs the server
// a step for each. Writers shift ranks, so a page counts only if it overlaps what was read before.
type cursor struct {
	rank  int64 // where the last member read is thought to be
	last  *Member
	ready []Member
	ended bool
}

// merger gives the members of all pieces within a range, in order.
type merger struct {
	*Layout
	sets     *Sets
	min, max Bound
	page     int64
	cursors  []cursor
}

func (s *Sets) merger(l *Layout, least, most Bound, want int64) *merger {
	pieces := int64(len(l.Keys))
	page := max(min(want+1, 3*want/(2*pieces)+6, readSize/pieces, step), min(want+1, 8))
	return &merger{l, s, least, most, page, make([]cursor, pieces)}
}

// next returns the next members, or none at the end.
func (m *merger) next() ([]Member, error) {
	for range maxStalls {
		if err := m.fill(); err != nil {
			return nil, err
		}
		// A member's turn has come once no piece can still hold a lower one.
		var horizon *Member
		for _, c := range m.cursors {
			if !c.ended && c.last != nil && (horizon == nil || compare(*c.last, *horizon) < 0) {
				horizon = c.last
			}
		}
		if slices.ContainsFunc(m.cursors, func(c cursor) bool { return !c.ended && len(c.ready) == 0 }) {
			m.page = min(2*m.page, step) // a longer page finds its place sooner
			continue
		}
		members := make([]Member, 0, int(m.page)*len(m.cursors))
		for i := range m.cursors {
			c := &m.cursors[i]
			for len(c.ready) > 0 && (horizon == nil || compare(c.ready[0], *horizon) <= 0) {
				members, c.ready = append(members, c.ready[0]), c.ready[1:]
			}
		}
		slices.SortFunc(members, compare)
		return members, nil
	}
	return nil, errors.New("the set changes faster than it can be read; try again")
}

// fill reads a page for each piece that is running out.
func (m *merger) fill() error {
	requests := make([]*upstream.Request, len(m.cursors))
	for i, c := range m.cursors {
		if !c.ended && int64(len(c.ready)) <= m.page/4 {
			r := m.read(i)
			r.Weight = int(m.page)
			requests[i] = r.Add("ZRANGE", r.Key, strconv.FormatInt(c.rank, 10), strconv.FormatInt(c.rank+m.page-1, 10), "WITHSCORES")
		}
	}
	m.sets.batcher.Send(slices.DeleteFunc(slices.Clone(requests), func(r *upstream.Request) bool { return r == nil })...)
	for i, r := range requests {
		if r != nil {
			replies, err := r.Wait()
			if err != nil {
				return err
			}
			m.advance(&m.cursors[i], replies[0].Items)
		}
	}
	return nil
}

func (m *merger) advance(c *cursor, page []upstream.Value) {
	behind := func(x Member) bool {
		return x.Score < m.min.Score || x.Score == m.min.Score && m.min.Exclusive || c.last != nil && compare(x, *c.last) <= 0
	}
	if c.rank > 0 && (len(page) < 2 || !behind(scored(page[0].Text, page[1]))) {
		c.rank = max(c.rank-m.page+1, 0)
		return
	}
	size := int64(len(page) / 2)
	c.rank, c.ended, c.ready = c.rank+size-1, size < m.page, slices.Grow(c.ready, int(size))
	for ; len(page) >= 2; page = page[2:] {
		x := scored(page[0].Text, page[1])
		if x.Score > m.max.Score || x.Score == m.max.Score && m.max.Exclusive {
			c.ended = true
			break
		}
		if !behind(x) {
			c.ready = append(c.ready, x)
		}
	}
	if len(c.ready) > 0 {
		c.last = new(c.ready[len(c.ready)-1])
	}
}

// Range is ZRANGEBYSCORE. A negative count means all.
func (s *Sets) Range(n Name, least, most Bound, offset, count int64) ([]Member, error) {
	l, err := s.load(n)
	if l == nil || offset < 0 || count == 0 {
		return nil, err
	}
	below := Bound{least.Score, !least.Exclusive}
	counts, err := s.onEach(l, func(r *upstream.Request) {
		r.Add("ZCOUNT", r.Key, "-inf", below.String()).Add("ZCOUNT", r.Key, least.String(), most.String())
	})
	if err != nil {
		return nil, err
	}
	if count < 0 {
		count = math.MaxInt64
	}
	left := -offset
	for _, replies := range counts {
		left += replies[1].Int
	}
	tooMany := fmt.Errorf("the range holds over %d members; narrow it, or add LIMIT offset count", MaxReply)
	switch {
	case left <= 0:
		return nil, nil
	case min(left, count) > MaxReply:
		return nil, tooMany
	case offset > MaxOffset:
		return nil, fmt.Errorf("an offset is at most %d, because every member before it is read; raise min instead", MaxOffset)
	}
	m := s.merger(l, least, most, offset+min(left, count))
	for i, replies := range counts {
		m.cursors[i] = cursor{rank: max(replies[0].Int-1, 0), ended: replies[1].Int == 0}
	}
	var members []Member
	for int64(len(members)) < count {
		some, err := m.next()
		if len(some) == 0 {
			return members, err
		}
		skip := min(offset, int64(len(some)))
		offset, some = offset-skip, some[skip:]
		if members = append(members, some[:min(int64(len(some)), count-int64(len(members)))]...); len(members) > MaxReply {
			return nil, tooMany
		}
	}
	return members, nil
}
