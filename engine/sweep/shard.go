package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	// A server that answers and then fails this often in a row is not about to recover.
	maxRefusals = 5
	maxStarts   = 11
)

// shard is a sweep's work on one primary. It outlives connections: after a fault
// it goes on where it was if the server is the same process, and starts over if not.
type shard struct {
	job      *job
	lane     *pace.Lane
	witness  witness
	topology *upstream.Topology // of this round
	progress progress

	state   shardState
	looked  bool // at the server, since the last fault
	failure error
	starts  int

	// Since it last started.
	server     *server
	checkpoint checkpoint
	dbs        []int // still to be finished
	pass       *pass // over dbs[0]
}

// progress is an estimate, in keys.
type progress struct {
	visited, total atomic.Int64
	steps          atomic.Int64 // that succeeded
}

func (p *progress) percent() int { return int(min(100, 100*p.visited.Load()/max(1, p.total.Load()))) }

// run makes attempts until the shard is finished, is no longer a primary, or has failed. Each step that succeeds renews its patience.
func (sh *shard) run(ctx context.Context) {
	err := sh.attempt(ctx)
	for steps := int64(-1); sh.mayRecover(ctx, err) && steps != sh.progress.steps.Load(); {
		steps = sh.progress.steps.Load()
		refusals := 0
		err = sh.job.retry(ctx, func() (again bool, err error) {
			if sh.isReplaced(ctx) {
				sh.state = sh.state.after(replaced)
				return false, nil
			}
			err = sh.attempt(ctx)
			if _, refused := errors.AsType[answeredError](err); refused {
				refusals++
			}
			return sh.mayRecover(ctx, err) && refusals < maxRefusals && steps == sh.progress.steps.Load(), err
		})
	}
	if upstream.Final(err) {
		sh.job.abort(err)
	} else if err != nil {
		sh.state, sh.failure = sh.state.after(gaveUp), err
	}
}

func (sh *shard) mayRecover(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !upstream.Final(err) && sh.starts <= maxStarts && !sh.job.trial.isOver()
}

func (sh *shard) isReplaced(ctx context.Context) bool {
	if !sh.topology.Managed {
		return false
	}
	topology, err := sh.job.upstream.Refresh(ctx)
	return err == nil && !slices.Contains(topology.Primaries, sh.lane.Node)
}

// answeredError is a failure on a server that was there, was not starting or busy, and that nothing will replace.
type answeredError struct{ error }

func (e answeredError) Unwrap() error { return e.error }

func (sh *shard) attempt(ctx context.Context) (err error) {
	if sh.state != sweeping || !sh.looked {
		err = sh.connect(ctx)
	}
	if err == nil && sh.state == sweeping {
		err = sh.sweep(ctx)
		if code := upstream.Code(err); err != nil && !sh.topology.Managed && code != "LOADING" && code != "BUSY" {
			err = answeredError{err}
		}
	}
	if err != nil {
		sh.state, sh.looked = sh.state.after(faulted), false
		sh.witness.close()
		sh.lane.Node.DropIdle() // the address may lead to a new primary by now, but no old connection does
		sh.lane.Say(fmt.Sprintf("waiting for %s to recover: %v", sh.lane.Node.Addr, err))
	}
	return err
}

