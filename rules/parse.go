package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	maxWords      = 4096
	defaultSample = 10
	defaultTop    = 20
)

// Error is a fault in a command's words.
type Error struct {
	Word int // the index of the word or keyword at fault, or -1 for the whole
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// clause is a keyword with its values.
type clause struct {
	row, at int
	values  []string
}

// parser builds a request, and the rule that its own words make.
type parser struct {
	request *Request
	rule    *Rule
	scope   expr.Scope
}

// Parse reads the words that follow a command's name. Its error is an *Error.
func Parse(form Form, words []string, env Env) (*Request, error) {
	p, err := parse(form, words, env, false)
	if err != nil {
		return nil, err
	}
	return p.request, nil
}

func parse(form Form, words []string, env Env, named bool) (*parser, error) {
	clauses, err := splitClauses(form, words, named)
	if err != nil {
		return nil, err
	}
	rule := &Rule{form: form, listed: env.Listed, Options: Options{Sample: defaultSample, Top: defaultTop, Force: env.Force, Spare: env.Spare}}
	p := &parser{rule: rule, scope: expr.Scope{Now: env.Now, Location: env.Location, Args: env.Args}}
	p.request = &Request{Form: form, rule: rule, written: words, args: map[string]string{}}
	switch form {
	case Enforce:
		rule.action = &action.Enforce{}
	case Report:
		rule.action = action.Report{}
	case Undo:
		rule.action = action.Undo{}
	}
	for _, c := range clauses {
		if Keywords[c.row].Name == "FORCE" {
			_ = parseForce(p, slices.Clone(c.values)) // expressions are compiled by it; its error comes in its turn
		}
	}
	p.scope.AnyUnits = rule.Force&safeguard.Units != 0
	for _, c := range clauses {
		k := Keywords[c.row]
		if k.Group == Action && rule.action != nil {
			return nil, &Error{c.at, fmt.Errorf("%s: a command has exactly one action", k.Name)}
		}
		if err := k.apply(p, c.values); err != nil {
			return nil, &Error{c.at, fmt.Errorf("%s: %w", k.Name, err)}
		}
		p.request.said = append(p.request.said, k)
		if k.Name == "DRY" {
			p.request.written = slices.Concat(words[:c.at], words[c.at+1:])
		}
		if k.Group != Delivery {
			rule.words = append(append(rule.words, k.Name), c.values...)
		}
	}
	if err := p.finish(); err != nil {
		return nil, &Error{-1, err}
	}
	p.request.Options = rule.Options
	return p, nil
}

// splitClauses returns the clauses in the order of Keywords.
func splitClauses(form Form, words []string, named bool) ([]clause, error) {
	if len(words) > maxWords {
		return nil, &Error{-1, fmt.Errorf("a command may have at most %d words", maxWords)}
	}
	allowed := func(k Keyword) bool { return k.Forms&form != 0 && (!named || k.Group != Delivery) }
	var clauses []clause
	for at := 0; at < len(words); {
		row := findKeyword(words[at])
		switch {
		case row >= 0:
		case at > 0 && (words[at-1] == "~" || words[at-1] == "="):
			return nil, &Error{at, fmt.Errorf("leave out %s: XTRIM is always exact here, and goes in steps", words[at-1])}
		case strings.ContainsAny(words[at], "*:"):
			return nil, &Error{at, fmt.Errorf("%s is not a keyword; put MATCH before a pattern, and quotes around it in a shell", text.Brief(words[at]))}
		case text.Slip(words[at], keywordNames(allowed)) == "":
			return nil, &Error{at, fmt.Errorf("unknown keyword %s; the keywords here are %s", text.Brief(words[at]), strings.Join(keywordNames(allowed), ", "))}
		default:
			return nil, &Error{at, text.UnknownWord("keyword", words[at], keywordNames(allowed))}
		}
		k := Keywords[row]
		values := words[at+1 : min(len(words), at+1+len(k.Args))]
		switch {
		case !allowed(k):
			return nil, &Error{at, fmt.Errorf("%s does not belong here; the keywords here are %s", k.Name, strings.Join(keywordNames(allowed), ", "))}
		case len(values) < len(k.Args) || !named && len(values) == 1 && swallowed(k, values[0]):
			return nil, &Error{at, fmt.Errorf("%s must be followed by %s", k.Name, strings.Join(k.Args, " and "))}
		case !k.Repeats && slices.ContainsFunc(clauses, func(c clause) bool { return c.row == row }):
			return nil, &Error{at, fmt.Errorf("%s is given twice", k.Name)}
		}
		clauses = append(clauses, clause{row, at, slices.Clone(values)})
		at += 1 + len(values)
	}
	slices.SortStableFunc(clauses, func(a, b clause) int { return cmp.Compare(a.row, b.row) })
	return clauses, nil
}

// swallowed spots a keyword that stands alone in a value's place, as when a script's variable was unset.
func swallowed(k Keyword, value string) bool {
	row := findKeyword(value)
	if row < 0 || len(Keywords[row].Args) > 0 || Keywords[row].Group == Action || Keywords[row].Forms == Report {
		return false
	}
	// Keys and rules may well be named backup or async.
	takesName := k.Group == Selection || k.Name == "RULE"
	return !takesName || value == Keywords[row].Name || Keywords[row].Name == "DRY"
}

// finish checks what no single clause can.
func (p *parser) finish() error {
	r := p.rule
	switch {
	case r.form == Resume:
		return nil
	case len(p.request.names) > 0:
		for _, k := range p.request.said {
			if k.Group < Option {
				return fmt.Errorf("%s cannot go with RULE: a named rule has its own selection and action", k.Name)
			}
		}
		return nil
	case len(p.request.args) > 0:
		return errors.New("ARG goes only with RULE")
	case len(r.match) == 0 && r.form&(Report|Undo) == 0 && !r.listed:
		return errors.New("say which keys, with MATCH glob or PREFIX text, or with KEY name")
	case r.Estimate && r.Limit > 0:
		return errors.New("LIMIT cannot go with ESTIMATE, which chooses the size of its own sample")
	case r.action == nil:
		return fmt.Errorf("say what to do, with one of %s", strings.Join(keywordNames(func(k Keyword) bool { return k.Group == Action }), ", "))
	case len(r.match) == 0:
		all, _ := ParseGlob("*")
		r.match = Globs{all}
	}
	if a, ok := r.action.(action.Checker); ok {
		if err := a.Check(); err != nil {
			return err
		}
	}
	t := r.action.Traits()
	t.Once = t.Once || t.Trims != "" && p.scope.SeesLack
	r.traits, r.facts = t, p.scope.Facts
	r.usesNow, r.lookups = p.scope.UsesNow, p.scope.Lookups
	if t.Trims != "" {
		if r.Type != "" && r.Type != t.Trims {
			return fmt.Errorf("TYPE %s contradicts the action, which works on the type %s", r.Type, t.Trims)
		}
		r.Type = t.Trims
	}
	narrowed := r.listed || r.regex != nil || r.where != nil
	if !t.Harmless && r.Force&safeguard.All == 0 && !narrowed && slices.ContainsFunc(r.match, (*Glob).everything) {
		return errors.New("this selects every key; narrow the pattern, or add FORCE ALL if you mean it")
	}
	return r.checkSpare()
}

func (p *parser) glob(into *Globs, word *string) error {
	if *word == "" {
		return errors.New("the pattern is empty")
	}
	*word = p.scope.Fill(*word, EscapeGlob)
	g, err := ParseGlob(*word)
	*into = append(*into, g)
	return err
}

// literalName selects the names that are the text and then match a wildcard.
func (p *parser) literalName(word *string, wildcard string) error {
	*word = p.scope.Fill(*word, expr.Verbatim)
	switch {
	case *word != "":
	case wildcard == "":
		return errors.New("the name is empty")
	case p.rule.form != Report && p.rule.Force&safeguard.All == 0: // as when a script's variable was unset
		return errors.New("the text is empty; for every name, write MATCH *")
	}
	g, err := ParseGlob(EscapeGlob(*word) + wildcard)
	p.rule.match = append(p.rule.match, g)
	return err
}
