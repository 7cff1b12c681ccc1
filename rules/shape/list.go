package shape

import (
	"cmp"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules"
)

// list is the rows of one database. Every counted key is in the first row that matches it. That stays true
// when a row is added, because it goes behind every row that may hold a key which it matches.
type list struct {
	rows    []*row
	index   node
	matches []*row // scratch space
}

type row struct {
	pattern  pattern
	glob     *rules.Glob
	place    int
	except   []string // the earlier rows that have, or may have, keys which this one matches
	spelling spelling
	sum      Group
}

// spelling is what a row remembers of its names.
type spelling struct {
	has    [256]bool
	colons int // the most in one name
}

func (s *spelling) add(name string) {
	for i := range len(name) {
		s.has[name[i]] = true
	}
	s.colons = max(s.colons, strings.Count(name, ":"))
}

// allows is false only if none of the names can have all of the text's bytes in it.
func (s *spelling) allows(text string) bool {
	for i := range len(text) {
		if !s.has[text[i]] {
			return false
		}
	}
	return strings.Count(text, ":") <= s.colons
}

// mayHold is false only if none of the row's keys matches a pattern that was learnt from held names.
func (r *row) mayHold(p pattern, glob *rules.Glob) bool {
	if r.sum.Keys == 0 || p.isName() { // the key of that name is still held
		return false
	}
	if r.pattern.isName() {
		return glob.Match(r.pattern.text)
	}
	ours, theirs := r.pattern.prefix(), p.prefix()
	if !strings.HasPrefix(ours, theirs) && !strings.HasPrefix(theirs, ours) {
		return false
	}
	ours, theirs = r.pattern.suffix, p.suffix
	if !strings.HasSuffix(ours, theirs) && !strings.HasSuffix(theirs, ours) {
		return false
	}
	return r.spelling.allows(p.text)
}

// countIfUsual leaves out a key that is unlike those of its row, which may be the first of another family.
func (l *list) countIfUsual(k *Key) bool {
	r := l.find(k.Name)
	if r == nil || r.sum.typeIndex(k.Type) < 0 || !r.spelling.allows(k.Name) {
		return false
	}
	if k.Queue != "" && r.sum.QueueKeys == 0 || k.Queue == "" && r.sum.Queue != "" {
		return false
	}
	l.count(r, k)
	return true
}

// count adds a key to the row that find has just returned.
func (l *list) count(r *row, k *Key) {
	r.sum.count(k)
	for _, later := range l.matches {
		if later != r && !slices.Contains(later.except, r.pattern.glob) {
			later.except = append(later.except, r.pattern.glob)
		}
	}
}

// admit counts the keys of a database's families, and returns how many rows it added. Those that find no room are the rest.
func (l *list) admit(db int, families []family, room int) int {
	families = slices.DeleteFunc(slices.Clone(families), func(f family) bool { return f.keys[0].DB != db })
	before := len(l.rows)
	patterns := []pattern{anything}
	for _, f := range families[:min(len(families), max(room, 0))] {
		patterns = append(patterns, f.pattern)
	}
	// Each goes as far forward as it may, so the narrowest come last and end up first.
	slices.SortStableFunc(patterns, func(a, b pattern) int { return cmp.Compare(a.narrowness(), b.narrowness()) })
	for _, p := range patterns {
		l.insert(p)
	}
	l.reindex()
	for _, f := range families {
		for _, k := range f.keys {
			r := l.find(k.Name)
			r.spelling.add(k.Name)
			l.count(r, k)
		}
	}
	l.rows = slices.DeleteFunc(l.rows, func(r *row) bool { return r.sum.Keys == 0 })
	l.reindex()
	return len(l.rows) - before
}

func (l *list) insert(p pattern) {
	glob, err := rules.ParseGlob(p.glob)
	if err != nil {
		panic(err) // patterns are short, and their text is escaped
	}
	added, at := &row{pattern: p, glob: glob, sum: noKeys}, 0
	for i, r := range l.rows {
		if r.pattern.glob == p.glob {
			return
		}
		if r.mayHold(p, glob) {
			added.except = append(added.except, r.pattern.glob)
			at = i + 1
		}
	}
	l.rows = slices.Insert(l.rows, at, added)
}

// node is a trie of rows by the first bytes of their patterns.
type node struct {
	rows     []*row
	edges    []byte
	children []*node
}

const indexDepth = 48

func (l *list) reindex() {
	l.index = node{}
	for place, r := range l.rows {
		r.place = place
		n, prefix := &l.index, r.pattern.prefix()
		for _, c := range []byte(prefix[:min(len(prefix), indexDepth)]) {
			if !slices.Contains(n.edges, c) {
				n.edges = append(n.edges, c)
				n.children = append(n.children, &node{})
			}
			n = n.children[slices.Index(n.edges, c)]
		}
		n.rows = append(n.rows, r)
	}
}

// find returns the first row that matches, or nil, and leaves all that do in l.matches.
func (l *list) find(name string) (first *row) {
	l.matches = l.matches[:0]
	for n, depth := &l.index, 0; ; depth++ {
		for _, r := range n.rows {
			if !r.glob.Match(name) {
				continue
			}
			l.matches = append(l.matches, r)
			if first == nil || r.place < first.place {
				first = r
			}
		}
		if depth == len(name) {
			return first
		}
		edge := slices.Index(n.edges, name[depth])
		if edge < 0 {
			return first
		}
		n = n.children[edge]
	}
}

// clone returns a copy that is ready for admit.
func (l *list) clone() *list {
	out := &list{}
	for _, r := range l.rows {
		copied := *r
		copied.except = slices.Clone(r.except)
		copied.sum = r.sum.sorted()
		out.rows = append(out.rows, &copied)
	}
	return out
}

func (l *list) groups(db int) (groups []Group) {
	for _, r := range l.rows {
		g := r.sum.sorted()
		g.Rest, g.DB = r.pattern == anything, db
		if !g.Rest {
			g.Pattern = r.pattern.glob
			g.Except = slices.Sorted(slices.Values(r.except))
		}
		groups = append(groups, g)
	}
	return groups
}
