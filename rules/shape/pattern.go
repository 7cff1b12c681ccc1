package shape

import (
	"strings"
	"unicode"

	"github.com/redsweep/redsweep/rules"
)

// pattern is a glob that is built from left to right, and knows its literal text.
type pattern struct {
	glob      string
	text      string // all of the literal text, joined
	prefixLen int    // how much of it stands before the first wildcard
	suffix    string // and what stands after the last
	wildcards int
}

var anything = pattern{}.star()

func (p pattern) literal(text string) pattern {
	p.glob += rules.EscapeGlob(text)
	p.text += text
	p.suffix += text
	if p.isName() {
		p.prefixLen = len(p.text)
	}
	return p
}

func (p pattern) wildcard(glob string) pattern {
	p.glob += glob
	p.suffix = ""
	p.wildcards++
	return p
}

// star makes one of two stars that have only separators between them, as in a time or an address.
func (p pattern) star() pattern {
	before := strings.TrimSuffix(p.glob, rules.EscapeGlob(p.suffix))
	if p.isName() || !strings.HasSuffix(before, "*") || strings.ContainsFunc(p.suffix, isWordRune) {
		return p.wildcard("*")
	}
	p.glob = before
	p.text = strings.TrimSuffix(p.text, p.suffix)
	p.suffix = ""
	return p
}

func (p pattern) prefix() string       { return p.text[:p.prefixLen] }
func (p pattern) isName() bool         { return p.wildcards == 0 }
func (p pattern) endsInWildcard() bool { return !p.isName() && p.suffix == "" }
func (p pattern) hasWord() bool        { return strings.ContainsFunc(p.text, isWordRune) }

// narrowness orders patterns that match the same name.
func (p pattern) narrowness() int {
	if p.isName() {
		return 2 * maxScan
	}
	return len(p.text)
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
