package rules

import (
	"cmp"
	"slices"
	"strings"
)

// RerunEffect is what a second pass of a plan would do, beyond finishing the first.
type RerunEffect uint8

// The effects, from the mildest.
const (
	Harmless     RerunEffect = iota
	ExceedsLimit             // it would change further keys, past a LIMIT
	RewritesKeys             // it would change the same keys again
)

// Rerun is the one answer to whether the plan is repeatable.
func (p *Plan) Rerun() RerunEffect {
	if p.Dry {
		return Harmless
	}
	effect := Harmless
	if p.Limit > 0 {
		effect = ExceedsLimit
	}
	for _, r := range p.Rules {
		switch {
		case r.DryRun:
		case r.Once:
			return RewritesKeys
		case r.Limit > 0:
			effect = ExceedsLimit
		}
	}
	return effect
}

// markOnce finds the rules that no key may meet a second time.
func markOnce(list []*Rule) {
	for i, r := range list {
		r.Once = !r.Idempotent() || slices.ContainsFunc(list[i+1:], r.rearmedBy)
	}
}

// rearmedBy reports whether a later rule can leave a key so that r, meeting it again, would change it.
func (r *Rule) rearmedBy(later *Rule) bool {
	if r.DryRun {
		return false
	}
	rearms := r.Uses(later.disturbs()) || !later.DryRun && contendForTTL(r.action, later.action)
	return rearms && r.mayShareKeys(later)
}

// disturbs are the facts that the rule can change in a key that survives it.
func (r *Rule) disturbs() (facts Fact) {
	if r.Touches() {
		facts = FactIdle
	}
	switch {
	case r.DryRun || r.Deletes():
		return facts
	case r.Trims():
		return facts | FactLength | FactSize | FactRead
	}
	return FactIdle | FactTTL
}

// contendForTTL reports whether the later action can leave a TTL that the earlier one would change.
func contendForTTL(earlier, later action) bool {
	_, laterPersists := later.(persist)
	switch a := earlier.(type) {
	case persist:
		return longestGiven(later) > 0
	case *enforce:
		if a.def == 0 {
			return longestGiven(later) > a.max.Milliseconds()
		}
	}
	return laterPersists && longestGiven(earlier) > 0
}

// longestGiven is the longest TTL, in milliseconds, that the action gives to a key that has none.
func longestGiven(a action) int64 {
	switch a := a.(type) {
	case *expire:
		return (a.after + a.jitter).Milliseconds()
	case *enforce:
		if a.def > 0 {
			return min(a.def+a.jitter, cmp.Or(a.max, maxDuration)).Milliseconds()
		}
	}
	return 0
}

// mayShareKeys is false only where it is certain that no key meets both rules.
func (r *Rule) mayShareKeys(other *Rule) bool {
	if r.Type != "" && other.Type != "" && r.Type != other.Type {
		return false
	}
	if !r.DBs.All && !slices.ContainsFunc(r.DBs.List, other.DBs.Has) {
		return false
	}
	for _, a := range r.match {
		for _, b := range other.match {
			if strings.HasPrefix(a.prefix, b.prefix) || strings.HasPrefix(b.prefix, a.prefix) {
				return true
			}
		}
	}
	return false
}
