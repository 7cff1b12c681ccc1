package aset

import (
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// popPatience is how long a pop may lose every race before it gives up.
const popPatience = 4 * time.Second

type consumer struct {
	count   int
	members []Member
	done    chan error
}

// Pop is ZPOPMIN. Consumers that wait together share one pop, so they never race each other.
func (s *Sets) Pop(n Name, count int) ([]Member, error) {
	c := &consumer{count: count, done: make(chan error, 1)}
	s.mu.Lock()
	waiting, served := s.consumers[n]
	s.consumers[n] = append(waiting, c)
	s.mu.Unlock()
	if !served {
		go s.serve(n)
	}
	err := <-c.done
	return c.members, err
}

func (s *Sets) serve(n Name) {
	for {
		s.mu.Lock()
		waiting := s.consumers[n]
		if s.consumers[n] = nil; len(waiting) == 0 {
			delete(s.consumers, n)
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()

		want := 0
		for _, c := range waiting {
			want += c.count
		}
		// Each consumer is answered as soon as it has its share, which keeps claimed members here only briefly.
		err := s.pop(n, want, func(members []Member) {
			for len(members) > 0 {
				c := waiting[0]
				share := min(c.count-len(c.members), len(members))
				if c.members, members = append(c.members, members[:share]...), members[share:]; len(c.members) == c.count {
					c.answer(nil)
					waiting = waiting[1:]
				}
			}
		})
		if err != nil && len(waiting) > 0 && len(waiting[0].members) > 0 {
			slog.Warn("ASET.POP returned what it had claimed before a failure", "set", rules.Brief(n.Name), "error", err)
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

// pop reads every piece's head and claims the lowest by name. What another sidecar
// took first is made up from a new reading, so only an empty set ends it early.
func (s *Sets) pop(n Name, want int, deliver func([]Member)) error {
	l, err := s.load(n)
	if l == nil {
		return err
	}
	for won := time.Now(); want > 0; {
		lowest, err := s.merger(l, Bound{Score: math.Inf(-1)}, Bound{Score: math.Inf(1)}, int64(want)).next()
		if len(lowest) == 0 {
			return err
		}
		claimed, err := s.claim(l, lowest[:min(want, len(lowest))])
		deliver(claimed)
		switch want -= len(claimed); {
		case err != nil:
			return err
		case len(claimed) > 0:
			won = time.Now()
		case time.Since(won) > popPatience:
			return errors.New("other consumers took every member first; try again")
		}
	}
	return nil
}

// claim removes members, and returns those that were still there.
func (s *Sets) claim(l *Layout, members []Member) (claimed []Member, failed error) {
	var requests []*upstream.Request
	var asked [][]Member
	claimed = make([]Member, 0, len(members))
	l.split(members, func(piece int, some []Member) {
		r := addCommand(l.write(piece, len(some)), "ZMSCORE", some)
		requests, asked = append(requests, addCommand(r, "ZREM", some)), append(asked, some)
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
		slog.Warn("ASET.POP returned members that a failover could bring back", "set", rules.Brief(l.Name.Name), "error", unconfirmed)
	}
	slices.SortFunc(claimed, compare)
	return claimed, failed
}
