package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// maxRounds bounds how often a changing topology may send a sweep round again.
const maxRounds = 6

// rounds sweeps every primary at once, and again until a round finds nothing left to do.
//
// That last round is what makes "done" true: it looks at every primary after all have
// finished, so one that was restarted, replaced or given keys meanwhile is swept again.
func (s *Sweep) rounds(ctx context.Context) error {
	topology, err := s.target.up.Refresh(ctx)
	if err != nil {
		return err
	}
	for round := 0; ; round++ {
		shards := s.assign(topology)
		if round == 0 {
			if err := s.begin(ctx, topology, shards); err != nil {
				return err
			}
		}
		s.each(shards, func(sh *shard) { sh.run(ctx) })
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		worked := slices.ContainsFunc(shards, func(sh *shard) bool { return sh.worked })
		switch {
		case s.trial && s.enough.Load():
			return nil
		case !worked || s.enough.Load():
			return unfinished(shards)
		case round == maxRounds:
			return errors.New("the primaries kept changing (a failover, or slots being moved), so keys that moved may be left; run it again when they are steady")
		}
		if topology, err = s.refresh(ctx, shards); err != nil {
			return err
		}
	}
}

// assign returns a shard for each primary, and keeps those that it had.
func (s *Sweep) assign(topology *upstream.Topology) []*shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	var shards []*shard
	for _, node := range topology.Primaries {
		at := slices.IndexFunc(s.shards, func(sh *shard) bool { return sh.node == node && !sh.retired })
		if at < 0 {
			if s.shards != nil {
				s.ledger.explain(node.Addr + " became a primary during the sweep and was scanned from the start, so some keys may be counted twice")
			}
			shards = append(shards, newShard(s, node))
		} else {
			shards = append(shards, s.shards[at])
		}
		shards[len(shards)-1].topology = topology
	}
	s.shards = shards
	return shards
}

func (s *Sweep) each(shards []*shard, work func(*shard)) {
	var group sync.WaitGroup
	for _, sh := range shards[1:] {
		group.Go(func() { s.protect(func() { work(sh) }) })
	}
	s.protect(func() { work(shards[0]) })
	group.Wait()
}

// begin looks at every primary before any is written to, so that a refusal changes nothing.
func (s *Sweep) begin(ctx context.Context, topology *upstream.Topology, shards []*shard) (err error) {
	s.each(shards, func(sh *shard) {
		if sh.connect(ctx) != nil {
			sh.disconnect() // its first attempt will try again
		}
	})
	names := slices.Clone(topology.Names)
	for _, sh := range shards {
		names = append(names, sh.info.History...)
	}
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case s.config.Undo != nil:
		made := s.config.Undo.Header.Upstream
		if !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(made, name) }) {
			err = fmt.Errorf("the backup was made on another upstream, known as %s; undo it there", rules.Brief(strings.Join(made[:min(1, len(made))], "")))
		}
	case s.plan.Backup && !s.plan.Dry:
		if s.backup, err = s.config.Backup(names); err != nil {
			err = fmt.Errorf("the backup could not be started: %w", err)
		}
	}
	if err != nil {
		s.each(shards, (*shard).disconnect)
	}
	return err
}

// refresh asks for the topology until patience runs out.
func (s *Sweep) refresh(ctx context.Context, shards []*shard) (*upstream.Topology, error) {
	deadline := time.Now().Add(s.target.Patience)
	// Patience has been spent once already.
	if failed := unfinished(shards); failed != nil {
		return nil, failed
	}
	for {
		topology, err := s.target.up.Refresh(ctx)
		if err == nil {
			return topology, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the sweep could not be confirmed, and keys may be left: %w", err)
		}
		if err := sleep(ctx, longestBackoff); err != nil {
			return nil, err
		}
	}
}

func unfinished(shards []*shard) error {
	var left []string
	for _, sh := range shards {
		if sh.failure != nil {
			left = append(left, fmt.Sprintf("%s was not finished (about %d%% scanned): %v", sh.node.Addr, min(99, sh.progress()), sh.failure))
		}
	}
	if left == nil {
		return nil
	}
	return errors.New(strings.Join(left, "; "))
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
