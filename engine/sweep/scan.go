package sweep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	maxCount = 5000
	// warmNames is a page whose keys are still in the server's processor cache when their commands come.
	// Twice as many cost a third more time a key.
	warmNames = 500
)

// scanner takes pages from SCAN.
type scanner struct {
	*pass
	wire   wire
	cursor uint64
	size   sizer
	sized  bool // the database's size is in the shard's total
}

func newScanner(p *pass) *scanner {
	return &scanner{pass: p, wire: wire{pass: p}, size: sizer{now: 200, least: 20, most: maxCount}, sized: p.info.Keyspace != nil}
}

func (s *scanner) close() { s.wire.close() }

func (s *scanner) next(ctx context.Context) (page, bool, error) {
	turn, err := s.enter(ctx, &s.wire)
	if err != nil {
		return page{}, false, err
	}
	defer turn.leave()
	count := s.size.get(s.PageMax)
	args := []any{"scan", s.cursor, "count", count}
	if s.Match != "*" {
		args = append(args, "match", s.Match)
	}
	if s.Type != "" {
		args = append(args, "type", s.Type)
	}
	scan := redis.NewScanCmd(ctx, nil, args...)
	s.wire.queue(scan)
	var size *call
	if !s.sized {
		size = s.wire.number("dbsize")
	}
	s.wire.send(ctx)
	if err := scan.Err(); err != nil {
		return page{}, true, s.refused(err)
	}
	if size != nil {
		s.total.Add(size.integer.Val())
		s.sized = true
	}
	var names []string
	names, s.cursor = scan.Val()
	if s.size.most = maxCount; s.nearby() {
		s.size.most = min(maxCount, float64(warmNames*count)/float64(max(1, len(names))))
	}
	s.size.learn(count, s.wire.longest, turn.budget(time.Duration(s.rtt.Load())))
	s.steps.Add(1)
	s.ledger.scanned(s.pass, len(names))
	return page{names: names, visited: max(count, len(names))}, s.cursor == 0, nil
}

// refused returns nil if the cause is only that the server's databases end before this one.
func (s *scanner) refused(err error) error {
	text := err.Error()
	noSuchDB := s.db > 0 && (strings.Contains(text, "out of range") || strings.Contains(text, "cluster mode"))
	switch {
	case noSuchDB && !s.firstDB:
		s.missing = true
		return nil
	case noSuchDB:
		return s.fatal(fmt.Errorf("%s has no database %d: %w", s.node.Addr, s.db, errors.New(strings.TrimPrefix(text, "failed to initialize connection options: "))))
	case upstream.Broken(err) || upstream.Unready(err):
		return fmt.Errorf("SCAN: %w", err)
	}
	return s.fatal(fmt.Errorf("%s refused SCAN: %w", s.node.Addr, err))
}
