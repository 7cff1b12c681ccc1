package rules

import (
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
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
	rearms := r.Uses(later.disturbs()) || !later.DryRun && contendForTTL(r.traits, later.traits)
	return rearms && r.mayShareKeys(later)
}

// disturbs are the facts that the rule can change in a key that survives it.
func (r *Rule) disturbs() (facts fact.Set) {
	if r.Touches() {
		facts = fact.Idle
	}
	switch {
	case r.DryRun || r.Deletes():
		return facts
	case r.Trims():
		return facts | fact.Length | fact.Size | fact.Reads
	}
	return fact.Idle | fact.TTL
}

// contendForTTL reports whether the later action can leave a TTL that the earlier one would change.
func contendForTTL(earlier, later action.Traits) bool {
	switch {
	case earlier.Persists:
		return later.Gives > 0
	case earlier.Gives > 0:
		return later.Persists
	}
	return earlier.Caps > 0 && later.Gives > earlier.Caps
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
