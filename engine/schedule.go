package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// Scheduler is the user of scheduled jobs.
const Scheduler = "(schedule)"

// Serve keeps the index, applies live rules, runs rules at their due times, and removes old backups every hour, until Close.
// Call it once.
func (e *Engine) Serve() {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	e.serving = true
	e.refollow()
	e.background(func(context.Context) { e.keepSchedules() })
	e.background(func(ctx context.Context) {
		e.prune()
		for upstream.Await(ctx, nil, time.Hour) {
			e.prune()
		}
	})
}

func (e *Engine) keepSchedules() {
	after := time.Now().Round(0)
	for {
		set := e.ruleset()
		due, named := set.next(after)
		// Timers do not follow the wall clock, so look at it now and then.
		wait := 10 * time.Second
		if named != nil {
			wait = min(wait, time.Until(due))
		}
		if !upstream.Await(e.ctx, e.reloaded, wait) {
			return
		}
		now := time.Now().Round(0)
		if named != nil && !now.Before(due) {
			for _, together := range intoJobs(named) {
				e.working.Go(func() { e.runDue(set, due, together) })
			}
			now = due // other rules may have come due since
			oldest := time.Now().Add(-mostLate).Round(0)
			if now.Before(oldest) {
				now = oldest
			}
		}
		if now.After(after) {
			after = now
		}
	}
}

// next returns the first due time after another, and its rules in file order.
func (set *ruleset) next(after time.Time) (due time.Time, named []rules.Named) {
	for _, n := range set.Named {
		schedule := set.schedules[n.Name]
		if schedule == nil {
			continue
		}
		at := schedule.Next(after)
		switch {
		case at.IsZero():
		case named == nil || at.Before(due):
			due, named = at, []rules.Named{n}
		case at.Equal(due):
			named = append(named, n)
		}
	}
	return due, named
}

// intoJobs gives each report a job of its own, and the other rules one together.
func intoJobs(named []rules.Named) (jobs [][]rules.Named) {
	var others []rules.Named
	for _, n := range named {
		if n.Form == rules.Report {
			jobs = append(jobs, []rules.Named{n})
		} else {
			others = append(others, n)
		}
	}
	if others != nil {
		jobs = append(jobs, others)
	}
	return jobs
}

// runDue runs, as one job, those of the rules that fall to this sidecar.
func (e *Engine) runDue(set *ruleset, due time.Time, named []rules.Named) {
	c := newClaims(e.config.Upstream, e.target.Patience)
	defer c.release()
	// The claim on the whole list keeps sidecars from splitting it between them. The claims
	// on its rules, below, are for sidecars whose files differ, as during a roll-out.
	list := xxhash.New()
	for _, n := range named {
		_, _ = list.WriteString(claimName(n) + "\n")
	}
	listErr := c.take(e.ctx, fmt.Sprintf("due:%d:%x", due.UnixMilli(), list.Sum64()), claimTTL)
	if errors.Is(listErr, errTaken) {
		return
	}
	chosen := set.Ruleset
	chosen.Named = slices.DeleteFunc(named, func(n rules.Named) bool {
		reason, err := "unclaimed", listErr
		if err == nil || errors.Is(err, errFull) {
			reason, err = e.claimRule(c, set, due, n)
		}
		if err != nil && reason != "" {
			e.passOver(n, due, reason, err)
		}
		return err != nil
	})
	if len(chosen.Named) == 0 {
		return
	}
	j, err := e.startScheduled(chosen)
	if err != nil {
		for _, n := range chosen.Named {
			e.passOver(n, due, "refused", err)
		}
		return
	}
	c.renewUntil(e.ctx, j.done)
}

// claimRule returns nil if the rule is ours to run. The reason is empty if another sidecar has this time.
func (e *Engine) claimRule(c *claims, set *ruleset, due time.Time, n rules.Named) (reason string, err error) {
	err = c.take(e.ctx, fmt.Sprintf("due:%d:%s", due.UnixMilli(), claimName(n)), claimTTL)
	switch {
	case errors.Is(err, errTaken):
		return "", err
	case errors.Is(err, errFull):
		// With no claim every sidecar runs it, and a full server is when it is needed most.
		one := set.Ruleset
		one.Named = []rules.Named{n}
		o, orderErr := e.orderAll(one, Scheduler)
		if orderErr != nil || o.plan.Rerun() != rules.Harmless {
			return "full", fmt.Errorf("%w, and repeating the rule is not safe", err)
		}
	case err != nil:
		return "unclaimed", err
	}
	if time.Since(due) > mostLate || time.Now().After(set.schedules[n.Name].Next(due)) {
		return "missed", errors.New("its time has passed")
	}
	e.mu.Lock()
	here := slices.ContainsFunc(e.running, func(j *job) bool { return slices.Contains(j.rules, n.Name) })
	e.mu.Unlock()
	if here || errors.Is(c.lease(e.ctx, "running:"+claimName(n)), errTaken) {
		return "running", errors.New("it is still running")
	}
	return "", nil
}

// claimName keeps a sidecar that only tries a rule from taking the turn of one that applies it.
func claimName(n rules.Named) string {
	if n.DryRun {
		return "dry:" + n.Name
	}
	return "rule:" + n.Name
}

// orderAll is the engine's own order to run every rule of a set.
func (e *Engine) orderAll(set Ruleset, user string) (*Order, error) {
	all := Command{Form: rules.Clean, Words: []string{"RULE", "*"}}
	o, err := e.prepare(&ruleset{Ruleset: set}, Sender{User: user}, all, time.Now())
	if err != nil {
		return nil, err
	}
	o.own = true
	return o, nil
}

func (e *Engine) startScheduled(set Ruleset) (*job, error) {
	o, err := e.orderAll(set, Scheduler)
	if err != nil {
		return nil, err
	}
	return e.startOwn(o)
}

func (e *Engine) passOver(n rules.Named, due time.Time, reason string, err error) {
	if e.ctx.Err() == nil {
		e.config.Log.Warn("scheduled run passed over", "rule", n.Name, "due", due, "reason", reason, "error", err)
		e.config.Observer.PassedOver(n.Name, reason)
	}
}
