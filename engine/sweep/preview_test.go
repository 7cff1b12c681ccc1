package sweep_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

// planned is what a plan says of a command that changes one key at most.
func (r *rig) planned(line string) (effect sweep.Effect) {
	r.t.Helper()
	r.review.Changed = func(change sweep.Change) { effect = change.Effects[0] }
	r.run(line)
	r.review.Changed = nil
	return effect
}

func TestAPlanShowsElementsThatTheTrimRemoves(t *testing.T) {
	r, c := start(t)
	rapid.Check(t, func(t *rapid.T) {
		r.t = t
		kind := rapid.SampledFrom(collections).Draw(t, "type")
		has := func(name string) bool {
			return slices.ContainsFunc(contents(c, "k"), func(e string) bool { return strings.Split(e, "=")[0] == name })
		}
		do(t, c, "FLUSHALL")
		build(c, kind, "k", rapid.SampledFrom([]int{1, 4, 11, 150, 2100}).Draw(t, "length"))
		trim := drawTrim(t, kind)
		effect := r.planned("CLEAN.DRY KEY k " + trim)
		for _, name := range effect.Elements {
			equal(t, name+" is there", has(name), true)
		}
		equal(t, "elements", effect.Removed, r.run("CLEAN.RUN KEY k "+trim).Elements)
		shown := len(effect.Elements)
		equal(t, fmt.Sprint("a few are shown: ", effect), shown <= 3 && (shown > 0) == (effect.Removed > 0), true)
		for _, name := range effect.Elements {
			equal(t, name+" is left", has(name), false)
		}
	})
}

func TestAPlanOfAHugeListShowsTheItemsNextToTheCut(t *testing.T) {
	r, c := start(t)
	build(c, "list", "k", 5000)
	equal(t, "elements", fmt.Sprint(r.planned("CLEAN.DRY KEY k LTRIM 0 9").Elements), "[e10 e11 e12]")
}

func TestAPlanOfATrimNeedsOnlyItsTypesACLRow(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	for i, f := range feeds {
		do(t, c, "FLUSHALL")
		build(c, f.kind, "k", 150)
		r := login(t, server, fmt.Sprint("user", i), "~*"+granted(t, c, aclRows[f.kind], "guard"))
		equal(t, f.trim+" is planned", r.planned("CLEAN.DRY KEY k "+f.trim).Removed > 0, true)
	}
}
