package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/fact"
)

const (
	longestBackoff = 400 * time.Millisecond
	// A server that answers and then fails this often in a row is not about to recover.
	maxRefusals = 5
	maxRestarts = 10
)

// shard is a sweep's work on one primary. It outlives connections: after a fault
// it goes on where it was if the server is the same process, and starts over if not.
type shard struct {
	*Sweep
	node     *upstream.Node
	topology *upstream.Topology
	pacer    *pacer
	clock    *clock // for an explicit LOAD

	conn     *upstream.Conn
	info     upstream.Info
	features upstream.Feature
	can      fact.Abilities
	// refusesGuards means, in a dry run, that the server is too full for MULTI.
	refusesGuards bool
	mark          upstream.Mark
	share         uint64 // of the slots, by the topology that it started with
	startedAfter  int64  // that many of the sweep's changes

	looked   bool // in this round, on this connection
	started  bool
	dbs      []int // still to be finished
	firstDB  bool  // dbs[0] is the first that was asked for
	pass     *pass // over dbs[0]
	restarts int

	worked, retired bool
	failure         error

	rtt            atomic.Int64 // the quickest round trip so far
	steps          atomic.Int64 // that succeeded
	visited, total atomic.Int64 // keys, estimated
	restorable     atomic.Int64 // the largest DUMP that the server is known to take
	pretended      atomic.Int64 // bytes that a dry undo would have added
	oneSlot        atomic.Bool  // a command may name keys of one slot only
	redirected     atomic.Bool
	waiting        atomic.Pointer[string]
}

func newShard(s *Sweep, node *upstream.Node) *shard {
	return &shard{Sweep: s, node: node, pacer: s.target.pacer(node), clock: newClock()}
}

func (sh *shard) progress() int { return int(min(100, 100*sh.visited.Load()/max(1, sh.total.Load()))) }

// run makes attempts until the shard is finished, is no longer a primary, or has failed.
func (sh *shard) run(ctx context.Context) {
	sh.worked = false
	var since time.Time
	var steps int64
	var tries, refusals int
	for {
		err := sh.attempt(ctx)
		sh.looked = false
		if err == nil || ctx.Err() != nil || sh.trial && sh.enough.Load() {
			return
		}
		answered := sh.conn != nil
		sh.disconnect()
		sh.worked = true   // time passes, so the round's topology is no longer proof of anything
		sh.node.DropIdle() // the address may lead to a new primary by now, but no old connection does
		if now := sh.steps.Load(); tries == 0 || now != steps {
			since, steps, tries, refusals = time.Now(), now, 0, 0
		}
		tries++
		if code := upstream.Code(err); answered && !sh.topology.Managed && code != "LOADING" && code != "BUSY" {
			refusals++
		}
		why := fmt.Sprintf("waiting for %s to recover: %v", sh.node.Addr, err)
		sh.waiting.Store(&why)
		spent := func() bool { return time.Since(since) > sh.target.Patience }
		if refusals == maxRefusals || sh.restarts > maxRestarts || spent() {
			sh.failure = err
			return
		}
		if sh.gate.wait(ctx, WaitFault, min(longestBackoff, 10*time.Millisecond<<min(tries, 10))) != nil || sh.replaced(ctx) {
			return
		}
		if spent() {
			sh.failure = err
			return
		}
	}
}

// replaced retires the shard if its node is no longer a primary. The next round sweeps the new one.
func (sh *shard) replaced(ctx context.Context) bool {
	if !sh.topology.Managed {
		return false
	}
	topology, err := sh.target.up.Refresh(ctx)
	if err != nil || slices.Contains(topology.Primaries, sh.node) {
		return false
	}
	sh.retired = true
	return true
}

// retire ends the shard of a node that is no longer a primary.
func (sh *shard) retire() {
	sh.disconnect()
	sh.abandonPass()
	if sh.started {
		_ = sh.serverChanged(sh.node.Addr + " stopped being a primary") // an error has aborted the sweep
	}
}

func (sh *shard) attempt(ctx context.Context) error {
	if !sh.looked {
		if err := sh.connect(ctx); err != nil {
			sh.disconnect()
			return err
		}
	}
	sh.waiting.Store(nil)
	for len(sh.dbs) > 0 && (sh.pass != nil || !sh.enough.Load()) {
		sh.worked = true
		if sh.pass == nil {
			sh.pass = newPass(sh, sh.dbs[0])
		}
		if err := sh.pass.run(ctx); err != nil {
			return err
		}
		if sh.pass.missing {
			break // and so are all higher ones
		}
		sh.pass, sh.dbs, sh.firstDB = nil, sh.dbs[1:], false
	}
	sh.pass, sh.dbs = nil, nil
	sh.total.Store(1)
	sh.visited.Store(1)
	return sh.keepWitness(ctx)
}

// keepWitness keeps a connection until the next round. Where the server has no run id, only that it
// still stands then shows the process to be the same. The old one may have been closed as idle.
func (sh *shard) keepWitness(ctx context.Context) (err error) {
	if sh.info.RunID == "" && sh.conn.HungUp() {
		sh.disconnect()
		sh.conn, err = sh.node.Lease(ctx, 0)
	}
	return err
}

