package sweep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// server is what one server process has shown a sweep. A shard that starts over makes a new one.
type server struct {
	node     *upstream.Node
	topology *upstream.Topology
	info     upstream.Info
	mark     upstream.Mark
	features upstream.Feature
	can      fact.Abilities
	// spoilsIdle means that our own reads would reset an idle time that the plan tests. A key then gets one try, alone under WATCH.
	spoilsIdle bool
	// refusesGuards means, in a dry run, that it is too full for MULTI.
	refusesGuards bool
	// repointed means that it has been made a replica or a primary by a command. It is asked only if idle times matter.
	repointed bool
	// oneDatabase means that a report which was given no database can reach only the first.
	oneDatabase bool

	redirected      atomic.Bool  // some key was not there to be had
	restorable      atomic.Int64 // the largest DUMP that it is known to take
	pretended       atomic.Int64 // bytes that a dry undo would have added
	evictionWarning sync.Once
}

// probe finds what the server can do for the plan.
func (s *server) probe(ctx context.Context, lane *pace.Lane, plan *rules.Plan) error {
	memory, wanted := s.info.Memory, wantedFeatures(plan, s.info)
	mayBeFull := plan.Dry && memory.Limit > 0 && memory.Used > memory.Limit
	testsIdle := uses(plan, fact.Idle)
	ask := func(conn *upstream.Conn) (err error) {
		if testsIdle {
			calls, _ := upstream.ReadCalls(conn) // a server that refuses it has other signs, or none
			s.repointed = calls.Repointed > 0
		}
		s.features, err = upstream.Probe(conn, wanted)
		if mayBeFull && err == nil {
			s.refusesGuards = upstream.Code(upstream.TransactionRefusal(conn)) == "OOM"
		}
		return err
	}
	if wanted != 0 || mayBeFull || testsIdle {
		if err := lane.Examine(ctx, ask); err != nil {
			return err
		}
	}
	s.can = fact.Abilities{
		// A dry run tries no write. The conditions came to Redis with PEXPIRETIME.
		Conditions:   s.features.Has(upstream.Conditions) || plan.Dry && s.features.Has(upstream.Deadlines),
		Memory:       s.features.Has(upstream.Sizes),
		Restore:      s.features.Has(upstream.Restore),
		DeleteIfSame: s.features.Has(upstream.DelEx | upstream.DelIfEq),
		NoTouch:      s.info.NoTouch,
		EvictsByTTL:  memory.EvictsByTTL(),

		FaultyMinID:     wanted.Has(upstream.TrueMinID) && !s.features.Has(upstream.TrueMinID),
		SummedDeadlines: !s.features.Has(upstream.Deadlines),
	}
	touches := func(r *rules.Rule) bool { return r.Touches() || r.Backup && !plan.Dry }
	s.spoilsIdle = !s.info.NoTouch && testsIdle && anyRule(plan, touches)
	return nil
}

func wantedFeatures(plan *rules.Plan, info upstream.Info) (wanted upstream.Feature) {
	givesTTL := anyRule(plan, (*rules.Rule).GivesTTL)
	if givesTTL && plan.Dry || plan.Backup || plan.Form == rules.Undo {
		wanted |= upstream.Deadlines
	}
	if givesTTL && !plan.Dry {
		wanted |= upstream.Conditions
	}
	if uses(plan, fact.Size) || plan.Form == rules.Report {
		wanted |= upstream.Sizes
	}
	if plan.Backup || plan.Form == rules.Undo {
		wanted |= upstream.Sizes | upstream.Samples
	}
	if plan.Backup {
		wanted |= upstream.Restore
	}
	if anyRule(plan, func(r *rules.Rule) bool { return r.Trims() && r.Type == "stream" }) {
		wanted |= upstream.TrueMinID
	}
	if !plan.Dry && anyRule(plan, func(r *rules.Rule) bool { return r.Deletes() && r.Uses(fact.Value) && !r.Backup }) {
		wanted |= upstream.DelEx | upstream.DelIfEq
	}
	if info.Keyspace == nil && (givesTTL || uses(plan, fact.TTL) || plan.Form == rules.Report) {
		wanted |= upstream.FieldTTLs
	}
	if anyRule(plan, func(r *rules.Rule) bool { return r.RecordsElements() && r.Type == "hash" }) {
		wanted |= upstream.FieldTTLs // INFO may be too old to show the first
	}
	return wanted
}

// refusal says why the server cannot serve the plan safely.
func (s *server) refusal(plan *rules.Plan, trial bool) error {
	switch {
	case s.info.Replica && !plan.Dry:
		return errors.New("it is a replica; point redsweep at the primary")
	case uses(plan, fact.Size) && !s.can.Memory:
		return errors.New("size needs MEMORY USAGE, which this server lacks or denies to our user")
	case !s.can.Restore && anyRule(plan, func(r *rules.Rule) bool { return r.Backup && r.Deletes() }):
		return errors.New("BACKUP could not be undone: this server lacks RESTORE with ABSTTL, or denies it to our user")
	case !uses(plan, fact.Idle):
		return nil
	}
	policy := s.info.Memory.Policy
	wary := anyRule(plan, func(r *rules.Rule) bool { return r.Uses(fact.Idle) && r.Force&safeguard.Idle == 0 })
	switch {
	case strings.HasSuffix(policy, "-lfu"):
		return errors.New("idle is not tracked under an LFU maxmemory-policy")
	case wary && strings.HasSuffix(policy, "-lrm"):
		return errors.New("under an LRM maxmemory-policy reads do not reset idle; add FORCE IDLE to use it as the time since the last write")
	case wary && !s.info.Known:
		return errors.New("without INFO we cannot tell whether it was once a replica, whose idle times are too long; allow INFO, or add FORCE IDLE")
	case s.info.Known && policy == "":
		return errors.New("idle needs OBJECT IDLETIME under a known maxmemory-policy, and this server's INFO names none")
	case wary && (s.info.Promoted || s.info.Replica || s.repointed):
		return errors.New("it is or once was a replica, so its idle times miss the old primary's reads; add FORCE IDLE to use them all the same")
	case s.spoilsIdle && anyRule(plan, (*rules.Rule).SelectsByLookups):
		return errors.New("exists() and has() need a second look, and the first would reset the idle times that the job tests, because the server has no CLIENT NO-TOUCH; " +
			"use them with idle, ttl, type and size alone, and without BACKUP or a trim")
	case plan.Dry && !trial && s.spoilsIdle:
		return errors.New("this dry run would reset the idle times that it tests, because the server has no CLIENT NO-TOUCH; try it with idle, ttl, type and size alone, and DEL as the action")
	}
	return nil
}

// warnOfEviction is told that a key has been given a TTL.
func (s *server) warnOfEviction(l *ledger) {
	m := &s.info.Memory
	if !s.can.EvictsByTTL || m.Used < m.Limit/10*9 {
		return
	}
	s.evictionWarning.Do(func() {
		l.explain(fmt.Sprintf("%s is nearly full and evicts keys that have a TTL (%s), so keys that get one may be evicted at once; "+
			"after BACKUP, CLEAN.UNDO with FORCE GONE brings them back", s.node.Addr, m.Policy))
	})
}
