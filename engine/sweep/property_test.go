package sweep_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/engine/redistest"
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
			`CLEAN.RUN LDEL 'value endsWith "1"'`, "CLEAN.RUN LDEL true BACKUP", `CLEAN.RUN XDEL '(entry("g") ?? entry_id) contains "1"'`,
		}).Draw(t, "action")
		selection := rapid.SampledFrom([]string{"MATCH * FORCE ALL", "PREFIX a:", "PREFIX a: MATCH b:? EXCEPT *1", "MATCH *:* REGEX [0-5]$"}).Draw(t, "selection")
		where := rapid.SampledFrom([]string{"", "WHERE persistent", "WHERE 'ttl > hour'", "WHERE 'length > 3'", "WHERE 'int(value) < 6'",
			`WHERE '!has(key, "e5")'`, `WHERE 'exists("b:1") && (key endsWith "0" || has("b:1", "e0"))'`}).Draw(t, "where")
		line := action + " " + selection + " " + where

		before := c.Do(ctx, "debug", "digest").Val()
		r.run(line + " DRY")
		equal(t, "the data after a dry run", c.Do(ctx, "debug", "digest").Val(), before)
		r.both(line)
	})
}

// Each run waits for its second looks, so one draw has many collections.
func TestExactlyTheDeadElementsGo(t *testing.T) {
	r, c := start(t)
	random := rand.New(rand.NewPCG(1, 2))
	dead, want := func(i int) bool { return i%7 > 3 }, map[string][]string{}
	redistest.FillWith(t, c, 1100, func(p redis.Pipeliner, i int) {
		if !dead(i) {
			p.MSet(ctx, fmt.Sprint("item:e", i), "v", fmt.Sprint("item:", i+1, "-0"), "v")
		}
	})
	for kind, action := range map[string]string{"list": "LDEL value", "set": "SREM member", "zset": "ZREM member", "hash": "HDEL field", "stream": "XDEL entry_id"} {
		r.name(kind, "CLEAN.RUN PREFIX k: "+strings.Replace(action, " ", ` '!exists("item:" + `, 1)+")'")
	}
	for i := range 40 {
		kind, name := collections[i%5], fmt.Sprint("k:", i)
		build(c, kind, name, 1+random.IntN([]int{12, 150, 1100}[i%3]))
		want[name] = slices.DeleteFunc(contents(c, name), func(element string) bool {
			n, _ := strconv.Atoi(strings.FieldsFunc(element, func(r rune) bool { return !unicode.IsDigit(r) })[0])
			return kind == "stream" && dead(n-1) || kind != "stream" && dead(n)
		})
	}
	r.both("CLEAN.RUN RULE * BACKUP")
	for name, elements := range want {
		holds(t, c, name, strings.Join(elements, " "))
	}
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