// look reads INFO, and says how the server has changed since the shard started, if it has.
func (sh *shard) look(ctx context.Context) (info upstream.Info, change string, err error) {
	witnessed := sh.conn != nil && !sh.conn.HungUp()
	if !witnessed {
		sh.disconnect()
		if sh.conn, err = sh.node.Lease(ctx, 0); err != nil {
			return info, "", err
		}
	}
	switch info, err = upstream.ReadInfo(sh.conn); {
	case err != nil:
	case info.Loading:
		err = errors.New("it is loading its data")
	case info.Replica && (sh.topology.Managed || sh.started && !sh.plan.Dry):
		err = errors.New("it is a replica now")
	case !sh.started:
	case !info.Continues(sh.info):
		change = sh.node.Addr + " was restarted or replaced"
	case info.RunID == "" && !witnessed:
		change = sh.node.Addr + " lost our connection, and with no run id from INFO it may have been restarted"
	}
	return info, change, err
}

func (sh *shard) stillStands(ctx context.Context) bool {
	defer sh.disconnect()
	_, change, err := sh.look(ctx)
	return err == nil && change == ""
}

// connect looks at the server, and decides where to go on from.
func (sh *shard) connect(ctx context.Context) error {
	info, change, err := sh.look(ctx)
	if err != nil {
		return err
	}
	if change != "" {
		if err := sh.serverChanged(change); err != nil {
			return err
		}
	}
	finished := sh.started && len(sh.dbs) == 0
	// An undo's marks are the whole sweep's, and a change of any server takes them all back.
	fresh := !sh.started || change != "" || sh.undo != nil && sh.startedAfter != sh.changes.Load()
	mark := sh.mark
	if sh.topology.Cluster && (fresh || finished && !sh.enough.Load()) {
		if mark, err = sh.node.Mark(ctx); upstream.Absent(err) {
			return sh.fatal(err)
		} else if err != nil {
			return err
		}
		if finished && mark.Moving != "" {
			return fmt.Errorf("slot %s is being moved, and keys that move may be missed", mark.Moving)
		}
		fresh = fresh || mark != sh.mark || sh.share != sh.topology.Share(sh.node) || sh.redirected.Load()
	}
	if fresh {
		if err := sh.examine(info); err != nil {
			return err
		}
		sh.info, sh.mark = info, mark
		sh.startOver()
	}
	sh.looked = true
	return nil
}

func (sh *shard) disconnect() {
	if sh.conn != nil {
		sh.conn.Release()
		sh.conn = nil
	}
}

func (sh *shard) startOver() {
	if sh.started {
		sh.restarts++
		sh.ledger.explain(sh.node.Addr + " changed during the sweep and was scanned again, so some keys may be counted twice")
	}
	sh.abandonPass()
	sh.started, sh.firstDB = true, true
	sh.share, sh.startedAfter = sh.topology.Share(sh.node), sh.changes.Load()
	sh.redirected.Store(false)
	sh.oneSlot.Store(sh.topology.Cluster)
	sh.dbs = sh.databases()
	var total int64
	for _, db := range sh.dbs {
		total += sh.info.Keyspace[db].Keys
	}
	if sh.undo != nil {
		total = sh.undo.Pending * int64(len(sh.dbs))
	}
	sh.total.Store(total)
	sh.visited.Store(0)
}

func (sh *shard) abandonPass() {
	if sh.pass != nil {
		sh.pass.abandon()
		sh.pass = nil
	}
}

// databases lists those that may have work. The first that was named is always
// among them, so that a mistyped number is an error and not an empty result.
func (sh *shard) databases() []int {
	if sh.undo != nil {
		return sh.undo.DBs
	}
	const most = 1 << 16
	var dbs []int
	chosen, known := sh.plan.Databases(), sh.info.Keyspace
	if chosen.All {
		chosen.List = []int{0}
		for db := range known {
			chosen.List = append(chosen.List, db)
		}
		for db := 1; known == nil && db < most; db++ {
			chosen.List = append(chosen.List, db) // the first that the server refuses ends the list
		}
		slices.Sort(chosen.List)
	}
	for i, db := range slices.Compact(chosen.List) {
		if i == 0 || known == nil || known[db].Keys > 0 {
			dbs = append(dbs, db)
		}
	}
	return dbs
}

func (sh *shard) nearby() bool { return time.Duration(sh.rtt.Load()) < 200*time.Microsecond }

// observe takes in the time of a round trip, and returns the part of it that our commands took.
func (sh *shard) observe(elapsed time.Duration) time.Duration {
	rtt := time.Duration(sh.rtt.Load())
	if rtt == 0 || elapsed < rtt {
		rtt = elapsed
		sh.rtt.Store(int64(rtt))
	}
	const leastCost = 20 * time.Microsecond // reading and answering
	return max(0, elapsed-sh.delay()) + leastCost
}

func (sh *shard) delay() time.Duration {
	return time.Duration(max(sh.rtt.Load(), sh.pacer.delay.Load()))
}
