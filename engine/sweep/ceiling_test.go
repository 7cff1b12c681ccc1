package sweep_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestAtMostRefusesBeforeAnyWrite(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:", 3000)
	r.fails("CLEAN.RUN PREFIX k: DEL ATMOST 2999", "it would change 3000 keys, which is more than ATMOST 2999")
	r.fails("ENFORCE.TTL PREFIX k: DEFAULT 1h ATMOST 0 BACKUP", "more than ATMOST 0")
	equal(t, "keys that an audit counts", r.fails("CLEAN.DRY PREFIX k: DEL ATMOST 0", "3000 keys").Changed, 3000)
	equal(t, "keys", c.DBSize(ctx).Val(), 3000)
	equal(t, "keys with no TTL", r.run("CLEAN.DRY PREFIX k: WHERE persistent DEL").Changed, 3000)

	equal(t, "limited", r.run("CLEAN.RUN PREFIX k: DEL ATMOST 10 LIMIT 10").Limited, true)
	status := r.run("CLEAN.RUN PREFIX k: DEL ATMOST 2990")
	counts(t, status, sweep.Counts{Matched: 2990, Changed: 2990})
	equal(t, "limited", status.Limited, false)
	r.run("CLEAN.DRY PREFIX k: DEL ATMOST 0")
}

func TestAtMostHoldsForKeysThatComeAfterTheCount(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	redistest.Fill(t, c, "k:", 100)
	scans := 0
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "SCAN" && args[1] == "0" {
			scans++
			if scans == 2 {
				redistest.Fill(t, c, "k:late:", 100)
			}
		}
		return redistest.Pass
	})
	equal(t, "changed", r.fails("CLEAN.RUN PREFIX k: DEL ATMOST 120", "stopped at ATMOST 120").Changed, 120)
	equal(t, "keys", c.DBSize(ctx).Val(), 80)
}

func TestARulesAtMostHoldsTheWholeJobBackUnlessItIsADryRun(t *testing.T) {
	r, c := start(t)
	do(t, c, "MSET a:1 v b:1 v b:2 v")
	r.name("first", "CLEAN.RUN PREFIX a: DEL")
	r.name("second", "CLEAN.RUN PREFIX b: DEL ATMOST 1")
	r.name("audit", "CLEAN.DRY PREFIX b: DEL ATMOST 0")
	r.fails("CLEAN.RUN RULE first RULE second", "rule second: it would change 2 keys")
	left(t, c, "a:1", "b:1", "b:2")
	r.fails("CLEAN.RUN RULE first RULE audit ATMOST 5", "rule audit")
	left(t, c, "b:1", "b:2")
}

func TestStrictDoesNotAcceptUnknownKeys(t *testing.T) {
	r, c := start(t)
	do(t, c, "HSET u:1 owner 7", "HSET u:2 name x")
	const erase = `CLEAN.RUN PREFIX u: WHERE 'hget("owner") == "42"' DEL`
	equal(t, "unproven without STRICT", r.run(erase).Unproven, false)
	equal(t, "unproven", r.run(erase+" STRICT").Unproven, true)
	r.name("erase", erase+" STRICT")
	equal(t, "unproven by a rule", r.run("CLEAN.RUN RULE erase").Unproven, true)
	do(t, c, "DEL u:2")
	equal(t, "unproven with no unknown key", r.run(erase+" STRICT").Unproven, false)
}

func TestBytesIsNearTheFallInUsedMemory(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r, c, value := open(t, server.URL()), server.Client, strings.Repeat("v", 600)
	used := func() float64 {
		redistest.Eventually(t, "the lazy frees", func() bool { return server.Info("lazyfree_pending_objects") == "0" })
		all, _ := strconv.ParseFloat(server.Info("used_memory"), 64)
		clients, _ := strconv.ParseFloat(server.Info("mem_clients_normal"), 64)
		return all - clients
	}
	setString := func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("k", i), value, 0) }
	for _, test := range []struct {
		line string
		fill func(p redis.Pipeliner, i int)
	}{
		{"PREFIX k DEL", setString},
		{"PREFIX k WHERE persistent DEL", setString},
		{"PREFIX k LTRIM 0 99", func(p redis.Pipeliner, _ int) { p.RPush(ctx, "k", value) }},
	} {
		redistest.FillWith(t, c, 20_000, test.fill)
		before, weighings := used(), server.Calls("memory|usage")
		dry, status := r.run("CLEAN.DRY "+test.line), r.run("CLEAN.RUN "+test.line)
		fall := before - used()
		for _, bytes := range []int64{dry.Bytes, status.Bytes} {
			equal(t, fmt.Sprintf("%s: %d is near %.0f", test.line, bytes, fall), math.Abs(float64(bytes)/fall-1) < 0.15, true)
		}
		equal(t, "a sample was weighed", server.Calls("memory|usage")-weighings < 20_000/2, true)
	}
}

func TestBytesIsUnknownWhereMemoryUsageIsDenied(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := login(t, server, "plain", "~* +scan +type +pttl +unlink +watch +unwatch +multi +exec")
	for _, line := range []string{"CLEAN.RUN PREFIX k DEL", "CLEAN.RUN PREFIX k WHERE persistent DEL"} {
		redistest.Fill(t, server.Client, "k", 500)
		status := r.run(line)
		counts(t, status, sweep.Counts{Matched: 500, Changed: 500})
		equal(t, "weighed", status.Weighed, false)
	}
}

func TestBytesCountsTheFirstGuardedKey(t *testing.T) {
	r, c := start(t)
	c.Set(ctx, "k", noise(10_000), 0)
	equal(t, "it was weighed", r.run("CLEAN.RUN KEY k DEL BACKUP").Bytes >= 10_000, true)
}
