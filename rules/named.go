package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/redsweep/redsweep/rules/text"
)

// Named is a rule as a file gives it. Each job parses it anew, with that job's time and args.
type Named struct {
	Name     string
	Form     Form     // Clean, Enforce or Report
	Words    []string // what would follow the command's name
	Args     []string
	DryRun   bool
	Schedule string
	Live     time.Duration // how soon after a write it deals with the key, or 0
	PageMax  int
}

// Command is the rule as a command, with its expressions as written.
func (n Named) Command() string { return commandLine(n.Form, n.DryRun, n.Words) }

// CommandWords is Command, a word at a time.
func (n Named) CommandWords() []string { return commandWords(n.Form, n.DryRun, n.Words) }

// FromCommand is the inverse of CommandWords. The rule has no name yet.
func FromCommand(words []string) (Named, error) {
	for _, form := range []Form{Clean, Enforce} {
		for _, dry := range []bool{true, false} {
			added := len(commandWords(form, dry, nil))
			if len(words) < added {
				continue
			}
			n := Named{Form: form, DryRun: dry, Words: words[1:][:len(words)-added]}
			if slices.Equal(n.CommandWords(), words) {
				return n, nil
			}
		}
	}
	return Named{}, errors.New("the command must be CLEAN.RUN or ENFORCE.TTL")
}

// Check parses the rule with stand-ins for its args. Its error is an *Error.
func (n Named) Check(env Env) error {
	r, err := n.specimen(env)
	if err != nil || n.Live == 0 {
		return err
	}
	if err := n.checkLive(r); err != nil {
		return &Error{-1, err}
	}
	return nil
}

// Databases lists those that a checked rule names.
func (n Named) Databases() []int {
	if r, err := n.specimen(Env{Now: time.Now()}); err == nil {
		return r.DBs.List
	}
	return nil
}

func (n Named) specimen(env Env) (*Rule, error) {
	env.Args = map[string]string{}
	for _, name := range n.Args {
		env.Args[name] = "1"
	}
	return n.rule(env)
}

// argMark finds <name>, and what comes before it if it names a group of a regular expression.
var argMark = regexp.MustCompile(`(\(\?P?)?<([\w-]+)>`)

func (n Named) rule(env Env) (*Rule, error) {
	p, err := parse(n.Form, n.Words, env, true)
	if err != nil {
		return nil, err
	}
	for _, name := range n.Args {
		// An arg that narrows nothing would make "erase one user" erase them all.
		if !slices.Contains(p.scope.Filled, name) {
			return nil, &Error{-1, fmt.Errorf("the arg %s is never used; write <%s> where its value goes", text.Brief(name), name)}
		}
	}
	for at, word := range n.Words {
		// A misspelt arg would stay as text, and an EXCEPT that has it would spare nothing.
		for _, mark := range argMark.FindAllStringSubmatch(word, -1) {
			if name := mark[2]; mark[1] == "" && !slices.Contains(n.Args, name) && text.Nearest(name, n.Args) != "" {
				return nil, &Error{at, text.Unknown("arg", name, n.Args)}
			}
		}
	}
	p.rule.Name, p.rule.DryRun, p.rule.PageMax = n.Name, n.DryRun, n.PageMax
	p.rule.Live = n.Live > 0
	return p.rule, nil
}

// choose returns the named rules that the request asks for, in file order.
// A glob passes over rules whose args are not given; an exact name insists on them.
func (q *Request) choose(named []Named, env Env) ([]*Rule, error) {
	if len(named) == 0 {
		return nil, errors.New("there are no named rules; give redsweep a rule file with --rules")
	}
	var chosen []*Rule
	var names, taken []string
	for _, n := range named {
		names = append(names, n.Name)
		if !q.names.Match(n.Name) {
			continue
		}
		env.Args = map[string]string{}
		for _, arg := range n.Args {
			if value, ok := q.args[arg]; ok {
				env.Args[arg] = value
			} else if q.spells(n.Name) {
				return nil, fmt.Errorf("rule %s needs ARG %s value", text.Brief(n.Name), text.Brief(arg))
			}
		}
		if len(env.Args) < len(n.Args) {
			continue
		}
		r, err := n.rule(env)
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", text.Brief(n.Name), err)
		}
		r.Backup = r.Backup || q.Backup
		chosen, taken = append(chosen, r), append(taken, n.Args...)
	}
	for _, g := range q.names {
		if !slices.ContainsFunc(names, g.Match) {
			return nil, text.Unknown("rule", g.text, names)
		}
	}
	for arg := range q.args {
		if !slices.Contains(taken, arg) {
			return nil, text.Unknown("ARG", arg, taken)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("every rule that matches needs an ARG; CLEAN.RULES lists them")
	}
	return q.leaveOutReports(chosen)
}

// spells reports whether the request has the rule's exact name.
func (q *Request) spells(name string) bool {
	return slices.ContainsFunc(q.names, func(g *Glob) bool { return len(g.rest) == 0 && g.prefix == name })
}

// leaveOutReports keeps a report from sharing a job: it sees protected keys, and may see only a sample.
func (q *Request) leaveOutReports(chosen []*Rule) (kept []*Rule, err error) {
	if len(chosen) == 1 {
		return chosen, nil
	}
	for _, r := range chosen {
		if r.form != Report {
			kept = append(kept, r)
		} else if q.spells(r.Name) {
			return nil, fmt.Errorf("rule %s is a report, and cannot run together with other rules", text.Brief(r.Name))
		}
	}
	if kept == nil {
		return nil, errors.New("these rules are reports, which run one at a time; name one of them")
	}
	return kept, nil
}
