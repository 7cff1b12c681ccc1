package format

import (
	"fmt"
	"strings"
	"unicode"
)

const maxName = 128

// plainName makes a name that RULE, which takes a glob, can pick out alone.
func plainName(name string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsGraphic(c) && !unicode.Is(unicode.Join_Control, c) || strings.ContainsRune(`*?[]\`, c) {
			return '_'
		}
		return c
	}, strings.ToValidUTF8(name[:min(len(name), maxName)], ""))
}

// legacyName is the name that another tool's rule has, or else one made of its position.
func (r *reader) legacyName(n *node, position int) string {
	if n.empty() {
		return fmt.Sprintf("rule-%02d", position)
	}
	return r.text(n)
}

// uniqueNames numbers the second and later rules of one name. Other tools let names repeat.
func uniqueNames(all []Rule) []Rule {
	taken, seen := map[string]bool{}, map[string]int{}
	for i := range all {
		all[i].Name = plainName(all[i].Name)
		taken[all[i].Name] = true
	}
	for i := range all {
		name := all[i].Name
		seen[name]++
		for n := seen[name]; n > 1 && taken[all[i].Name]; n++ {
			all[i].Name = fmt.Sprintf("%s-%d", name, n)
		}
		taken[all[i].Name] = true
	}
	return all
}
