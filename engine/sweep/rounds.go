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
	"github.com/redsweep/redsweep/rules/text"
)

// maxRounds bounds how often a changing topology may send a sweep round again.
const maxRounds = 8

// rounds sweeps every primary at once, and again until a round finds nothing left to do.
//
// That last round is what makes "done" true. It starts when every witness agrees on the primaries, and
// looks at each after all have finished, so one that was restarted, replaced or given keys meanwhile is found out.
func (s *Sweep) rounds(ctx context.Context) error {
	defer func() { s.each(s.shards, (*shard).disconnect) }()
	for round := 0; round <= maxRounds; round++ {
		topology, err := s.settledTopology(ctx, round > 0)
		if err != nil {
			return err
		}
		shards, changes := s.assign(topology), s.changes.Load()
		if round == 0 {
			if err := s.begin(ctx, topology, shards); err != nil {
				return err
			}
		}
		s.each(shards, func(sh *shard) { sh.run(ctx) })
		switch failed := unfinished(shards); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case s.trial && s.enough.Load():
			return nil
		case failed != nil:
			return failed
		case changes == s.changes.Load() && !slices.ContainsFunc(shards, func(sh *shard) bool { return sh.worked }):
			return nil
		}
	}
	return errors.New("the primaries kept changing (a failover, or slots being moved), so keys may be left; run it again when they are steady")
}

// settledTopology waits out a failover. Once the sweep has begun, it also waits for servers that do not answer.
func (s *Sweep) settledTopology(ctx context.Context, begun bool) (*upstream.Topology, error) {
	deadline := time.Now().Add(s.target.Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestBackoff) {
		topology, err := s.target.up.Settled(ctx)
		spent := time.Now().After(deadline)
		switch {
		case err == nil || !begun && (spent || !errors.Is(err, upstream.ErrUnsettled)):
			return topology, err
		case spent:
			return nil, fmt.Errorf("the sweep could not be confirmed, and keys may be left: %w", err)
		}
		if err := s.gate.wait(ctx, WaitFault, pause); err != nil {
			return nil, err
		}
	}
}

// assign returns a shard for each primary, and keeps those that it had.
func (s *Sweep) assign(topology *upstream.Topology) []*shard {
	var shards []*shard
	for _, old := range s.shards {
		if old.retired || !slices.Contains(topology.Primaries, old.node) {
			old.retire()
		} else {
			shards = append(shards, old)
		}
	}
	for _, node := range topology.Primaries {
		if slices.ContainsFunc(shards, func(sh *shard) bool { return sh.node == node }) {
			continue
		}
		if s.shards != nil {
			s.ledger.explain(node.Addr + " became a primary during the sweep and was scanned from the start, so some keys may be counted twice")
		}
		shards = append(shards, newShard(s, node))
	}
	for _, sh := range shards {
		sh.topology = topology
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shards = shards
	return shards
}

// serverChanged is told that writes which a server confirmed may be gone. Nothing that the sweep
// remembers holds any longer, so it either starts again or, where that could do harm, fails.
func (s *Sweep) serverChanged(how string) error {
	const doubt = "%s during the sweep, so any of the changes that it confirmed may be lost, and its other keys were not reached; %s, so it was not started again"
	switch s.plan.Rerun() {
	case rules.RewritesKeys:
		return s.fatal(fmt.Errorf(doubt, how, "this sweep is not safe to repeat"))
	case rules.ExceedsLimit:
		return s.fatal(fmt.Errorf(doubt, how, "a second pass could go beyond LIMIT"))
	}
	if s.undo != nil {
		s.undo.Retract()
	}
	s.changes.Add(1)
	return nil
}

// stillStands reports whether the primaries are the processes that the sweep has been writing to.
func (s *Sweep) stillStands(ctx context.Context) bool {
	topology, err := s.target.up.Settled(ctx)
	return err == nil && !slices.ContainsFunc(s.shards, func(sh *shard) bool {
		return sh.started && (!slices.Contains(topology.Primaries, sh.node) || !sh.stillStands(ctx))
	})
}

func (s *Sweep) each(shards []*shard, work func(*shard)) {
	if len(shards) == 0 {
		return
	}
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
		return context.Cause(ctx)
	case s.undo != nil:
		made := s.config.Undo.Header.Upstream
		if !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(made, name) }) {
			return fmt.Errorf("the backup was made on another upstream, known as %s; undo it there", text.Brief(strings.Join(made[:min(1, len(made))], "")))
		}
		if s.undoing = !s.plan.Dry; s.undoing {
			s.undo.Begin()
		}
	case s.plan.Backup && !s.plan.Dry:
		if s.backup, err = s.config.Backup(names); err != nil {
			return fmt.Errorf("the backup could not be started: %w", err)
		}
	}
	return nil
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
