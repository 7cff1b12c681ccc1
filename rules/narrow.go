package rules

import (
	"slices"
	"strings"
)

// Narrow returns the words that select those of the request's keys that match a pattern.
// Patterns add up, so it can only replace the request's own, and fails unless it lies within one of them.
func (q *Request) Narrow(pattern string) (words []string, ok bool) {
	inner, err := ParseGlob(pattern)
	if err != nil || !slices.ContainsFunc(q.rule.match, inner.within) {
		return nil, false
	}
	words = []string{"MATCH", pattern}
	for rest := q.rule.words; len(rest) > 0; {
		k := Keywords[findKeyword(rest[0])]
		end := 1 + len(k.Args)
		if k.Group == Selection && !slices.Contains([]string{"MATCH", "PREFIX", "KEY"}, k.Name) {
			words = append(words, rest[:end]...)
		}
		rest = rest[end:]
	}
	return words, true
}

// within is true only if outer matches every name that g does: here, by taking each wildcard of g into a star.
func (g *Glob) within(outer *Glob) bool {
	const anyText = "\x00"
	onlyStars := outer.stars == len(outer.literals)-1
	return onlyStars && !strings.Contains(outer.text, anyText) && outer.Match(strings.Join(g.literals, anyText))
}
