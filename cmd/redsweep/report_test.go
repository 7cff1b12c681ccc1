package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine/redistest"
)

// advice returns the command that a report suggests, or "".
func (sh shell) advice(report string) string {
	sh.Helper()
	_, line, _ := strings.Cut(sh.run("exec CLEAN.REPORT "+report, exitDone).stdout.String(), "  redsweep exec ")
	return strings.TrimSpace(line)
}

func TestAdviceLeavesOutOtherRows(t *testing.T) {
	sh, server := setUp(t)
	redistest.FillWith(t, server.Client, 1000, func(p redis.Pipeliner, i int) {
		p.Set(bg, fmt.Sprint("product:", i), strings.Repeat("x", 100), 0)
		p.Set(bg, fmt.Sprint("product:", i, ":stock"), 1, 0)
		p.Set(bg, fmt.Sprint(i), 1, 0)
	})
	const products = "ENFORCE.TTL MATCH 'product:*' EXCEPT 'product:*:stock' DEFAULT 30d JITTER 1d DRY"
	for report, want := range map[string]string{
		"": products, "TOP 1": products, "PREFIX prod": products, "LIMIT 5000": products,
		"MATCH *:stock": "ENFORCE.TTL MATCH 'product:*:stock' DEFAULT 30d JITTER 1d DRY",
		"LIMIT 10":      "", "PREFIX product:1": "", "MATCH product:?": "", "MATCH *7": "",
	} {
		equal(t, "the advice of CLEAN.REPORT "+report, sh.advice(report), want)
	}
	sh.run("exec "+products, exitDone, "would change 1,000")
}

func TestAdviceKeepsAwayFromAQueue(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "queue:", 50)
	server.Client.RPush(bg, "queue:default", "job")
	equal(t, "advice", sh.advice(""), "")
}

// No two families can be folded into one row, so each key's row is known: that of its family.
func TestAdviceSelectsExactlyItsRow(t *testing.T) {
	sh, server := setUp(t)
	families := []struct{ form, row string }{
		{"product:%d", "product:*"}, {"product:%d:stock", "product:*:stock"}, {"product:%d:stock:%[1]d", "product:*:stock:*"},
		{"product:eu:%d", "product:eu:*"}, {"product:count", "product:count"}, {"%d:stock", "*:stock"},
		{"cart_%d", "cart_*"}, {"cart_%d_items", "cart_*_items"}, {"a[*]:%d", `a\[\*\]:*`},
		{"queue:%d", "queue:*"}, {"%d", ""}, {"%d:%[1]d", ""},
	}
	reports := []string{
		"", "", "TOP 1", "TOP 2", "PREFIX product:", "PREFIX product:1", "MATCH *:stock", "MATCH *1* PREFIX cart", "MATCH ?*:?",
		"EXCEPT *:stock", "TYPE list", "REGEX 1", "LIMIT 20",
	}
	advised := 0
	for seed := range 60 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		server.Client.FlushAll(bg)
		rowOf := map[string]string{}
		for _, i := range random.Perm(len(families))[:2+random.IntN(6)] {
			f := families[i]
			isList := random.IntN(3) == 0 || f.row == "queue:*"
			value := strings.Repeat("x", random.IntN(500))
			redistest.FillWith(t, server.Client, 12+random.IntN(20), func(p redis.Pipeliner, n int) {
				name := f.row
				if strings.Contains(f.form, "%d") {
					name = fmt.Sprintf(f.form, n)
				}
				rowOf[name] = f.row
				if isList {
					p.RPush(bg, name, value)
				} else {
					p.Set(bg, name, value, 0)
				}
			})
		}
		report := reports[seed%len(reports)]
		advice := sh.advice(report)
		if advice == "" {
			continue
		}
		advised++
		row := split(t, advice)[2]
		var keys int64
		for _, g := range gjson.Get(sh.run("exec --json CLEAN.REPORT "+report, exitDone).all(), "groups").Array() {
			if g.Get("pattern").Str == row && g.Get("queue").Str == "" {
				keys = g.Get("keys").Int()
			}
		}
		selected := gjson.Get(sh.run("exec --json "+advice+" SAMPLE 1000", exitDone).all(), "sample").Array()
		what := fmt.Sprintf("seed %d, CLEAN.REPORT %s, %s", seed, report, advice)
		equal(t, what+": keys", int64(len(selected)), keys)
		for _, name := range selected {
			equal(t, what+": the row of "+name.Str, rowOf[name.Str], row)
		}
	}
	if advised < 25 {
		t.Errorf("only %d reports gave advice", advised)
	}
}
