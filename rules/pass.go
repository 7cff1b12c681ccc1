package rules

import "slices"

// Pass is what one SCAN of one database must return.
type Pass struct {
	Rules       []int // indexes into Plan.Rules
	Match, Type string
	// Names, sorted, are all that the rules can select, or nil if some pattern has a wildcard.
	Names   []string
	PageMax int
	// OnlyPersistent means that a key with a TTL needs nothing.
	OnlyPersistent bool

	ruleIndex // its positions are those in Rules
}

// Pass returns the one scan that serves every rule on db, which must be among Databases.
func (p *Plan) Pass(db int) Pass {
	pass := Pass{OnlyPersistent: true}
	var list []*Rule
	var globs Globs
	for i, r := range p.Rules {
		if !r.DBs.Has(db) && p.Form != Undo {
			continue
		}
		if len(pass.Rules) == 0 {
			pass.Type = r.Type
		} else if pass.Type != r.Type {
			pass.Type = ""
		}
		if r.PageMax > 0 && (pass.PageMax == 0 || r.PageMax < pass.PageMax) {
			pass.PageMax = r.PageMax
		}
		pass.OnlyPersistent = pass.OnlyPersistent && r.form == Enforce && r.traits.Caps == 0
		pass.Rules = append(pass.Rules, i)
		list = append(list, r)
		globs = append(globs, r.match...)
	}
	pass.ruleIndex = newRuleIndex(list)
	pass.Match, pass.Names = globs.cover(), globs.names()
	return pass
}

// KnowsNames reports whether there is a list or no rule has a wildcard, so that no pass needs a scan.
func (p *Plan) KnowsNames() bool {
	return p.List != nil || !slices.ContainsFunc(p.Rules, func(r *Rule) bool { return r.match.names() == nil })
}

// Rule returns the rule at a position.
func (p *Pass) Rule(at int) *Rule { return p.rules[at] }
