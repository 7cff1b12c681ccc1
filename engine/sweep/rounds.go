package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	// maxRounds bounds how often a changing topology may send a sweep round again.
	maxRounds = 9
	// lagPatience is how many times longer than for a fault a sweep waits for a replica that is alive.
	lagPatience = 15
)

// rounds sweeps every primary at once, and again until a round finds nothing left to do.
//
// That last round is what makes "done" true. It starts when every witness agrees on the primaries, and
// looks at each after all have finished, so one that was restarted, replaced or given keys meanwhile is found out.
func (s *Sweep) rounds(ctx context.Context) error {
	defer s.eachShard(func(sh *shard) { sh.witness.close() })
	var topology *upstream.Topology
	for round := range maxRounds {
		var err error
		// A lone server stays one for as long as it is the same process, which the round looks at.
		if round == 0 || topology.Managed || s.job.memory.changes.Load() > 0 {
			topology, err = s.settledTopology(ctx, round > 0)
		}
		if err == nil {
			err = s.assign(topology)
		}
		if err == nil && round == 0 {
			err = s.begin(ctx, topology)
		}
		if err != nil {
			return err
		}
		changes := s.job.memory.changes.Load()
		s.eachShard(func(sh *shard) { sh.run(ctx) })
		if ctx.Err() != nil || s.job.trial.isOver() {
			return context.Cause(ctx)
		}
		unconfirmed := slices.ContainsFunc(s.shards, func(sh *shard) bool { return sh.state != confirmed })
		if err := s.unfinished(); err != nil || !unconfirmed && changes == s.job.memory.changes.Load() {
			return err
		}
	}
	return errors.New("the primaries kept changing (a failover, or slots being moved), so keys may be left; run it again when they are steady")
}

// settledTopology waits out a failover. Once the sweep has begun, it also waits for servers that do not answer.
func (s *Sweep) settledTopology(ctx context.Context, begun bool) (topology *upstream.Topology, err error) {
	err = s.job.retry(ctx, func() (again bool, err error) {
		topology, err = s.job.upstream.Settled(ctx)
		return err != nil && (begun || errors.Is(err, upstream.ErrUnsettled)), err
	})
	if err != nil && begun {
		err = fmt.Errorf("the sweep could not be confirmed, and keys may be left: %w", err)
	}
	return topology, err
}

// assign has a shard for each primary, and keeps those that it had.
func (s *Sweep) assign(topology *upstream.Topology) error {
	var shards []*shard
	for _, old := range s.shards {
		if old.state != retired && slices.Contains(topology.Primaries, old.lane.Node) {
			old.topology = topology
			shards = append(shards, old)
		} else if err := old.retire(); err != nil {
			return err
		}
	}
	manners := pace.Manners{Gate: s.job.gate, Warn: s.job.ledger.explain}
	if !s.job.plan.Dry {
		manners.ReplicaPatience = lagPatience * s.job.patience
	}
	for _, node := range topology.Primaries {
		if slices.ContainsFunc(shards, func(sh *shard) bool { return sh.lane.Node == node }) {
			continue
		}
		if s.shards != nil {
			s.job.ledger.explain(node.Addr + " became a primary during the sweep and was scanned from the start, so some keys may be counted twice")
		}
		shards = append(shards, &shard{job: s.job, lane: s.target.nodes.Lane(node, manners), witness: witness{node: node}, topology: topology})
	}
	s.target.nodes.Shards.Add(int64(len(shards) - len(s.shards)))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shards = shards
	return nil
}

func (s *Sweep) eachShard(work func(*shard)) {
	safely := func(sh *shard) {
		defer s.job.survive()
		work(sh)
	}
	var group sync.WaitGroup
	for i, sh := range s.shards {
		if i < len(s.shards)-1 {
			group.Go(func() { safely(sh) })
		} else {
			safely(sh)
		}
	}
	group.Wait()
}

// begin looks at every primary before any is written to, so that a refusal changes nothing.
func (s *Sweep) begin(ctx context.Context, topology *upstream.Topology) (err error) {
	s.eachShard(func(sh *shard) {
		err := sh.connect(ctx)
		if upstream.Final(err) {
			s.job.abort(err)
		} else if err != nil {
			sh.looked = false // its first attempt will try again
		}
	})
	names := slices.Clone(topology.Names)
	for _, sh := range s.shards {
		if sh.server != nil {
			names = append(names, sh.server.info.History...)
		}
	}
	switch plan := s.job.plan; {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.job.undo != nil:
		return s.beginUndo(names)
	case plan.Backup && !plan.Dry:
		s.job.backup, err = s.job.config.Backup(names)
		if err != nil {
			return fmt.Errorf("the backup could not be started: %w", err)
		}
	}
	return s.introduce(ctx, topology)
}

func (s *Sweep) unfinished() error {
	var left []string
	for _, sh := range s.shards {
		if sh.state == failed {
			left = append(left, fmt.Sprintf("%s was not finished (about %d%% scanned): %v", sh.lane.Node.Addr, min(99, sh.progress.percent()), sh.failure))
		}
	}
	if left == nil {
		return nil
	}
	return errors.New(strings.Join(left, "; "))
}
