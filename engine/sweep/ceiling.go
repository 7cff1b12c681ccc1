package sweep

import (
	"context"
	"fmt"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// countFirst rehearses the whole plan, so that ATMOST refuses it before any write.
func (s *Sweep) countFirst(ctx context.Context, rehearsal *rules.Plan) error {
	first := s.prelude(rehearsal)
	first.job.limits.setRate(0)
	first.job.rehearses = true
	if err := first.Run(ctx); err != nil {
		return fmt.Errorf("the dry run that ATMOST makes first: %w", err)
	}
	return nil
}

// overCeiling says which ATMOST a finished sweep has passed. That of a rule with dry_run holds no other rule back.
func (j *job) overCeiling() error {
	if !j.plan.CountsExactly() {
		return nil
	}
	status := j.ledger.status()
	for i, r := range j.plan.Rules {
		if !j.plan.Named || r.DryRun && j.rehearses {
			continue
		}
		if err := overCeiling(r.AtMost, status.Rules[i].Changed, j.limits.byRule[i].overran()); err != nil {
			return fmt.Errorf("rule %s: %w", text.Brief(r.Name), err)
		}
	}
	return overCeiling(j.plan.AtMost, status.Changed, j.limits.job.overran())
}

func overCeiling(most rules.Ceiling, changed int64, overran bool) error {
	switch {
	case overran:
		return fmt.Errorf("more keys came to need a change than had been counted, so it stopped at ATMOST %d", most.Keys)
	case !most.Allows(changed):
		return fmt.Errorf("it would change %s, which is more than ATMOST %d", countOfKeys(changed), most.Keys)
	}
	return nil
}
