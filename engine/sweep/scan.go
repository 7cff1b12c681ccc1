package sweep

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	// The first page is small, because nothing says how long the names are.
	firstCount, maxCount = 8, 5000
	// warmNames is a page whose keys are still in the server's processor cache when their commands come.
	// Twice as many cost a third more time a key.
	warmNames = 500
)

// scanner takes pages from SCAN.
type scanner struct {
	*pass
	wire   wire
	cursor string
	size   sizer
	budget byteBudget
	sized  bool // the database's size is in the shard's total
	// recent is the last page, if a LIMIT is counting.
	recent map[string]bool
}

func newScanner(p *pass) *scanner {
	s := &scanner{pass: p, wire: wire{pass: p}, cursor: "0", budget: byteBudget{keys: firstCount, growth: 16}, size: sizer{now: 200, least: 20, most: maxCount}, sized: p.info.Keyspace != nil}
	if p.quota.limit > 0 || p.anyRule(func(r *rules.Rule) bool { return r.Limit > 0 }) {
		s.recent = map[string]bool{}
	}
	return s
}

func (s *scanner) close() { s.wire.close() }

func (s *scanner) next(ctx context.Context) (page, bool, error) {
	turn, err := s.enter(ctx, &s.wire)
	if err != nil {
		return page{}, true, s.refused(err)
	}
	defer turn.leave()
	count := min(s.size.get(s.PageMax), s.budget.keys)
	words := []string{"scan", s.cursor, "count", strconv.Itoa(count)}
	if s.Match != "*" {
		words = append(words, "match", s.Match)
	}
	if s.Type != "" {
		words = append(words, "type", s.Type)
	}
	if s.wire.Put(words...); !s.sized {
		s.wire.Put("dbsize")
	}
	replies := s.wire.send()
	scan := replies[0].Items
	if err := replies[0].Err; err != nil {
		return page{}, true, s.refused(err)
	} else if len(scan) != 2 || scan[0].Text == "" || scan[1].Kind != '*' {
		return page{}, true, s.fatal(fmt.Errorf("%s answered SCAN with something else than a page", s.node.Addr))
	}
	if !s.sized {
		s.total.Add(replies[1].Int)
	}
	s.cursor, s.sized = scan[0].Text, true
	found := len(scan[1].Items)
	if s.size.most = maxCount; s.nearby() {
		s.size.most = min(maxCount, float64(warmNames*count)/float64(max(1, found)))
	}
	turn.teach(&s.size, count)
	s.budget.learn(count, s.wire.moved, pageBytes)
	s.wire.moved = 0
	s.steps.Add(1)
	s.ledger.scanned(s.pass, found)
	return page{names: s.names(scan[1].Items), visited: max(count, found), scanned: time.Now()}, s.cursor == "0", nil
}

// names leaves out those of the page before, which SCAN repeats when the server's table
// shrinks. Under a LIMIT, a repeat would take the place of another key.
func (s *scanner) names(found []upstream.Value) []string {
	names := make([]string, 0, len(found))
	for i := range found {
		if s.recent == nil || !s.recent[found[i].Text] {
			names = append(names, found[i].Text)
		}
	}
	if s.recent != nil && len(found) > 0 {
		clear(s.recent)
		for i := range found {
			s.recent[found[i].Text] = true
		}
	}
	return names
}

// refused returns nil if the cause is only that the server's databases end before this one.
func (s *scanner) refused(err error) error {
	text := err.Error()
	noSuchDB := s.db > 0 && (strings.Contains(text, "out of range") || strings.Contains(text, "cluster mode"))
	switch {
	case noSuchDB && !s.firstDB:
		if !s.plan.Databases().All && !s.topology.Cluster {
			s.ledger.explain(fmt.Sprintf("%s has no database %d or higher", s.node.Addr, s.db))
		}
		s.missing = true
		return nil
	case noSuchDB:
		return s.fatal(fmt.Errorf("%s has no database %d: %w", s.node.Addr, s.db, err))
	case upstream.Broken(err) || upstream.Unready(err):
		return fmt.Errorf("SCAN: %w", err)
	}
	return s.fatal(fmt.Errorf("%s refused SCAN: %w", s.node.Addr, err))
}
