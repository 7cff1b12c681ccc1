package rules

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func matching(t testing.TB, patterns ...string) *Rule {
	r := &Rule{}
	for _, pattern := range patterns {
		g, err := ParseGlob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		r.match = append(r.match, g)
	}
	return r
}

func randomText(random *rand.Rand, least, most int, pieces ...string) (text string) {
	for range least + random.IntN(most-least+1) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}

func TestTheIndexAgreesWithTryingEveryRule(t *testing.T) {
	for seed, size := range []int{1, 3, 12, 40, 64, 65, 300, 1100} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		pattern := func() string {
			return randomText(random, 1, 5, "*", "*", "*", "?", "[ab]", `\*`, "a", "b", ":", "app:", "kind1", "\xff")
		}
		list := make([]*Rule, size)
		for i := range list {
			list[i] = matching(t, []string{pattern(), "*" + pattern()}[random.IntN(2):]...)
			if i%5 == 4 {
				list[i].except = matching(t, pattern()).match
			}
		}
		index := newRuleIndex(list)
		for range 400 {
			name := randomText(random, 0, 6, "*", "a", "b", ":", "app:", "kind", "kind1", "\xff")
			want := -1
			for from := size; from >= 0; from-- {
				if from < size && list[from].Selects(name) {
					want = from
				}
				if from > 2 && random.IntN(size) > 10 {
					continue
				}
				if got := index.Selecting(name, from); got != want {
					t.Fatalf("seed %d: %q from rule %d finds %d, want %d", seed, name, from, got, want)
				}
			}
		}
	}
}

func TestRulesThatShareAPrefixAreFiledApart(t *testing.T) {
	for _, form := range []string{"app:*:kind%d:*", "*:kind%d", "app:*:%d:*", "app:%d:*"} {
		var list []*Rule
		for i := range 1000 {
			list = append(list, matching(t, fmt.Sprintf(form, i)))
		}
		index := newRuleIndex(list)
		for _, filed := range []textIndex{index.prefixes, index.grams} {
			for text, positions := range filed.positions {
				if len(positions) > fewPatterns {
					t.Errorf("%s: %d rules are tried on a name with %q", form, len(positions), text)
				}
			}
		}
	}
}
