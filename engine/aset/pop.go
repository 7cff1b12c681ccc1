package aset

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	// popPatience is how long a pop may lose every race before it gives up.
	popPatience = 4 * time.Second
	// roomPatience is below the time-outs of client libraries: what is popped for a client that has given up is lost.
	roomPatience = time.Second
)

// consumer is a client's POP. No member is claimed for it before it has room for that member.
type consumer struct {
	count   int
	room    *budget.Share
	granted int // the bytes that room was given at the start
	members []Member
	size    int
	wanted  int // if not 0, the size of a member for which it had no room
	done    chan error
}

// Pop is ZPOPMIN, but returns fewer members where room cannot hold them all, and leaves room
// at their size. Consumers that wait together share one pop, so they never race each other.
func (s *Sets) Pop(ctx context.Context, room *budget.Share, n Name, count int) ([]Member, error) {
	if count == 0 {
		_, err := s.load(n)
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, roomPatience)
	defer cancel()
	for each := memberBytes + usualLength; ; {
		bytes := max(min(count, MaxReplyBytes/each), 1) * each
		if err := room.Wait(ctx, bytes); err != nil {
			return nil, fmt.Errorf("nothing was popped: %w", err)
		}
		c := &consumer{count: count, room: room, granted: bytes, done: make(chan error, 1)}
		s.enqueue(n, c)
		err := <-c.done
		if err != nil || len(c.members) > 0 || c.wanted == 0 {
			room.Try(c.size)
			return c.members, err
		}
		each = c.wanted
	}
}

func (s *Sets) enqueue(n Name, c *consumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting, served := s.consumers[n]
	s.consumers[n] = append(waiting, c)
	if !served {
		go s.serve(n)
	}
}

func (s *Sets) serve(n Name) {
	for {
		s.mu.Lock()
		waiting := s.consumers[n]
		s.consumers[n] = nil
		if len(waiting) == 0 {
			delete(s.consumers, n)
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()

		waiting, err := s.pop(n, waiting)
		if err != nil && slices.ContainsFunc(waiting, func(c *consumer) bool { return len(c.members) > 0 }) {
			slog.Warn("ASET.POP returned what it had claimed before a failure", "set", text.Brief(n.Name), "error", err)
		}
		for _, c := range waiting {
			c.answer(err)
		}
	}
}

// answer hides an error from a consumer that has members, which would otherwise be lost.
func (c *consumer) answer(err error) {
	if len(c.members) > 0 {
		slices.SortFunc(c.members, compare)
		err = nil
	}
	c.done <- err
}

// accepts returns how many of the first members the consumer wants and has room for.
func (c *consumer) accepts(members []Member) int {
	members = members[:min(len(members), c.count-len(c.members))]
	size := c.size
	for i, m := range members {
		size += m.size()
		tooLong := size > MaxReplyBytes && len(c.members)+i > 0
		if tooLong || size > c.granted && !c.room.Try(size) {
			c.wanted = m.size()
			return i
		}
	}
	return len(members)
}

// pop serves consumers until the set is empty, and returns those that it has not answered.
// What another sidecar took first is made up from a new reading.
func (s *Sets) pop(n Name, waiting []*consumer) ([]*consumer, error) {
	l, err := s.load(n)
	if l == nil {
		return waiting, err
	}
	for won := time.Now(); len(waiting) > 0; {
		seen, claimed, err := s.popRound(l, waiting)
		// Each consumer is answered as soon as it has its share, which keeps claimed members here only briefly.
		waiting = slices.DeleteFunc(waiting, func(c *consumer) bool {
			served := len(c.members) == c.count || c.wanted > 0
			if served {
				c.answer(err)
			}
			return served
		})
		switch {
		case err != nil || seen == 0:
			return waiting, err
		case claimed > 0:
			won = time.Now()
		case time.Since(won) > popPatience:
			return waiting, errors.New("other consumers took every member first; try again")
		}
	}
	return nil, nil
}

// popRound reads every piece's head, deals out the lowest members, and claims them by name.
func (s *Sets) popRound(l *Layout, waiting []*consumer) (seen, claimed int, err error) {
	want := 0
	for _, c := range waiting {
		want += c.count - len(c.members)
	}
	ctx, cancel := context.WithTimeout(context.Background(), roomPatience)
	defer cancel()
	m, err := s.merger(ctx, l, Bound{Score: math.Inf(-1)}, Bound{Score: math.Inf(1)}, int64(want))
	if err != nil {
		return 0, 0, err
	}
	defer m.room.Release()
	lowest, err := m.next()
	if len(lowest) == 0 {
		return 0, 0, err
	}
	owners := make(map[string]*consumer, min(want, len(lowest)))
	dealt := 0
	for _, c := range waiting {
		for range c.accepts(lowest[dealt:]) {
			owners[lowest[dealt].Name] = c
			dealt++
		}
	}
	members, err := s.claim(l, lowest[:dealt])
	for _, member := range members {
		// A member whose score changed between two pages was read, and claimed, twice.
		if c := owners[member.Name]; c != nil {
			delete(owners, member.Name)
			c.members = append(c.members, member.keep())
			c.size += member.size()
		}
	}
	return len(lowest), len(members), err
}

// claim removes members, and returns those that were still there.
func (s *Sets) claim(l *Layout, members []Member) (claimed []Member, failed error) {
	var requests []*upstream.Request
	var asked [][]Member
	claimed = make([]Member, 0, len(members))
	l.split(members, func(piece int, some []Member) {
		r := addCommand(l.write(piece, len(some)), "ZMSCORE", some)
		requests = append(requests, addCommand(r, "ZREM", some))
		asked = append(asked, some)
	})
	s.batcher.Send(requests...)
	failed, unconfirmed := waitAll(requests, func(i int, replies []upstream.Value) {
		for j, score := range replies[0].Items {
			if !score.Null && j < len(asked[i]) {
				claimed = append(claimed, scored(asked[i][j].Name, score))
			}
		}
	})
	if unconfirmed != nil {
		slog.Warn("ASET.POP returned members that a failover could bring back", "set", text.Brief(l.Name.Name), "error", unconfirmed)
	}
	return claimed, failed
}
