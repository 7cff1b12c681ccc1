package shape_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/shape"
)

// keys makes about n keys in a random order, and says which family each is of.
func (p population) keys(s source, n int) (keys []shape.Key, familyOf map[string]string) {
	familyOf = map[string]string{}
	for range n {
		family := p[s.IntN(len(p))]
		name := s.fill(family)
		if _, seen := familyOf[name]; !seen {
			familyOf[name] = family
			keys = append(keys, shape.Key{Name: name, Type: "string", Bytes: 64, NoTTL: true})
		}
	}
	return keys, familyOf
}

func tallyOf(keys []shape.Key) *shape.Tally {
	tally := shape.New()
	for _, k := range keys {
		tally.Add(k)
	}
	return tally
}

// wordsOf returns the words that select a group of a report on all keys.
func wordsOf(g shape.Group) []string {
	all, _ := rules.Parse(rules.Report, nil, rules.Env{})
	plan, _ := all.Plan(rules.Site{}, rules.Env{})
	return plan.Rules[0].Narrow(g.Pattern, g.Except, g.DB)
}

// selected returns the keys that a command with the group's words would take.
func selected(t testing.TB, g shape.Group, keys []shape.Key) (taken []shape.Key) {
	t.Helper()
	request, err := rules.Parse(rules.Report, wordsOf(g), rules.Env{})
	if err != nil {
		t.Fatalf("%q: %v", wordsOf(g), err)
	}
	plan, err := request.Plan(rules.Site{}, rules.Env{})
	if err != nil {
		t.Fatalf("%q: %v", wordsOf(g), err)
	}
	rule := plan.Rules[0]
	for _, k := range keys {
		if rule.DBs.Has(k.DB) && rule.Selects(k.Name) {
			taken = append(taken, k)
		}
	}
	return taken
}

// score gives each row to the family with the most keys in it. The keys of a family's largest row are right, and its other rows are junk.
func score(t *testing.T, keys []shape.Key, familyOf map[string]string) (right float64, junk []string) {
	placed := map[string]int{}
	for _, g := range tallyOf(keys).Top(1000) {
		if g.Rest {
			continue
		}
		counts, owner := map[string]int{}, ""
		for _, k := range selected(t, g, keys) {
			family := familyOf[k.Name]
			counts[family]++
			if counts[family] > counts[owner] {
				owner = family
			}
		}
		if placed[owner] > 0 {
			junk = append(junk, fmt.Sprintf("%q (%d)", g.Pattern, g.Keys))
			continue
		}
		placed[owner] = counts[owner]
		right += float64(counts[owner]) / float64(len(keys))
	}
	return right, junk
}

func checkScore(t *testing.T, p population, seed uint64, n int) {
	t.Helper()
	keys, familyOf := p.keys(newSource(seed), n)
	right, junk := score(t, keys, familyOf)
	t.Logf("%.2f%% of %d keys are right", 100*right, len(keys))
	if right < 0.95 || len(junk) > 0 {
		t.Errorf("%.1f%% of %d keys are right, with %d junk rows: %s", 100*right, len(keys), len(junk), strings.Join(junk[:min(len(junk), 6)], " "))
	}
}

func TestPopulationsAlone(t *testing.T) {
	for set, populations := range map[string]map[string]population{"tuned": tuned, "others": others, "held out": heldOut} {
		for title, p := range populations {
			t.Run(set+"/"+title, func(t *testing.T) {
				t.Parallel()
				checkScore(t, p, 1, 500)
				checkScore(t, p, 1, 2500)
			})
		}
	}
}

// The first is larger than what a tally holds before it makes rows.
func TestPopulationsMixed(t *testing.T) {
	titles := slices.Sorted(maps.Keys(tuned))
	for seed, n := range map[uint64]int{1: 60_000, 2: 10_000, 4: 10_000, 7: 10_000} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			var mix population
			for _, i := range newSource(seed).Perm(len(titles))[:3+seed%8] {
				mix = append(mix, tuned[titles[i]]...)
			}
			checkScore(t, mix, seed, n)
		})
	}
}
