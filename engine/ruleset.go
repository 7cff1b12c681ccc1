package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// Ruleset is the part of the settings that a reload replaces.
type Ruleset struct {
	Named    []rules.Named
	Protect  rules.Globs
	Location *time.Location // nil is UTC
	// Index is the names to keep in memory, in at most IndexMemory bytes.
	Index       rules.Prefixes
	IndexMemory int64
}

// ruleset is a Ruleset that has been checked. It never changes.
type ruleset struct {
	Ruleset
	schedules map[string]Schedule
}

func (set Ruleset) compile() (*ruleset, error) {
	set.Location = cmp.Or(set.Location, time.UTC)
	set.IndexMemory = cmp.Or(set.IndexMemory, DefaultIndexMemory)
	compiled, env := &ruleset{set, map[string]Schedule{}}, rules.Env{Now: time.Now(), Location: set.Location}
	for _, n := range set.Named {
		err := n.Check(env)
		switch {
		case err != nil || n.Schedule == "":
		case len(n.Args) > 0:
			err = errors.New("a rule with args cannot have a schedule, because nothing would give their values")
		default:
			compiled.schedules[n.Name], err = ParseSchedule(n.Schedule, set.Location)
		}
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", text.Brief(n.Name), err)
		}
	}
	return compiled, rules.CheckTogether(set.Named, env)
}

func (e *Engine) ruleset() *ruleset { return e.rules.Load() }

// Protects reports whether a key must not be changed, by the settings of this moment.
func (e *Engine) Protects(key string) bool { return rules.Protected(key, e.ruleset().Protect) }

// Reload replaces the rules, or leaves them as they are and says why. It logs either outcome.
// Jobs under way keep the rules that they started with, but once it returns none writes to a newly protected key.
func (e *Engine) Reload() error {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	set, err := e.load()
	if err != nil {
		e.config.Log.Error("rules not reloaded", "error", err)
		return fmt.Errorf("the old rules stay: %w", err)
	}
	e.mu.Lock()
	e.rules.Store(set)
	maps.DeleteFunc(e.runs, func(name string, _ RuleRun) bool {
		return !slices.ContainsFunc(set.Named, func(n rules.Named) bool { return n.Name == name })
	})
	e.mu.Unlock()
	e.target.AwaitSteps()
	if e.serving {
		e.refollow()
	}
	upstream.Signal(e.reloaded)
	e.config.Log.Info("rules reloaded", "rules", len(set.Named))
	return nil
}

func (e *Engine) load() (*ruleset, error) {
	if e.config.Load == nil {
		return nil, errors.New("there is no file to read; start redsweep with --rules or --config")
	}
	set, err := e.config.Load()
	if err != nil {
		return nil, err
	}
	return set.compile()
}

// RuleRun is a rule's latest job in this process.
type RuleRun struct {
	Job     string // empty if there was none
	State   State
	Started time.Time
}

// RuleStatus is a named rule, and when it runs.
type RuleStatus struct {
	rules.Named
	Next time.Time // zero with no schedule
	Last RuleRun
	// Following is zero unless the rule is live.
	Following LiveStatus
}

// Rules returns the named rules in file order, with times in their time zone.
func (e *Engine) Rules() []RuleStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	set := e.ruleset()
	all := make([]RuleStatus, len(set.Named))
	for i, n := range set.Named {
		all[i] = RuleStatus{Named: n, Last: e.runs[n.Name]}
		all[i].Last.Started = all[i].Last.Started.In(set.Location)
		if n.Live > 0 {
			all[i].Following = e.following.Load().liveStatus(n)
		}
		schedule := set.schedules[n.Name]
		if schedule != nil {
			all[i].Next = schedule.Next(time.Now()).In(set.Location)
		}
	}
	return all
}

func (e *Engine) recordRun(j *job) {
	s := &j.status
	for _, name := range j.rules {
		if !e.runs[name].Started.After(s.Started) {
			e.runs[name] = RuleRun{s.ID, s.State, s.Started}
		}
	}
}
