package sweep

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// examine finds what the server can do, and refuses a plan that it cannot serve safely.
func (sh *shard) examine(info upstream.Info) (err error) {
	start := time.Now()
	if sh.features, err = upstream.Probe(sh.conn, sh.wanted(info)); err != nil {
		return err
	}
	sh.observe(time.Since(start))
	sh.pacer.resume(info)
	sh.can = fact.Abilities{
		// A dry run tries no write. The conditions came to Redis with PEXPIRETIME.
		Conditions:  sh.features.Has(upstream.Conditions) || sh.plan.Dry && sh.features.Has(upstream.Deadlines),
		Memory:      sh.features.Has(upstream.Sizes),
		Restore:     sh.features.Has(upstream.Restore),
		NoTouch:     sh.conn.NoTouch,
		EvictsByTTL: info.Memory.EvictsByTTL(),
	}
	if err := sh.refusal(info); err != nil {
		return sh.fatal(fmt.Errorf("refused for %s: %w", sh.node.Addr, err))
	}
	if sh.trial && sh.spoilsIdle() {
		sh.enough.Store(true) // looking would unselect those keys; each is still checked before its trim
	}
	if sh.plan.Form == rules.Report && !sh.can.Memory {
		sh.ledger.explain("sizes are unknown, because the server lacks MEMORY USAGE or denies it to our user")
	}
	sh.refusesGuards = false
	if m := info.Memory; sh.plan.Dry && m.Limit > 0 && m.Used > m.Limit {
		sh.refusesGuards = upstream.Code(upstream.TransactionRefusal(sh.conn)) == "OOM"
	}
	return nil
}

// wanted are the features that the plan could use.
func (sh *shard) wanted(info upstream.Info) upstream.Feature {
	wanted := upstream.Deadlines
	if !sh.plan.Dry && sh.anyRule((*rules.Rule).GivesTTL) {
		wanted |= upstream.Conditions
	}
	if sh.uses(fact.Size) || sh.plan.Form == rules.Report {
		wanted |= upstream.Sizes
	}
	if sh.plan.Backup || sh.plan.Form == rules.Undo {
		wanted |= upstream.Sizes | upstream.Samples
	}
	if sh.plan.Backup {
		wanted |= upstream.Restore
	}
	if info.Keyspace == nil && (sh.uses(fact.TTL) || sh.anyRule((*rules.Rule).GivesTTL) || sh.plan.Form == rules.Report) {
		wanted |= upstream.FieldTTLs
	}
	return wanted
}

func (sh *shard) refusal(info upstream.Info) error {
	switch {
	case info.Replica && !sh.plan.Dry:
		return errors.New("it is a replica; point redsweep at the primary")
	case sh.uses(fact.Size) && !sh.can.Memory:
		return errors.New("size needs MEMORY USAGE, which this server lacks or denies to our user")
	case !sh.can.Restore && sh.anyRule(func(r *rules.Rule) bool { return r.Backup && r.Deletes() }):
		return errors.New("BACKUP could not be undone: this server lacks RESTORE with ABSTTL, or denies it to our user")
	case sh.uses(fact.Idle):
		return sh.idleRefusal(info)
	}
	return nil
}

func (sh *shard) idleRefusal(info upstream.Info) error {
	policy := info.Memory.Policy
	wary := sh.anyRule(func(r *rules.Rule) bool { return r.Uses(fact.Idle) && r.Force&safeguard.Idle == 0 })
	switch {
	case strings.HasSuffix(policy, "-lfu"):
		return errors.New("idle is not tracked under an LFU maxmemory-policy")
	case wary && strings.HasSuffix(policy, "-lrm"):
		return errors.New("under an LRM maxmemory-policy reads do not reset idle; add FORCE IDLE to use it as the time since the last write")
	case wary && !info.Known:
		return errors.New("without INFO we cannot tell whether it was once a replica, whose idle times are too long; allow INFO, or add FORCE IDLE")
	case info.Known && policy == "":
		return errors.New("idle needs OBJECT IDLETIME under a known maxmemory-policy, and this server's INFO names none")
	case wary && (info.Promoted || info.Replica || upstream.WasRepointed(sh.conn)):
		return errors.New("it is or once was a replica, so its idle times miss the old primary's reads; add FORCE IDLE to use them all the same")
	case sh.plan.Dry && !sh.trial && sh.spoilsIdle():
		return errors.New("this dry run would reset the idle times that it tests, because the server has no CLIENT NO-TOUCH; try it with idle, ttl, type and size alone, and DEL as the action")
	}
	return nil
}

// spoilsIdle reports whether our own reads would reset an idle time that the plan tests.
func (sh *shard) spoilsIdle() bool {
	return !sh.can.NoTouch && sh.uses(fact.Idle) &&
		sh.anyRule(func(r *rules.Rule) bool { return r.Touches() || r.Backup && !sh.plan.Dry })
}
