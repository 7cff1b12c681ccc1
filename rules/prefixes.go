package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// Prefixes stand for the names that start with one of them. They are sorted, and none starts with another.
type Prefixes []string

// NewPrefixes takes them in any order.
func NewPrefixes(all []string) (p Prefixes) {
	for _, prefix := range slices.Sorted(slices.Values(all)) {
		if len(p) == 0 || !strings.HasPrefix(prefix, p[len(p)-1]) {
			p = append(p, prefix)
		}
	}
	return p
}

// ParsePrefix reads a pattern that is literal text and one star.
func ParsePrefix(pattern string) (string, error) {
	g, err := ParseGlob(pattern)
	if err != nil {
		return "", err
	}
	if len(g.rest) != 1 || !g.rest[0].star {
		return "", fmt.Errorf("%s is not a prefix; write literal text and then one *, as in cache:*, or * alone", text.Brief(pattern))
	}
	return g.prefix, nil
}

// Has reports whether the name starts with one of them.
func (p Prefixes) Has(name string) bool {
	at, exact := slices.BinarySearch(p, name)
	return exact || at > 0 && strings.HasPrefix(name, p[at-1])
}

// Covers reports whether it has every name that the others have.
func (p Prefixes) Covers(others Prefixes) bool {
	return !slices.ContainsFunc(others, func(prefix string) bool { return !p.Has(prefix) })
}

// Fewer returns at most n that cover them, by cutting the longest short.
func (p Prefixes) Fewer(n int) Prefixes {
	for len(p) > n {
		longest := len(slices.MaxFunc(p, func(a, b string) int { return len(a) - len(b) }))
		shorter := make([]string, len(p))
		for i, prefix := range p {
			shorter[i] = prefix[:min(len(prefix), longest-1-longest/32)]
		}
		p = NewPrefixes(shorter)
	}
	return p
}

// Patterns writes them as ParsePrefix reads them.
func (p Prefixes) Patterns() []string {
	patterns := make([]string, len(p))
	for i, prefix := range p {
		patterns[i] = EscapeGlob(prefix) + "*"
	}
	return patterns
}

// Pass is a scan that returns at least their names. It has no rules.
func (p Prefixes) Pass() *Pass { return &Pass{Match: p.Fewer(1).Patterns()[0]} }

// Prefixes have every name that the rules can select.
func (x *ruleIndex) Prefixes() Prefixes {
	var all []string
	for _, r := range x.rules {
		for _, g := range r.match {
			all = append(all, g.prefix)
		}
	}
	return NewPrefixes(all)
}
