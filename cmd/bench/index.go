package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redsweep/redsweep/engine/redistest"
)

const (
	keysPerUser = 10
	keysName    = "KEYS and UNLINK"
	aloneName   = "one of them"
)

// userKey is 27 bytes long.
func userKey(i int) string {
	return fmt.Sprintf("%ssession:%04d", userPrefix(i/keysPerUser), i%keysPerUser)
}

func userPrefix(user int) string { return fmt.Sprintf("user:%09d:", user) }

// users is whole again after each contender.
var users = dataset{name: "users", mend: func(*rig) {}, fill: func(r *rig) { r.setUserKeys(0, r.keys) }}

func (r *rig) setUserKeys(first, n int) {
	if r.cluster {
		redistest.FillWith(r.t, r.client, n, func(p redis.Pipeliner, i int) { p.Set(ctx, userKey(first+i), value, 0) })
	} else {
		inBatches(r.client, n, func(i int) []any { return []any{userKey(first + i), value} }, "MSET")
	}
}

// restoreUsers checks that their keys are gone, and no others, and writes them again.
func (r *rig) restoreUsers(first, n int) {
	keys, _ := r.census()
	expect("keys", keys, r.keys+controls-n*keysPerUser)
	r.setUserKeys(first*keysPerUser, n*keysPerUser)
}

func indexCases(s settings) []benchCase {
	calls := min(20_000, s.keys/keysPerUser)
	perName := func(bound float64) target {
		return target{"resident bytes a name, for the whole process", false, bound, func(r results) float64 { return r[ours].rssMB * 1e6 / float64(s.keys) }}
	}
	return []benchCase{
		{name: "index-ten", about: "DEL of ten keys by prefix, from the index; the median of 1,000", data: users, holdsIndex: true, standalone: true,
			contenders: []contender{tenByPrefix(false), keysAndUnlink},
			targets:    []target{withinMillis(1), p99WithinMillis(5), speedOver(keysName, 100), noScan}},
		{name: "index-bystander", about: "the same, beside a busy client", data: users, holdsIndex: true,
			contenders: []contender{tenByPrefix(true)}, targets: []target{withinMillis(2)}},
		{name: "index-clients", about: "the same, from 50 clients", data: users, holdsIndex: true, operations: calls,
			contenders: []contender{manyByPrefix(calls)}, targets: []target{perSecond(calls, 5000)}},
		{name: "index-build", about: "building the index, against a scan that returns no name", data: users, holdsIndex: true,
			contenders: []contender{buildIndex, floor("none:*", unlink)}, targets: []target{overFloor(3), perName(120)}},
		{name: "one-key", about: "DEL of one key by its name; the median of 1,000", data: users,
			contenders: []contender{oneKey}, targets: []target{withinMillis(1), noScan}},
		{name: "shared-scans", about: "DEL of a hundred prefixes of ten keys at once, with no index", data: users,
			contenders: []contender{atOnce(ours, 100), atOnce(aloneName, 1)}, targets: []target{overOther(aloneName, 3)}},
		{name: "index-churn", about: "the index, while every key is replaced ten times", data: churned, holdsIndex: true, standalone: true,
			contenders: []contender{replaceAll}, targets: []target{perName(180)}},
		{name: "shared-dense", about: "the same for a hundred prefixes that hold all the keys", data: persistent,
			contenders: []contender{denseAtOnce(ours, 100), denseAtOnce(aloneName, 1)}, targets: []target{overOther(aloneName, 3)}},
	}
}

// await asks until the reply has some text.
func await(c *redis.Client, command, text string) {
	for start := time.Now(); !strings.Contains(fmt.Sprint(got(c.Do(ctx, command).Result())), text); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 10*time.Minute {
			must(fmt.Errorf("%s never said %q", command, text))
		}
	}
}

func (t *trial) serveIndex() *redis.Client {
	c := t.serve("--index", "user:*")
	await(c, "CLEAN.INDEX", "state ready")
	t.ignoreScans()
	return c
}

var buildIndex = contender{name: ours, run: func(t *trial) {
	var c *redis.Client
	t.timed(func() { c = t.serveIndex() })
	await(c, "CLEAN.INDEX", fmt.Sprint("names ", t.keys, " "))
}}