// sweep makes the passes that are left.
func (sh *shard) sweep(ctx context.Context) (err error) {
	for ; len(sh.dbs) > 0 && (sh.pass != nil || !sh.job.limits.enough.Load()); sh.dbs, sh.pass = sh.dbs[1:], nil {
		if sh.pass == nil {
			again := sh.starts > 1 || sh.job.memory.changes.Load() > 0
			sh.pass = newPass(ctx, sh.job, sh.server, sh.lane, &sh.progress, sh.dbs[0], again)
		}
		err = sh.pass.run(ctx)
		if errors.Is(err, source.ErrNoDatabase) {
			err = sh.noDatabase(err)
			break // and there are no higher ones
		}
		if err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	sh.state, sh.dbs, sh.pass = sh.state.after(finishedPasses), nil, nil
	sh.progress.total.Store(1)
	sh.progress.visited.Store(1)
	return sh.witness.renew(ctx, sh.server.info)
}

// noDatabase is an error for the first database that was named, so that a mistyped number is no empty result.
func (sh *shard) noDatabase(err error) error {
	db := sh.dbs[0]
	if db == sh.databases()[0] {
		return upstream.Finalf("%w", err)
	}
	if !sh.job.plan.Databases().All && !sh.topology.Cluster {
		sh.job.ledger.explain(fmt.Sprintf("%s has no database %d or higher", sh.lane.Node.Addr, db))
	}
	return nil
}

// connect looks at the server, and decides where to go on from.
func (sh *shard) connect(ctx context.Context) error {
	info, change, err := sh.witness.look(ctx, sh.server)
	switch {
	case err != nil:
		return err
	case info.Replica && (sh.topology.Managed || sh.server != nil && !sh.job.plan.Dry):
		return errors.New("it is a replica now")
	case change != "":
		if err := sh.job.serverChanged(change); err != nil {
			return err
		}
		sh.checkpoint.void = true
	}
	now, err := sh.takeCheckpoint(ctx)
	if err != nil {
		return err
	}
	sh.lane.Say("")
	sh.looked = true
	unchanged := sh.server != nil && sh.checkpoint == now
	if unchanged && (sh.state == sweeping || !sh.server.redirected.Load()) {
		sh.state = sh.state.after(foundUnchanged)
		return nil
	}
	if err := sh.examine(ctx, info, now.mark); err != nil {
		return err
	}
	sh.checkpoint = now
	sh.startOver()
	return nil
}

// checkpoint is what must stay the same for a shard's work to count.
type checkpoint struct {
	void    bool // its server has changed
	mark    upstream.Mark
	share   uint64 // of a cluster's slots
	changes int64  // in an undo, whose marks a change of any server takes back
}

func (sh *shard) takeCheckpoint(ctx context.Context) (checkpoint, error) {
	now := sh.checkpoint
	now.void = false
	if sh.job.undo != nil {
		now.changes = sh.job.memory.changes.Load()
	}
	// Slots are compared once the passes are finished. Those that moved do not matter once LIMIT is reached.
	goesOn := sh.server != nil && now == sh.checkpoint
	if !sh.topology.Cluster || goesOn && (sh.state == sweeping || sh.job.limits.enough.Load()) {
		return now, nil
	}
	mark, err := sh.lane.Node.Mark(ctx)
	switch {
	case upstream.Absent(err):
		return now, upstream.Finalf("%w", err)
	case err == nil && goesOn && mark.Moving != "":
		return now, fmt.Errorf("slot %s is being moved, and keys that move may be missed", mark.Moving)
	}
	now.mark, now.share = mark, sh.topology.Share(sh.lane.Node)
	return now, err
}

// examine finds what the server can do, and refuses a plan that it cannot serve safely.
func (sh *shard) examine(ctx context.Context, info upstream.Info, mark upstream.Mark) error {
	job := sh.job
	s := &server{node: sh.lane.Node, topology: sh.topology, info: info, mark: mark}
	sh.lane.Resume(info)
	if err := s.probe(ctx, sh.lane, job.plan); err != nil {
		return err
	}
	if err := s.refusal(job.plan, job.trial != nil); err != nil {
		return upstream.Finalf("refused for %s: %w", s.node.Addr, err)
	}
	if job.trial.wouldSpoil(job.plan, info.NoTouch) {
		if anyRule(job.plan, job.plan.DoubtsLookups) {
			return upstream.Finalf("refused: a first look at whether exists() and has() find anything would reset the idle times that the job tests; " +
				"check their names with a dry run that has no idle, and then add FORCE ORPHANS")
		}
		job.limits.enough.Store(true)
	}
	if err := sh.examineForReport(ctx, s); err != nil {
		return err
	}
	sh.server = s
	return nil
}

func (sh *shard) startOver() {
	sh.starts++
	if sh.starts > 1 {
		sh.job.ledger.explain(sh.lane.Node.Addr + " changed during the sweep and was scanned again, so some keys may be counted twice")
	}
	sh.pass.abandon()
	sh.state, sh.dbs, sh.pass = sh.state.after(startedOver), sh.databases(), nil
	var total int64
	for _, db := range sh.dbs {
		if sh.job.undo != nil {
			total += sh.job.undo.Pending
		} else {
			total += sh.server.info.Keyspace[db].Keys
		}
	}
	sh.progress.total.Store(total)
	sh.progress.visited.Store(0)
}

// retire ends the shard of a node that is no longer a primary.
func (sh *shard) retire() error {
	sh.witness.close()
	sh.pass.abandon()
	sh.job.ledger.reporter.forget(sh.lane.Node)
	if sh.server == nil {
		return nil
	}
	return sh.job.serverChanged(sh.lane.Node.Addr + " stopped being a primary")
}

// databases lists those that may have work. The first that was named is always among them.
func (sh *shard) databases() []int {
	if sh.job.undo != nil {
		return sh.job.undo.DBs
	}
	if sh.server.oneDatabase {
		return []int{0}
	}
	const most = 1 << 16
	chosen, known := sh.job.plan.Databases(), sh.server.info.Keyspace
	if chosen.All {
		chosen.List = slices.AppendSeq([]int{0}, maps.Keys(known))
		for db := 1; known == nil && db < most; db++ {
			chosen.List = append(chosen.List, db) // the first that the server refuses ends the list
		}
		slices.Sort(chosen.List)
	}
	first := chosen.List[0]
	return slices.DeleteFunc(slices.Compact(chosen.List), func(db int) bool { return db != first && known != nil && known[db].Keys == 0 })
}
