package sweep_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules/text"
)

func TestEachGroupsWordsSelectItsKeys(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := open(t, server.URL())
	r.site.Anywhere = true
	families := []string{
		"product:#", "product:#:stock", "product:#:stock:#", "product:eu:#", "product:count", "#:stock", "cart_#", "cart_#_items",
		"a[*]\\:#", "queue:#", "#", "#:#", "DRY", "", "\xac\xed\x00\x05t\x00\x07user:#", "é\n#", "p#\xff", "ns:\x01tags\x01#", "ns:#",
	}
	reports := []string{
		"", "", "TOP 2", "PREFIX product:", "PREFIX product:1", "MATCH *:stock", "MATCH *1* PREFIX cart", "EXCEPT *:stock",
		"TYPE list", "REGEX 1", "WHERE 'persistent'", "DB 2", "KEY DRYER KEY product:1 KEY product:2",
	}
	dbs, checked := []*redis.Client{server.Client, server.DB(2)}, 0
	for seed := range 3 * len(reports) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		do(t, server.Client, "FLUSHALL")
		for _, i := range random.Perm(len(families))[:2+random.IntN(9)] {
			isList := random.IntN(3) == 0
			redistest.FillWith(t, dbs[random.IntN(4)/3], 1+random.IntN(40), func(p redis.Pipeliner, n int) {
				name := strings.ReplaceAll(families[i], "#", fmt.Sprint(n))
				if isList {
					p.RPush(ctx, name, "job")
				} else {
					p.Do(ctx, []any{"set", name, "v", "ex", 500}[:3+2*random.IntN(2)]...)
				}
			})
		}
		line := "CLEAN.REPORT " + reports[seed%len(reports)]
		status := r.run(line)
		var counted int64
		taken := map[string]bool{}
		for _, g := range status.Groups {
			counted += g.Keys
			if g.Rest {
				continue
			}
			words := text.Join(g.Select)
			dry := r.run("CLEAN.DRY " + words + " DEL FORCE QUEUES SAMPLE 1000")
			equal(t, fmt.Sprintf("seed %d, %s: the keys of %s", seed, line, words), dry.Changed, g.Keys)
			for _, name := range dry.Sample {
				key := fmt.Sprint(g.DB, " ", name)
				equal(t, key+" is in two groups", taken[key], false)
				taken[key] = true
			}
			checked++
		}
		equal(t, "keys in all groups", counted, status.Matched)
	}
	equal(t, "many groups were checked", checked > 80, true)
}

func TestAGroupHasNoWordsUnlessTheyAreExact(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:", 200)
	for _, line := range []string{"CLEAN.REPORT LIMIT 100", "CLEAN.REPORT MATCH k:1??", "CLEAN.REPORT PREFIX k:1 REGEX 1"} {
		status := r.run(line)
		equal(t, line, fmt.Sprint(status.Groups[0].Pattern, status.Groups[0].Select, status.Advice), "k:*[] []")
	}
	equal(t, "advice", text.Join(r.run("CLEAN.REPORT").Advice), "ENFORCE.TTL MATCH 'k:*' DB 0 DEFAULT 30d JITTER 1d BACKUP DRY")
	r.setProtect("k:*")
	equal(t, "advice on protected keys", text.Join(r.run("CLEAN.REPORT").Advice), "")
}

func TestAReportWithoutSelectKeepsToTheFirstDatabase(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "a:", 3)
	redistest.Fill(t, server.DB(2), "b:", 20)
	for i, rows := range [][]string{{"report"}, {"report", "full speed"}} {
		r := login(t, server, fmt.Sprint("user", i), "~*"+granted(t, server.Client, rows...))
		r.site.Anywhere = true
		status := r.run("CLEAN.REPORT ESTIMATE")
		equal(t, "keys", status.Matched, 3)
		warns(t, status, "only database 0")
		r.fails("CLEAN.REPORT DB ALL", "NOPERM")
	}
}

