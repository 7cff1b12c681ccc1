package rules

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/redsweep/redsweep/rules/text"
)

// Narrow returns the words that select those of the rule's keys in one database that match a pattern and
// none of some others. It is nil if no words can say that.
func (r *Rule) Narrow(pattern string, except []string, db int) []string {
	inner, err := ParseGlob(pattern)
	if err != nil || pattern == "" || r.listed {
		return nil
	}
	words := []string{"MATCH", asValue(pattern)}
	for _, glob := range except {
		words = append(words, "EXCEPT", asValue(glob))
	}
	// Patterns add up, so the rule's own must either follow from this one or be said in another way.
	if !slices.ContainsFunc(r.match, inner.within) {
		regex, ok := r.match.regex()
		if !ok || r.regex != nil {
			return nil
		}
		words = append(words, "REGEX", regex)
	}
	for rest := r.words; len(rest) > 0; {
		k := Keywords[findKeyword(rest[0])]
		end := 1 + len(k.Args)
		if k.Group == Selection && !slices.Contains([]string{"MATCH", "PREFIX", "KEY", "DB"}, k.Name) {
			words = append(words, rest[:end]...)
		}
		rest = rest[end:]
	}
	return append(words, "DB", strconv.Itoa(db))
}

// asValue escapes a name such as DRY, which the grammar would take for a keyword after a missing value.
func asValue(glob string) string {
	if swallowed(Keywords[findKeyword("MATCH")], glob) {
		return `\` + glob
	}
	return glob
}

// within is true only if outer matches every name that g does: here, by taking each wildcard of g into a star.
func (g *Glob) within(outer *Glob) bool {
	const anyText = "\x00"
	return outer.hasOnlyStars() && !strings.Contains(outer.text, anyText) && outer.Match(strings.Join(g.literals, anyText))
}

func (g *Glob) hasOnlyStars() bool { return g.stars == len(g.literals)-1 }

// regex matches what the patterns do. A regular expression reads characters, so it cannot say "one byte".
func (gs Globs) regex() (regex string, ok bool) {
	var choices []string
	for _, g := range gs {
		if !g.hasOnlyStars() || strings.ContainsRune(g.text, utf8.RuneError) {
			return "", false
		}
		var literals []string
		for _, literal := range g.literals {
			literals = append(literals, regexp.QuoteMeta(literal))
		}
		choices = append(choices, strings.TrimSuffix("^"+strings.Join(literals, "(?s:.*)")+"$", "(?s:.*)$"))
	}
	regex = strings.Join(choices, "|")
	_, err := text.ParseRegex(regex)
	return regex, err == nil
}
