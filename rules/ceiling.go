package rules

import (
	"math"
	"slices"

	"github.com/redsweep/redsweep/rules/text"
)

// Ceiling is ATMOST: the most keys that may change. The zero value allows any number.
type Ceiling struct {
	Given bool
	Keys  int64
}

// Allows reports whether that many keys may change.
func (c Ceiling) Allows(keys int64) bool { return !c.Given || keys <= c.Keys }

func parseCeiling(p *parser, v []string) error {
	keys, err := text.ParseCount(v[0], 0, math.MaxInt64)
	p.rule.AtMost = Ceiling{Given: true, Keys: keys}
	return err
}

// CountsExactly reports whether the number of changed keys decides something, so that none may be met twice.
func (p *Plan) CountsExactly() bool {
	return p.capsKeys() || slices.ContainsFunc(p.Rules, (*Rule).capsKeys)
}

func (o *Options) capsKeys() bool { return o.Limit > 0 || o.AtMost.Given }

// Rehearsal returns the dry plan that shows whether ATMOST lets this one write, or nil if none is needed.
func (p *Plan) Rehearsal() *Plan {
	hasCeiling := func(r *Rule) bool { return r.AtMost.Given && !r.DryRun }
	if p.Dry || !p.AtMost.Given && !slices.ContainsFunc(p.Rules, hasCeiling) {
		return nil
	}
	dry := *p
	dry.Dry, dry.Sample = true, 0
	return &dry
}
