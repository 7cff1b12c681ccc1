// Package rules says what a rule is: its grammar, the plan of a job, and the judge that applies one to a key.
// It is pure. Facts about a key and a time go in, and an edit comes out.
package rules

import (
	"regexp"
	"slices"
	"time"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// OwnPrefix starts the name of every key that redsweep keeps upstream. No sweep changes them.
const OwnPrefix = "redsweep:"

// Rule is a selection and one action, with every cut-off worked out. It serves one job.
type Rule struct {
	Name    string // empty for a rule given in a command
	DryRun  bool   // the rule never writes, whatever the command says
	Live    bool   // it may meet a key between the write and its TTL
	PageMax int    // an upper bound on keys in a page, or 0
	DBs     Databases
	Type    string
	// Once means that no key may meet the rule twice, because of its action or of the plan's later rules.
	Once bool
	Options

	match, except Globs
	regex         *regexp.Regexp
	where         *expr.Filter
	action        action.Action
	traits        action.Traits
	form          Form
	usesNow       bool
	listed        bool
	facts         fact.Set // what its expressions may ask for
	lookups       []string
	around        *fact.Surroundings
	words         []string // the rule as understood
}

// Options tune a rule, or a whole job. Zero means none, or for Load, automatic.
type Options struct {
	Limit, Rate int64
	AtMost      Ceiling
	Strict      bool
	Load        int
	Sample      int
	Top         int
	Estimate    bool
	Backup      bool
	As          string // the prefix under which an undo restores
	Force       safeguard.Set
	Spare       safeguard.Set // safeguards whose keys the user expects
}

// Env is what a rule takes from outside its own words.
type Env struct {
	Now      time.Time
	Location *time.Location    // for date(); nil is UTC
	Args     map[string]string // values for <name>
	Force    safeguard.Set     // safeguards that the caller lifts
	Spare    safeguard.Set     // and those whose keys it expects
	// Listed means that the user has named each key, so a rule needs no pattern, and meets nothing by accident.
	Listed bool
}

// Words is the rule as understood: selection, action and options, in that order.
func (r *Rule) Words() []string { return r.words }

// Selects reports whether the name alone lets the key through.
func (r *Rule) Selects(name string) bool {
	return r.match.Match(name) && !r.except.Match(name) && (r.regex == nil || r.regex.MatchString(name))
}

// Idempotent reports whether sending the rule's write twice is the same as sending it once.
// Whether a whole pass may be repeated is for Plan.Rerun to say.
func (r *Rule) Idempotent() bool { return !r.traits.Once }

// Writes reports whether the rule is one that changes keys.
func (r *Rule) Writes() bool { return !r.traits.Reads }

// Deletes reports whether the action is DEL.
func (r *Rule) Deletes() bool { return r.traits.Deletes }

// Uses reports whether an expression of the rule names one of the facts.
func (r *Rule) Uses(facts fact.Set) bool { return r.facts&facts != 0 }

// Touches reports whether reading for this rule resets a key's idle time.
func (r *Rule) Touches() bool { return r.Uses(fact.Touching) || r.Trims() }

// ReadsContent reports whether the rule reads data whose size nothing tells beforehand.
func (r *Rule) ReadsContent() bool { return r.Uses(fact.Reads|fact.Value) || r.traits.Pages }

// GivesTTL reports whether the action may set a TTL.
func (r *Rule) GivesTTL() bool { return r.traits.Gives > 0 || r.traits.Caps > 0 }

// Trims reports whether the action works on a collection's elements.
func (r *Rule) Trims() bool { return r.traits.Trims != "" }

// DoubtsUnits reports whether the first keys must be looked at before any write, for their units.
func (r *Rule) DoubtsUnits() bool { return r.traits.Timed && r.Force&safeguard.Units == 0 }

// sparesQueues reports whether the rule would meet a queue by accident: only through patterns that start with a wildcard.
func (r *Rule) sparesQueues(name string) bool {
	if !r.looksForQueues() {
		return false
	}
	meant := func(g *Glob) bool { return g.prefix != "" && (len(r.match) == 1 || g.Match(name)) }
	return r.Spare&safeguard.Queues != 0 || !slices.ContainsFunc(r.match, meant)
}

// MayMeetQueues reports whether sparesQueues may hold for some name.
func (r *Rule) MayMeetQueues() bool {
	wild := func(g *Glob) bool { return g.prefix == "" }
	return r.looksForQueues() && (r.Spare&safeguard.Queues != 0 || len(r.match) == 0 || slices.ContainsFunc(r.match, wild))
}

// looksForQueues is false under FORCE QUEUES, and for listed names unless the user expects queues among them.
func (r *Rule) looksForQueues() bool {
	return r.Force&safeguard.Queues == 0 && (!r.listed || r.Spare&safeguard.Queues != 0)
}
