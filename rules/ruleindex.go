package rules

import (
	"slices"
	"strings"
)

const (
	gramLength = 4
	// fewPatterns may share a prefix and all be tried. That is faster than a look at every gram of a name.
	fewPatterns = 8
)

// ruleIndex finds the rules that select a name without trying them all. Each pattern is filed under
// some text that every match must hold: its literal prefix, or if many share that, its rarest gram.
type ruleIndex struct {
	rules           []*Rule
	prefixes, grams textIndex
}

// textIndex files the positions of rules under pieces of text.
type textIndex struct {
	positions map[string][]int
	lengths   []int // of those pieces, ascending
}

func (t *textIndex) add(text string, position int) {
	if t.positions == nil {
		t.positions = map[string][]int{}
	}
	t.positions[text] = append(t.positions[text], position)
	at, found := slices.BinarySearch(t.lengths, len(text))
	if !found {
		t.lengths = slices.Insert(t.lengths, at, len(text))
	}
}

func newRuleIndex(list []*Rule) ruleIndex {
	prefixUses, gramUses := map[string]int{}, map[string]int{}
	for _, r := range list {
		for _, g := range r.match {
			prefixUses[g.prefix]++
			for _, gram := range g.grams() {
				gramUses[gram]++
			}
		}
	}
	index := ruleIndex{rules: list}
	for position, r := range list {
		for _, g := range r.match {
			into, text, uses := &index.prefixes, g.prefix, prefixUses[g.prefix]
			for _, gram := range g.grams() {
				if prefixUses[g.prefix] > fewPatterns && gramUses[gram] < uses {
					into, text, uses = &index.grams, gram, gramUses[gram]
				}
			}
			into.add(text, position)
		}
	}
	return index
}

// grams are the pieces of the literal text after the prefix. A short literal is one piece.
func (g *Glob) grams() (grams []string) {
	for _, text := range g.literals[1:] {
		n := min(gramLength, len(text))
		for i := 0; n > 0 && i+n <= len(text); i++ {
			grams = append(grams, text[i:i+n])
		}
	}
	return grams
}

// Selecting returns the position of the first rule, from that one on, that selects the name, or -1.
func (x *ruleIndex) Selecting(name string, from int) int {
	if from >= len(x.rules) {
		return -1
	}
	first := -1
	x.candidates(name, func(positions []int) {
		for _, at := range positions {
			if at >= from && (first < 0 || at < first) && x.rules[at].Selects(name) {
				first = at
			}
		}
	})
	return first
}

// candidates passes on the positions of all the rules that may select the name.
func (x *ruleIndex) candidates(name string, try func(positions []int)) {
	for _, n := range x.prefixes.lengths {
		if n > len(name) {
			break
		}
		try(x.prefixes.positions[name[:n]])
	}
	for _, n := range x.grams.lengths {
		for i := 0; i+n <= len(name); i++ {
			gram := name[i : i+n]
			positions := x.grams.positions[gram]
			// A long name may repeat a gram very often, so only its last place counts.
			if positions != nil && !strings.Contains(name[i+1:], gram) {
				try(positions)
			}
		}
	}
}
