package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// parseAs also moves the selection to the new names, since those are what the pipeline sees.
func parseAs(p *parser, v []string) error {
	prefix := v[0]
	switch {
	case prefix == "":
		return errors.New("the prefix is empty")
	case strings.HasPrefix(prefix, OwnPrefix):
		return fmt.Errorf("names under %s are redsweep's own", OwnPrefix)
	}
	p.rule.As = prefix
	for i, g := range p.rule.match {
		moved, err := ParseGlob(EscapeGlob(prefix) + g.text)
		if err != nil {
			return err
		}
		p.rule.match[i] = moved
	}
	return nil
}

// RecordsElements reports whether the rule is a trim with BACKUP.
func (r *Rule) RecordsElements() bool { return r.Backup && r.Trims() }

// Restores reports whether an undo takes the records of a key.
func (p *Plan) Restores(name string) bool { return p.Rules[0].Selects(p.As + name) }

// ParseNames reads MATCH and PREFIX clauses, as an undo takes them. With none it returns nil.
func ParseNames(words []string) (Globs, error) {
	for clause := range slices.Chunk(words, 2) {
		_, err := text.OneOf("keyword", clause[0], []string{"MATCH", "PREFIX"})
		if err != nil {
			return nil, err
		}
	}
	if len(words) == 0 {
		return nil, nil
	}
	p, err := parse(Undo, words, Env{}, false)
	if err != nil {
		return nil, err
	}
	return p.rule.match, nil
}

// Mentioned reports whether a command line may give away a name that one of the patterns matches.
func (gs Globs) Mentioned(line string) bool {
	words, err := text.Split(line)
	if err != nil {
		return true // it was cut short inside quotes
	}
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.ContainsFunc(gs, func(g *Glob) bool { return g.mentionedIn(word) })
	})
}

func (g *Glob) mentionedIn(word string) bool {
	return !slices.ContainsFunc(g.literals, func(literal string) bool { return !strings.Contains(word, literal) })
}
