// Package rules says what a rule is: its grammar, its expressions and its actions.
// It is pure. Facts about a key and a time go in, and an edit comes out.
package rules

import (
	"regexp"
	"time"
)

// OwnPrefix starts the name of every key that redsweep keeps upstream. No sweep changes them.
const OwnPrefix = "redsweep:"

// Rule is a selection and one action, with every cut-off worked out. It serves one job.
type Rule struct {
	Name    string // empty for a rule given in a command
	DryRun  bool   // the rule never writes, whatever the command says
	PageMax int    // an upper bound on keys in a page, or 0
	DBs     Databases
	Type    string
	// Once means that no key may meet the rule twice, because of its action or of the plan's later rules.
	Once bool
	Options

	match, except Globs
	regex         *regexp.Regexp
	where         *expression
	action        action
	usesNow       bool
	names         Fact     // what its expressions may ask for
	words         []string // the rule as understood
}

// Options tune a rule, or a whole job. Zero means none, or for Load, automatic.
type Options struct {
	Limit, Rate int64
	Load        int
	Sample      int
	Top         int
	Backup      bool
	Force       Force
	Spare       Force // safeguards whose keys the user expects
}

// Env is what a rule takes from outside its own words.
type Env struct {
	Now      time.Time
	Location *time.Location    // for date(); nil is UTC
	Args     map[string]string // values for <name>
	Force    Force             // safeguards that the caller lifts
	Spare    Force             // and those whose keys it expects
}

// action turns facts about one selected key into its next edit. It asks the judge for
// the facts that it needs, and returns early while they are still to be fetched.
type action interface {
	decide(j *Judge, k *Key)
	traits() traits
}

// traits are what the grammar and the pipeline must know of an action before any key is read.
type traits struct {
	trims    string // the type of collection that it works on, if any
	once     bool   // applying it twice is not the same as applying it once
	harmless bool   // it may run on every key without FORCE ALL
	reads    bool   // it never writes
	pages    bool   // it reads pages of elements
}

// Words is the rule as understood: selection, action and options, in that order.
func (r *Rule) Words() []string { return r.words }

// Selects reports whether the name alone lets the key through.
func (r *Rule) Selects(name string) bool {
	return r.match.Match(name) && !r.except.Match(name) && (r.regex == nil || r.regex.MatchString(name))
}

// Idempotent reports whether sending the rule's write twice is the same as sending it once.
// Whether a whole pass may be repeated is for Plan.Rerun to say.
func (r *Rule) Idempotent() bool { return !r.action.traits().once }

// Writes reports whether the rule is one that changes keys.
func (r *Rule) Writes() bool { return !r.action.traits().reads }

// Deletes reports whether the action is DEL.
func (r *Rule) Deletes() bool { return r.action == unlink{} }

// Uses reports whether an expression of the rule names one of the facts.
func (r *Rule) Uses(facts Fact) bool { return r.names&facts != 0 }

// Touches reports whether reading for this rule resets a key's idle time.
func (r *Rule) Touches() bool { return r.Uses(Touching) || r.Trims() }

// ReadsContent reports whether the rule reads data whose size nothing tells beforehand.
func (r *Rule) ReadsContent() bool { return r.Uses(FactRead|FactValue) || r.action.traits().pages }

// GivesTTL reports whether the action may set a TTL.
func (r *Rule) GivesTTL() bool { return longestGiven(r.action) > 0 || r.enforcesMax() }

func (r *Rule) enforcesMax() bool {
	_, most, _ := r.Enforcement()
	return most > 0
}

// Trims reports whether the action works on a collection's elements.
func (r *Rule) Trims() bool { return r.action.traits().trims != "" }

// Enforcement returns DEFAULT and MAX if the action is ENFORCE.TTL.
func (r *Rule) Enforcement() (def, most time.Duration, ok bool) {
	a, ok := r.action.(*enforce)
	if !ok {
		return 0, 0, false
	}
	return a.def, a.max, true
}

// NeedsTrial reports whether the first keys must be looked at before any write, for their units.
func (r *Rule) NeedsTrial() bool {
	a, ok := r.action.(*scoreTrim)
	return ok && r.Force&ForceUnits == 0 && (a.min.isTime || a.max.isTime)
}
