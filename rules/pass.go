package rules

import "slices"

// Pass is what one SCAN of one database must return.
type Pass struct {
	Rules       []int // indexes into Plan.Rules
	Match, Type string
	PageMax     int
	// OnlyPersistent means that a key with a TTL needs nothing.
	OnlyPersistent bool

	// The rules are indexed by their patterns' literal starts, so that a hundred cost little more than one.
	list     []*Rule
	byPrefix map[string][]int // positions in Rules, ascending
	lengths  []int            // of those prefixes, ascending
}

// Pass returns the one scan that serves every rule on db, which must be among Databases.
func (p *Plan) Pass(db int) Pass {
	pass := Pass{OnlyPersistent: true, byPrefix: map[string][]int{}}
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
		_, most, enforces := r.Enforcement()
		pass.OnlyPersistent = pass.OnlyPersistent && enforces && most == 0
		for _, g := range r.match {
			pass.byPrefix[g.prefix] = append(pass.byPrefix[g.prefix], len(pass.Rules))
			pass.lengths = append(pass.lengths, len(g.prefix))
		}
		pass.Rules, pass.list, globs = append(pass.Rules, i), append(pass.list, r), append(globs, r.match...)
	}
	slices.Sort(pass.lengths)
	pass.lengths = slices.Compact(pass.lengths)
	pass.Match = globs.cover()
	return pass
}

// Rule returns the rule at a position.
func (p *Pass) Rule(at int) *Rule { return p.list[at] }

// Selecting returns the position of the first rule, from that one on, that selects the name, or -1.
func (p *Pass) Selecting(name string, from int) int {
	first := -1
	for _, n := range p.lengths {
		if n > len(name) || from == len(p.list) {
			break
		}
		for _, at := range p.byPrefix[name[:n]] {
			if at >= from && (first < 0 || at < first) && p.list[at].Selects(name) {
				first = at
			}
		}
	}
	return first
}
