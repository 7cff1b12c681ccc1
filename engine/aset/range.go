package aset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	readSize  = 2048 // members that one round reads, over all pieces
	maxStalls = 200  // rounds in a row in which a read finds nothing new
	maxReads  = 4    // of one range, each with more room than the last
)

// Bound is one end of a range of scores.
type Bound struct {
	Score     float64
	Exclusive bool
}

func (b Bound) String() string {
	if b.Exclusive {
		return "(" + FormatScore(b.Score)
	}
	return FormatScore(b.Score)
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
	layout   *Layout
	sets     *Sets
	min, max Bound
	room     *budget.Share // of the sets' pages
	wanted   int64         // the page, if members are short and there is room
	page     int64
	cursors  []cursor
}

// merger waits for room to read about want members. The caller must release it.
func (s *Sets) merger(ctx context.Context, l *Layout, least, most Bound, want int64) (*merger, error) {
	pieces := int64(len(l.Keys))
	page := max(min(want+1, 3*want/(2*pieces)+6, readSize/pieces, step), min(want+1, 8))
	s.probe(l)
	room := s.pages.Share(0)
	_, bytes := l.plan(page)
	if err := room.Wait(ctx, bytes); err != nil {
		return nil, err
	}
	return &merger{layout: l, sets: s, min: least, max: most, room: room, wanted: page, cursors: make([]cursor, pieces)}, nil
}

// resize chooses the longest page for which there is room.
func (m *merger) resize() error {
	for most := m.wanted; ; most = m.page / 2 {
		var bytes int
		m.page, bytes = m.layout.plan(most)
		switch {
		case m.room.Try(bytes):
			return nil
		case m.page == leastPage:
			return errOutgrown
		}
	}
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
			m.wanted = min(2*m.wanted, step) // a longer page finds its place sooner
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
	if err := m.resize(); err != nil {
		return err
	}
	requests := make([]*upstream.Request, 0, len(m.cursors))
	pieces := make([]int, 0, len(m.cursors))
	for i, c := range m.cursors {
		if !c.ended && int64(len(c.ready)) <= m.page/4 {
			r := m.layout.read(i)
			r.Weight = int(m.page)
			r.Add("ZRANGE", r.Key, strconv.FormatInt(c.rank, 10), strconv.FormatInt(c.rank+m.page-1, 10), "WITHSCORES")
			requests = append(requests, r)
			pieces = append(pieces, i)
		}
	}
	m.sets.batcher.Send(requests...)
	longest := 0
	failed, _ := waitAll(requests, func(i int, replies []upstream.Value) {
		m.advance(&m.cursors[pieces[i]], replies[0].Items)
		longest = max(longest, longestIn(replies[0].Items))
	})
	if longest > 0 { // a round that read nothing says nothing about lengths
		m.layout.learn(longest)
	}
	return failed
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
	c.rank += size - 1
	c.ended = size < m.page
	c.ready = slices.Grow(c.ready, int(size))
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

var (
	errTooMany = fmt.Errorf("the range holds over %d members; narrow it, or add LIMIT offset count", MaxReply)
	errTooLong = fmt.Errorf("the range holds over %d MB; narrow it, or add LIMIT offset count", MaxReplyBytes>>20)
)

// query is a range that is to be read.
type query struct {
	min, max      Bound
	offset, count int64
	expected      int     // members in the reply, as the pieces counted them
	starts        []int64 // for each piece, the rank before the range, or -1 if it has none of it
	bytes         int     // the room to wait for
}

// Range is ZRANGEBYSCORE. A negative count means all. It leaves room at the size of the members.
func (s *Sets) Range(ctx context.Context, room *budget.Share, n Name, least, most Bound, offset, count int64) ([]Member, error) {
	l, err := s.load(n)
	if l == nil || offset < 0 || count == 0 {
		return nil, err
	}
	if count < 0 {
		count = math.MaxInt64
	}
	q := &query{min: least, max: most, offset: offset, count: count}
	for range maxReads {
		err := s.locate(ctx, l, q)
		if err != nil || q.expected == 0 {
			return nil, err
		}
		q.bytes = min(max(q.bytes, q.expected*(memberBytes+usualLength)), MaxReplyBytes)
		if !room.Try(q.bytes) {
			if err := room.Wait(ctx, q.bytes); err != nil {
				return nil, err
			}
			// The ranks have grown old meanwhile.
			if err := s.locate(ctx, l, q); err != nil {
				return nil, err
			}
		}
		members, err := s.read(ctx, room, l, q)
		if !errors.Is(err, errOutgrown) {
			return members, err
		}
	}
	return nil, errOutgrown
}

// locate finds where the range starts in each piece, and how many members it has.
func (s *Sets) locate(ctx context.Context, l *Layout, q *query) error {
	below := Bound{q.min.Score, !q.min.Exclusive}
	counts, err := s.count(ctx, l, func(r *upstream.Request) {
		r.Add("ZCOUNT", r.Key, "-inf", below.String()).Add("ZCOUNT", r.Key, q.min.String(), q.max.String())
	})
	if err != nil {
		return err
	}
	left := -q.offset
	q.starts = make([]int64, len(counts))
	for i, replies := range counts {
		left += replies[1].Int
		q.starts[i] = -1
		if replies[1].Int > 0 {
			q.starts[i] = max(replies[0].Int-1, 0)
		}
	}
	switch {
	case min(left, q.count) > MaxReply:
		return errTooMany
	case left > 0 && q.offset > maxOffset:
		return fmt.Errorf("an offset is at most %d, because every member before it is read; raise min instead", maxOffset)
	}
	q.expected = int(max(min(left, q.count), 0))
	return nil
}

// read gathers the range. It cannot wait for more room while it holds members,
// so it then drops them and returns errOutgrown, with a better guess in q.bytes.
func (s *Sets) read(ctx context.Context, room *budget.Share, l *Layout, q *query) ([]Member, error) {
	m, err := s.merger(ctx, l, q.min, q.max, q.offset+int64(q.expected))
	if err != nil {
		return nil, err
	}
	defer m.room.Release()
	for i, rank := range q.starts {
		m.cursors[i] = cursor{rank: rank, ended: rank < 0}
	}
	members := make([]Member, 0, q.expected)
	offset, size := q.offset, 0
	for int64(len(members)) < q.count {
		some, err := m.next()
		if err != nil {
			return nil, err
		}
		if len(some) == 0 {
			break
		}
		skip := min(offset, int64(len(some)))
		offset, some = offset-skip, some[skip:]
		for _, member := range some[:min(int64(len(some)), q.count-int64(len(members)))] {
			members = append(members, member.keep())
			size += member.size()
		}
		switch {
		case len(members) > MaxReply:
			return nil, errTooMany
		case size > MaxReplyBytes:
			return nil, errTooLong
		case size > q.bytes && !room.Try(size):
			q.bytes = max(2*size, size/len(members)*q.expected)
			return nil, errOutgrown
		}
	}
	room.Try(size)
	return members, nil
}
