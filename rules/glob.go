package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// Glob is a compiled Redis pattern. It works on bytes, and agrees with the server's matcher.
type Glob struct {
	text   string
	prefix string // the literal text that every match starts with
	// literals are the runs of literal text around the wildcards, empty ones included. The first is prefix.
	literals []string
	rest     []globPart
	stars    int
}

// globPart is a star, or a set of bytes that matches one byte.
type globPart struct {
	star bool
	set  [4]uint64
}

func (p *globPart) add(from, to byte) {
	for c := int(from); c <= int(to); c++ {
		p.set[c>>6] |= 1 << (c & 63)
	}
}

// ParseGlob compiles a pattern. It refuses the few that the server reads in a surprising way.
func ParseGlob(pattern string) (*Glob, error) {
	if len(pattern) > text.MaxPattern {
		return nil, fmt.Errorf("a pattern may have at most %d bytes", text.MaxPattern)
	}
	g := &Glob{text: pattern}
	var run []byte
	for i := 0; i < len(pattern); i++ {
		var part globPart
		switch pattern[i] {
		case '*':
			if len(g.rest) > 0 && g.rest[len(g.rest)-1].star {
				continue
			}
			part.star = true
			g.stars++
		case '?':
			part.add(0, 255)
		case '[':
			n, err := part.class(pattern[i+1:])
			if err != nil {
				return nil, fmt.Errorf("the pattern %s %w", text.Brief(pattern), err)
			}
			i += n
		default:
			if pattern[i] == '\\' && i+1 < len(pattern) {
				i++
			}
			run = append(run, pattern[i])
			if len(g.rest) > 0 {
				part.add(pattern[i], pattern[i])
				g.rest = append(g.rest, part)
			}
			continue
		}
		g.rest = append(g.rest, part)
		g.literals = append(g.literals, string(run))
		run = run[:0]
	}
	g.literals = append(g.literals, string(run))
	g.prefix = g.literals[0]
	return g, nil
}

var foreignClass = regexp.MustCompile(`^(!|\^?(\]|\[:[a-z]+:\]))`)

// class reads what follows a [ and returns its length, the ] included.
func (p *globPart) class(text string) (int, error) {
	if foreignClass.MatchString(text) {
		return 0, errors.New("has [!, [] or [[:, which Redis does not read as a shell does; write [^a] for all but a, [0-9] for a digit, and a \\ before a sign that stands for itself")
	}
	i, negated := 0, strings.HasPrefix(text, "^")
	if negated {
		i++
	}
	for ; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			p.add(text[i], text[i])
		case c == ']':
			if negated {
				p.set = [4]uint64{^p.set[0], ^p.set[1], ^p.set[2], ^p.set[3]}
			}
			return i + 1, nil
		case i+2 < len(text) && text[i+1] == '-':
			i += 2
			if (c < 0x80) != (text[i] < 0x80) {
				return 0, errors.New("has a range across byte 0x80, which servers on different processors read differently")
			}
			p.add(min(c, text[i]), max(c, text[i]))
		default:
			p.add(c, c)
		}
	}
	return 0, errors.New(`has a [ that is never closed; write \[ for the character`)
}

// EscapeGlob returns the pattern that matches text alone.
func EscapeGlob(text string) string { return globEscaper.Replace(text) }

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

func (g *Glob) String() string { return g.text }

// Match reports whether the whole name matches.
func (g *Glob) Match(name string) bool {
	return strings.HasPrefix(name, g.prefix) && g.matchRest(name)
}

func (g *Glob) matchRest(name string) bool {
	if name == "" {
		return g.text == "*" // the server gives the empty name to this pattern alone
	}
	name = name[len(g.prefix):]
	at, star, mark := 0, -1, 0
	for i := 0; i < len(name); {
		switch c := name[i]; {
		case at < len(g.rest) && g.rest[at].star:
			at++
			if at == len(g.rest) {
				return true
			}
			star, mark = at, i
		case at < len(g.rest) && g.rest[at].set[c>>6]&(1<<(c&63)) != 0:
			at, i = at+1, i+1
		case star >= 0:
			mark++
			at, i = star, mark
		default:
			return false
		}
	}
	return at == len(g.rest) || at == len(g.rest)-1 && g.rest[at].star
}

// everything reports whether the pattern is wildcards alone.
func (g *Glob) everything() bool { return strings.Trim(g.text, "*?") == "" }

// Globs is a union of patterns.
type Globs []*Glob

// String writes the patterns as one redis-cli line.
func (gs Globs) String() string {
	texts := make([]string, len(gs))
	for i, g := range gs {
		texts[i] = g.text
	}
	return text.Join(texts)
}

// Match reports whether any of them matches.
func (gs Globs) Match(name string) bool {
	for _, g := range gs {
		if g.Match(name) {
			return true
		}
	}
	return false
}

// names lists what the patterns match, or is nil if one has a wildcard.
func (gs Globs) names() (names []string) {
	for _, g := range gs {
		if len(g.rest) > 0 {
			return nil
		}
		names = append(names, g.prefix)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// cover returns one pattern for SCAN that matches at least what they all do.
// Some servers take exponential time over many stars, so such a pattern is matched here only.
func (gs Globs) cover() string {
	prefix, same := gs[0].prefix, true
	for _, g := range gs[1:] {
		same = same && g.text == gs[0].text
		for !strings.HasPrefix(g.prefix, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	if same && gs[0].stars <= 3 {
		return gs[0].text
	}
	return EscapeGlob(prefix) + "*"
}
