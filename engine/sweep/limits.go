package sweep

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/rules"
)

// limits are the LIMIT, ATMOST and RATE of a job, and of each of its named rules.
type limits struct {
	job    quota
	byRule []quota
	// limited means that a key has been turned away, and enough that no further key is wanted. Those that were begun are still finished.
	limited, enough atomic.Bool
}

type quota struct {
	*pace.Quota
	isCeiling bool // its limit is ATMOST
}

// newQuota holds only what writes to ATMOST. A dry run counts on, to say how many keys it would be.
func newQuota(options rules.Options, dry bool) quota {
	limit := cmp.Or(options.Limit, pace.NoLimit)
	isCeiling := !dry && !options.AtMost.Allows(cmp.Or(options.Limit, math.MaxInt64))
	if isCeiling {
		limit = options.AtMost.Keys
	}
	return quota{pace.NewQuota(limit, options.Rate), isCeiling}
}

func (q quota) overran() bool { return q.isCeiling && q.Refused() }

func newLimits(plan *rules.Plan) *limits {
	l := &limits{job: newQuota(plan.Options, plan.Dry)}
	for _, r := range plan.Rules {
		own := r.Options
		if !plan.Named {
			own = rules.Options{} // they are the job's
		}
		l.byRule = append(l.byRule, newQuota(own, plan.Dry || r.DryRun))
	}
	return l
}

// setRate replaces every RATE.
func (l *limits) setRate(perSecond int64) {
	l.job.SetRate(perSecond)
	for _, q := range l.byRule {
		q.SetRate(0)
	}
}

func (l *limits) bounded() bool {
	return l.job.Bounded() || slices.ContainsFunc(l.byRule, quota.Bounded)
}

func (l *limits) turnAway() {
	l.limited.Store(true)
	someRuleIsOpen := slices.ContainsFunc(l.byRule, func(q quota) bool { return !q.Refused() })
	if l.job.Refused() || !someRuleIsOpen || slices.ContainsFunc(l.byRule, quota.overran) {
		l.enough.Store(true)
	}
}

// claim is how much a key has taken from one quota.
type claim uint8

const (
	unclaimed claim = iota
	paid            // for, out of RATE
	reserved        // out of LIMIT
	spent           // it keeps its place under LIMIT
)

// settle gives back a reservation that led to no change.
func (a *account) settle(q quota) {
	if a.claim == reserved {
		q.Release()
	}
}

// grant is the answer to a key that asks to be changed.
type grant uint8

const (
	granted grant = iota
	later         // RATE asks for a rest first
	never         // LIMIT is reached
)

// claimant makes one worker's claims. Once RATE asks for a rest, it pays for no more keys until that has been taken.
type claimant struct {
	limits *limits
	rest   time.Duration
}

// claim takes the key as far as paid or reserved.
func (c *claimant) claim(it *item, want claim) grant {
	answer := c.claimFrom(it.rule.quota, &it.forRule, want)
	if answer == granted && !it.rule.aside {
		answer = c.claimFrom(c.limits.job, &it.forJob, want)
	}
	return answer
}

func (c *claimant) claimFrom(q quota, a *account, want claim) grant {
	if a.claim == unclaimed {
		if c.rest == 0 {
			c.rest = q.Pay()
		}
		if c.rest > 0 {
			return later
		}
		a.claim = paid
	}
	if a.claim < want {
		if !q.Reserve() {
			c.limits.turnAway()
			return never
		}
		a.claim = reserved
	}
	return granted
}
