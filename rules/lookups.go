package rules

import (
	"slices"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// Lookups names the rule's calls that look at other keys, by their numbers.
func (r *Rule) Lookups() []string { return r.lookups }

// SelectsByLookups reports whether its WHERE has one, so that a key may have to pass that twice.
func (r *Rule) SelectsByLookups() bool { return r.where != nil && r.where.Calls() != 0 }

// LooksTwice reports whether the action arranges its own second looks, for elements.
func (r *Rule) LooksTwice() bool { return r.traits.LooksTwice }

// DoubtsLookups reports whether each of a rule's calls must be seen to find something before any write.
func (p *Plan) DoubtsLookups(r *Rule) bool {
	return r.lookups != nil && r.Force&safeguard.Orphans == 0 && !p.Reviewed
}

// surround tells the rules with lookups which keys their job could remove, by name alone.
func surround(list []*Rule) {
	if !slices.ContainsFunc(list, func(r *Rule) bool { return r.lookups != nil }) {
		return
	}
	harmless := func(r *Rule) bool { return !r.Writes() || r.traits.Persists }
	removers := newRuleIndex(slices.DeleteFunc(slices.Clone(list), harmless))
	removable := func(name string) bool { return removers.Selecting(name, 0) >= 0 }
	for _, r := range list {
		if r.lookups != nil {
			r.around = &fact.Surroundings{Calls: len(r.lookups), Removable: removable, MayGoFar: r.Backup || !r.Writes()}
		}
	}
}
