package sweep_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/rules"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "test.parallel": "8"} {
		if err := flag.Set(name, value); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	goleak.VerifyTestMain(m)
}

func TestDryRunCountsEqualTheRealRuns(t *testing.T) {
	r, c := start(t)
	rapid.Check(t, func(t *rapid.T) {
		r.t = t
		do(t, c, "FLUSHALL")
		for i := range rapid.IntRange(0, 12).Draw(t, "keys") {
			name := fmt.Sprint(rapid.SampledFrom([]string{"a:", "b:", "queue:", "redsweep:"}).Draw(t, "prefix"), i)
			if kind := rapid.SampledFrom([]string{"string", "list", "zset", "hash", "set", "stream"}).Draw(t, "type"); kind == "string" {
				c.Set(ctx, name, i, 0)
			} else {
				build(c, kind, name, rapid.SampledFrom([]int{1, 4, 9, 150, 1100}).Draw(t, "length"))
			}
			if ttl := rapid.SampledFrom([]int{0, 600, 900_000}).Draw(t, "ttl"); ttl > 0 {
				c.Do(ctx, "expire", name, ttl)
			}
		}
		rank := func() int { return rapid.SampledFrom([]int{0, 1, 3, 1050, -1, -2, -5, -1050}).Draw(t, "rank") }
		action := rapid.SampledFrom([]string{
			"CLEAN.RUN DEL", "CLEAN.RUN DEL BACKUP", "CLEAN.RUN EXPIRE 1h", "CLEAN.RUN EXPIRE 1h EXACT BACKUP", "CLEAN.RUN PERSIST",
			"ENFORCE.TTL DEFAULT 1h MAX 1d JITTER 1m", "ENFORCE.TTL MAX 1d",
			fmt.Sprint("CLEAN.RUN LTRIM ", rank(), " ", rank()), fmt.Sprint("CLEAN.RUN ZREMRANGEBYRANK ", rank(), " ", rank()),
			fmt.Sprint("CLEAN.RUN ZREMRANGEBYSCORE ", rank(), " (", rank()), "CLEAN.RUN LTRIM 0 'floor(length / 2)'", "CLEAN.RUN LREM 0 e0",
			"CLEAN.RUN XTRIM MAXLEN 3", "CLEAN.RUN XTRIM MINID 1050", "CLEAN.RUN HDEL 'int(value) % 2 == 1'", `CLEAN.RUN SREM 'member != "e2"'`, "CLEAN.RUN ZREM 'score > 0'",
		}).Draw(t, "action")
		selection := rapid.SampledFrom([]string{"MATCH * FORCE ALL", "PREFIX a:", "PREFIX a: MATCH b:? EXCEPT *1", "MATCH *:* REGEX [0-5]$"}).Draw(t, "selection")
		where := rapid.SampledFrom([]string{"", "WHERE persistent", "WHERE 'ttl > hour'", "WHERE 'length > 3'", "WHERE 'int(value) < 6'"}).Draw(t, "where")
		line := action + " " + selection + " " + where

		before := c.Do(ctx, "debug", "digest").Val()
		r.run(line + " DRY")
		equal(t, "the data after a dry run", c.Do(ctx, "debug", "digest").Val(), before)
		r.both(line)
	})
}

func TestGlobAgreesWithTheServer(t *testing.T) {
	_, c := start(t)
	letters := []string{"a", "b", "c", "-", "]", "[", "^", `\`, "*", "?", "\xff", "\x00"}
	names := []string{""}
	for at := 0; len(names[at]) < 3; at++ {
		for _, letter := range letters {
			names = append(names, names[at]+letter)
		}
	}
	pipe := c.Pipeline()
	for _, name := range names {
		pipe.Set(ctx, name, "", 0)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		t.Fatal(err)
	}
	parts := slices.Concat(letters, []string{"*", "*", "[a-c]", "[^a]", "[c-a]", "[]", `[\]]`, "[a-]", "[a", "b]"})
	for range 5 {
		rapid.Check(t, func(t *rapid.T) {
			pattern := strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 5).Draw(t, "pattern"), "")
			glob, err := rules.ParseGlob(pattern)
			if err != nil {
				t.Skip("refused")
			}
			ours := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !glob.Match(name) })
			theirs := c.Keys(ctx, pattern).Val()
			slices.Sort(ours)
			if slices.Sort(theirs); !slices.Equal(ours, theirs) {
				t.Fatalf("%q: we match %q, the server %q", pattern, ours, theirs)
			}
		})
		parts = append(parts[1:], parts[0]) // the seed is fixed, so this is what varies the patterns
	}
}