func tenByPrefix(bystander bool) contender {
	return contender{name: ours, run: func(t *trial) {
		c := t.serveIndex()
		if bystander {
			defer startBystander(t.nodes[0].Addr, time.Second)()
		}
		for range 1000 {
			user := rand.IntN(t.keys / keysPerUser)
			t.job(c, "changed", keysPerUser, "CLEAN.RUN", "PREFIX", userPrefix(user), "DEL")
			t.restoreUsers(user, 1)
		}
	}}
}

var keysAndUnlink = contender{name: keysName, run: func(t *trial) {
	for user := range 5 {
		t.timed(func() { must(t.client.Unlink(ctx, got(t.client.Keys(ctx, userPrefix(user)+"*").Result())...).Err()) })
		t.restoreUsers(user, 1)
	}
}}

var oneKey = contender{name: ours, run: func(t *trial) {
	c := t.serve()
	for range 1000 {
		i := rand.IntN(t.keys)
		t.job(c, "changed", 1, "CLEAN.RUN", "KEY", userKey(i), "DEL")
		t.setUserKeys(i, 1)
	}
}}

// deleteAll has some clients delete that many prefixes between them.
func deleteAll(c *redis.Client, senders, prefixes int, prefix func(int) string) {
	var g errgroup.Group
	var next atomic.Int64
	for range senders {
		g.Go(func() error {
			for i := int(next.Add(1)); i <= prefixes; i = int(next.Add(1)) {
				reply, err := c.Do(ctx, "CLEAN.RUN", "PREFIX", prefix(i-1), "DEL").Slice()
				if err != nil || !slices.Contains(reply[:6], "done") {
					return fmt.Errorf("got %v: %w", reply, err)
				}
			}
			return nil
		})
	}
	must(g.Wait())
}

func manyByPrefix(calls int) contender {
	return contender{name: ours, run: func(t *trial) {
		c := t.serveIndex()
		must(c.Do(ctx, "CLEAN.RUN", "PREFIX", "user:none", "DEL", "ID", "kept").Err())
		t.timed(func() { deleteAll(c, clients, calls, userPrefix) })
		must(c.Do(ctx, "CLEAN.STATUS", "kept").Err())
		t.restoreUsers(0, calls)
		t.mostLogLines = 1000
	}}
}

func atOnce(name string, sweeps int) contender {
	return contender{name: name, run: func(t *trial) {
		c := t.serve()
		t.timed(func() { deleteAll(c, sweeps, sweeps, userPrefix) })
		t.restoreUsers(0, sweeps)
	}}
}

func denseAtOnce(name string, sweeps int) contender {
	return contender{name: name, run: func(t *trial) {
		c := t.serve()
		t.timed(func() { deleteAll(c, sweeps, sweeps, func(i int) string { return fmt.Sprintf("app:%02d:", i) }) })
		expect("keys left", t.matching(fmt.Sprintf("app:%02d:*", sweeps-1)), 0)
		keys, _ := t.census()
		expect("keys", keys, controls+t.keys-ceilDiv(t.keys, 100)*sweeps)
	}}
}

// churned has names in no order, as sessions have.
var churned = dataset{name: "churned", fill: func(r *rig) {
	inBatches(r.client, r.keys, func(i int) []any { return []any{scatteredKey(i), value} }, "MSET")
}}

func scatteredKey(i int) string { return fmt.Sprintf("user:%022x", uint64(i)*0x9e3779b97f4a7c15) }

// replaceAll lets the sidecar catch up now and then, because one that the server had dropped would start afresh.
var replaceAll = contender{name: ours, run: func(t *trial) {
	const stretch = 20_000
	c := t.serveIndex()
	t.timed(func() {
		for first := 0; first < 10*t.keys; first += stretch {
			n := min(stretch, t.keys, 10*t.keys-first)
			inBatches(t.client, n, func(i int) []any { return []any{scatteredKey(t.keys + first + i), value} }, "MSET")
			inBatches(t.client, n, func(i int) []any { return []any{scatteredKey(first + i)} }, "UNLINK")
			must(c.Do(ctx, "CLEAN.DRY", "PREFIX", "user:none", "DEL").Err())
		}
		await(c, "CLEAN.INDEX", fmt.Sprint("names ", t.keys, " "))
	})
	expect("it was built once", strings.HasSuffix(fmt.Sprint(c.Do(ctx, "CLEAN.INDEX").Val()), "builds 1]"), true)
}}
