package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// How soon after a write a live rule deals with the key.
const (
	DefaultLive = 2 * time.Second
	LeastLive   = time.Second
	MostLive    = time.Hour
)

// checkLive says why a rule cannot be live.
func (n Named) checkLive(r *Rule) error {
	switch {
	case n.Form == Report:
		return errors.New("a report cannot be live, as it needs every key; give it a schedule instead")
	case len(n.Args) > 0:
		return errors.New("a live rule cannot have args, as nobody would give their values")
	case r.Uses(fact.Idle):
		return errors.New("a live rule cannot test idle, as its keys have just been written; give it a schedule instead")
	case r.capsKeys():
		return errors.New("a live rule cannot have a LIMIT or ATMOST, as it never ends")
	case r.lookups != nil:
		return errors.New("a live rule does not hear of the other keys that exists() and has() look at; give it a schedule instead")
	case r.Backup:
		return errors.New("a live rule cannot have BACKUP, as it never ends")
	case !r.Idempotent():
		return errors.New("a live rule hears its own writes, so its action must be one that is safe to repeat")
	}
	return nil
}

// CheckTogether refuses a list whose live rules would never come to rest, or whose order matters and cannot be kept.
func CheckTogether(all []Named, env Env) error {
	var list []*Rule
	periods := map[*Rule]time.Duration{}
	for _, n := range all {
		if n.Live == 0 {
			continue
		}
		r, err := n.specimen(env)
		if err != nil {
			return err
		}
		if !r.DBs.Chosen() {
			r.DBs.All = true
		}
		for _, earlier := range list {
			if earlier.rearmedBy(r) {
				return fmt.Errorf("the live rules %s and %s hear each other's writes, and %[2]s can leave a key so that %[1]s changes it again; "+
					"give them different keys, or give one a schedule instead", text.Brief(earlier.Name), text.Brief(r.Name))
			}
			if periods[earlier] != n.Live && r.rearmedBy(earlier) {
				return fmt.Errorf("the live rule %s must meet a key before %s, and rules with different periods keep no order; "+
					"give them the same period, or different keys", text.Brief(earlier.Name), text.Brief(r.Name))
			}
		}
		list, periods[r] = append(list, r), n.Live
	}
	return nil
}

// Selector knows the names that some rule of a plan selects, in any database. It is safe for concurrent use.
type Selector struct{ ruleIndex }

// Selector returns the plan's.
func (p *Plan) Selector() *Selector { return &Selector{newRuleIndex(p.Rules)} }

// MayLookTwice reports whether a rule's edit may rest on a key's having no TTL.
func (p *Plan) MayLookTwice() bool {
	return slices.ContainsFunc(p.Rules, func(r *Rule) bool { return r.traits.Gives > 0 || r.Uses(fact.TTL) })
}
