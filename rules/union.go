package rules

// Union is the one scan that serves the passes of several jobs.
type Union struct {
	Pass
}

// NewUnion needs at least one pass.
func NewUnion(passes []*Pass) *Union {
	u := &Union{Pass{Type: passes[0].Type}}
	var list []*Rule
	var globs Globs
	for _, pass := range passes {
		if pass.Type != u.Type {
			u.Type = ""
		}
		glob := pass.cover()
		list = append(list, &Rule{match: Globs{glob}})
		globs = append(globs, glob)
	}
	u.Match, u.ruleIndex = globs.cover(), newRuleIndex(list)
	return u
}

// cover is Match, compiled. Escapes can make a prefix too long for that, and then any name will do.
func (p *Pass) cover() *Glob {
	glob, err := ParseGlob(p.Match)
	if err != nil {
		glob, _ = ParseGlob("*")
	}
	return glob
}

// Each gives the position of every pass whose own scan would return the name.
func (u *Union) Each(name string, wants func(position int)) {
	u.candidates(name, func(positions []int) {
		for _, at := range positions {
			if u.rules[at].Selects(name) {
				wants(at)
			}
		}
	})
}