// near allows twice the margin, because the sample cannot be seeded.
func near(t *testing.T, status sweep.Status, pattern string, db int, keys int64) {
	t.Helper()
	at := slices.IndexFunc(status.Groups, func(g sweep.Group) bool { return g.Pattern == pattern && g.DB == db })
	if at < 0 {
		t.Fatalf("no %s in %+v", pattern, status.Groups)
	}
	g := status.Groups[at]
	if max(g.Keys-keys, keys-g.Keys) > 2*g.KeysMargin() {
		t.Errorf("%s has %d keys, and the estimate is %d ± %d", pattern, keys, g.Keys, g.KeysMargin())
	}
}

func fillAtOnce(t *testing.T, c *redis.Client, prefix string, n int) {
	do(t, c, fmt.Sprintf(`EVAL "for i = 1, %d do redis.call('set', '%s' .. i, 1) end return 1" 1 %[2]s`, n, prefix))
}

func TestEstimate(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillAtOnce(t, server.Client, "a:", 40_000)
	fillAtOnce(t, server.Client, "b:", 20_000)
	fillAtOnce(t, server.DB(3), "a:", 300)
	r := open(t, server.URL())
	r.site.Anywhere = true

	status := r.run("CLEAN.REPORT ESTIMATE")
	equal(t, "source", status.Source, "sample")
	equal(t, "all keys", status.Total.Keys, 60_300)
	equal(t, "it read under half", server.Calls("pttl") < 30_000, true)
	near(t, status, "a:*", 0, 40_000)
	near(t, status, "b:*", 0, 20_000)
	near(t, status, "a:*", 3, 300)
	warns(t, status, "may miss a few huge keys")
	equal(t, "advice", text.Join(status.Advice), "ENFORCE.TTL MATCH 'a:*' DB 0 DEFAULT 30d JITTER 1d SPARE QUEUES BACKUP DRY")

	status = r.run("CLEAN.REPORT ESTIMATE PREFIX b:")
	equal(t, "groups", len(status.Groups), 1)
	near(t, status, "b:*", 0, 20_000)

	status = r.run("CLEAN.REPORT ESTIMATE DB 3")
	equal(t, "a small database", fmt.Sprint(status.Source, status.Total.Keys, status.Total.KeysMargin(), status.Warnings), "scan300 0 []")
}

// From Redis 7.4 and Valkey 8, a SCAN would stay in the first slot.
func TestEstimateOnAClusterSeesEverySlot(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	sizes := map[string]int64{"{b}:first:": 25_000, "{f}:second:": 15_000, "{a}:other:": 9000} // the first two on one primary
	for prefix, n := range sizes {
		fillAtOnce(t, cluster.Owner(cluster.Slot(prefix)).Client, prefix, int(n))
	}
	status := open(t, cluster.URL()).run("CLEAN.REPORT ESTIMATE")
	equal(t, "source", status.Source, "sample")
	for prefix, n := range sizes {
		near(t, status, prefix+"*", 0, n)
	}
	for _, node := range cluster.Primaries {
		do(t, node.Client, "ACL SETUSER default -randomkey", "CONFIG SET maxmemory 1gb")
	}
	status = open(t, cluster.URL()).run("CLEAN.REPORT ESTIMATE")
	warns(t, status, "RANDOMKEY is denied")
	equal(t, "all keys", status.Total.Keys, 49_000)
	equal(t, "the limit of all primaries", status.Memory.Limit, 3<<30)
}

func TestEstimateSendsNoRandomKeyAmongExpiredKeys(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	node := cluster.Owner(cluster.Slot("{a}"))
	do(t, node.Client, "DEBUG SET-ACTIVE-EXPIRE 0",
		`EVAL "for i = 1, 9000 do redis.call('set', '{a}:' .. i, 1, 'px', 1) end return 1" 1 {a}`, "DEBUG SLEEP 0.01")
	equal(t, "keys", open(t, cluster.URL()).run("CLEAN.REPORT ESTIMATE").Total.Keys, 0)
	equal(t, "RANDOMKEY calls", node.Calls("randomkey"), 0)
}
