package sweep

import (
	"errors"
	"fmt"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// examine finds what the server can do, and refuses a plan that it cannot serve safely.
func (sh *shard) examine(info upstream.Info) (err error) {
	restores := sh.plan.Backup && sh.anyRule((*rules.Rule).Deletes)
	sizes := sh.uses(rules.FactSize) || sh.plan.Backup || sh.plan.Form == rules.Report
	start := time.Now()
	if sh.can, err = upstream.Probe(sh.conn, sizes, restores); err != nil {
		return err
	}
	sh.observe(time.Since(start))
	sh.pacer.resume(info)

	idle := sh.uses(rules.FactIdle)
	wary := sh.anyRule(func(r *rules.Rule) bool { return r.Uses(rules.FactIdle) && r.Force&rules.ForceIdle == 0 })
	switch {
	case info.Replica && !sh.plan.Dry:
		err = errors.New("it is a replica; point redsweep at the primary")
	case sh.uses(rules.FactSize) && !sh.can.Memory:
		err = errors.New("size needs MEMORY USAGE, which this server lacks or denies to our user")
	case restores && !sh.can.Restore:
		err = errors.New("BACKUP could not be undone: this server lacks RESTORE or denies it to our user")
	case idle && info.LFU:
		err = errors.New("idle is not tracked under an LFU maxmemory-policy")
	case wary && !info.Known:
		err = errors.New("without INFO we cannot tell whether it was once a replica, whose idle times are too long; allow INFO, or add FORCE IDLE")
	case wary && (info.Promoted || info.Replica):
		err = errors.New("it is or once was a replica, so its idle times miss the old primary's reads; add FORCE IDLE to use them all the same")
	case sh.trial && sh.spoilsIdle():
		sh.enough.Store(true) // looking would unselect those keys; each is still checked before it is emptied
	case sh.plan.Dry && sh.spoilsIdle():
		err = errors.New("this dry run would reset the idle times that it tests, because the server has no CLIENT NO-TOUCH; try it with idle, ttl, type and size alone, and DEL as the action")
	case sh.plan.Form == rules.Report && !sh.can.Memory:
		sh.ledger.explain("sizes are unknown, because the server lacks MEMORY USAGE or denies it to our user")
	}
	if err != nil {
		return sh.fatal(fmt.Errorf("refused for %s: %w", sh.node.Addr, err))
	}
	return nil
}

// spoilsIdle reports whether our own reads would reset an idle time that the plan tests.
func (sh *shard) spoilsIdle() bool {
	return !sh.can.NoTouch && sh.uses(rules.FactIdle) &&
		sh.anyRule(func(r *rules.Rule) bool { return r.Touches() || r.Backup && !sh.plan.Dry })
}
