package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

const (
	pattern       = "app:*"
	sparsePattern = "app:00:*000"
	bigKey        = "big:{b}" // in a cluster, on the first node, where the bystander is
	value         = "stale"
	compliantTTL  = 12 * time.Hour

	// Every dataset has a few keys that no contender may delete.
	controlPrefix = "keep:"
	controls      = 10
)

// dataset is what the servers hold before a contender runs.
type dataset struct {
	name string
	fill func(*rig)
	mend func(*rig) // if set, undoes a contender's work sooner than a new fill
}

// name spreads keys evenly over the prefixes app:00: to app:99:.
func (r *rig) name(i int) string {
	return fmt.Sprintf("app:%02d:%0*d", i%100, max(7, r.nameBytes-7), i)
}

// every sends a command for every step-th key.
func (r *rig) every(step int, command func(p redis.Pipeliner, key string)) {
	redistest.FillWith(r.t, r.client, ceilDiv(r.keys, step), func(p redis.Pipeliner, i int) { command(p, r.name(i*step)) })
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// inBatches sends head followed by the arguments of 500 items at a time.
func inBatches(c redis.UniversalClient, n int, item func(i int) []any, head ...any) {
	for start := 0; start < n; start += 500 {
		args := append([]any{}, head...)
		for i := start; i < min(start+500, n); i++ {
			args = append(args, item(i)...)
		}
		must(c.Do(ctx, args...).Err())
	}
}

func setPersistent(p redis.Pipeliner, key string) { p.Set(ctx, key, value, 0) }

var empty = dataset{name: "empty", fill: func(*rig) {}}

var persistent = dataset{name: "persistent", fill: func(r *rig) {
	if r.cluster {
		r.every(1, setPersistent)
	} else {
		inBatches(r.client, r.keys, func(i int) []any { return []any{r.name(i), value} }, "MSET")
	}
}}

var sparse = dataset{name: "sparse", fill: persistent.fill, mend: func(r *rig) { r.every(1000, setPersistent) }}

var compliant = dataset{name: "compliant", fill: func(r *rig) {
	r.every(1, func(p redis.Pipeliner, key string) { p.Set(ctx, key, value, compliantTTL) })
}}

// lacking is compliant, but for one key in step, which has no TTL.
func lacking(step int) dataset {
	mend := func(r *rig) { r.every(step, func(p redis.Pipeliner, key string) { p.Persist(ctx, key) }) }
	return dataset{name: fmt.Sprint("lacking", step), fill: func(r *rig) { compliant.fill(r); mend(r) }, mend: mend}
}

var smallSets = dataset{
	name: "small sets",
	fill: func(r *rig) {
		r.every(1, func(p redis.Pipeliner, key string) { p.Do(ctx, "ZADD", key, 1, "a", 2, "b", 3, "c") })
	},
	mend: func(r *rig) { r.every(1, func(p redis.Pipeliner, key string) { p.Do(ctx, "ZADD", key, 1, "a") }) },
}

// A big key's elements are numbered from 0. A trim keeps bigKept of them.
func (s settings) bigKept() int    { return s.keys / 10 }
func (s settings) bigRemoved() int { return s.keys * 14 / 10 }

// big builds one huge key with a command that takes width arguments for each element.
func big(command string, width int) dataset {
	return dataset{name: command, fill: func(r *rig) {
		inBatches(r.client, r.bigKept()+r.bigRemoved(), func(i int) []any { return []any{i, i}[:width] }, command, bigKey)
	}}
}

var bigStream = dataset{name: "stream", fill: func(r *rig) {
	const script = `for i = 1, tonumber(ARGV[1]) do redis.call('XADD', KEYS[1], '*', 'n', i) end return 1`
	must(r.nodes[0].Client.Eval(ctx, script, []string{bigKey}, r.bigKept()+r.bigRemoved()).Err())
}}

// The checks below ask the server, and never trust a contender's own account.

func unchanged(r *rig) { expect("writes", r.writes()-r.changes, 0) }

// readAll checks a pass that only reads: it asked about every key.
func readAll(r *rig) {
	unchanged(r)
	commands := r.sum(func(s *redistest.Server) int { return got(strconv.Atoi(s.Info("total_commands_processed"))) })
	expectAtLeast("commands", commands, r.keys)
}

func (r *rig) census() (keys, expiring int) {
	for _, node := range r.nodes {
		var k, e int
		_, _ = fmt.Sscanf(node.Info("db0"), "keys=%d,expires=%d", &k, &e) // an empty node has no such line
		keys, expiring = keys+k, expiring+e
	}
	return keys, expiring
}

func allExpire(r *rig) {
	keys, expiring := r.census()
	expect("keys", keys, r.keys+controls)
	expect("keys with a TTL", expiring, keys)
}

func (r *rig) matching(glob string) int {
	return r.sum(func(s *redistest.Server) int { return len(got(s.Client.Keys(ctx, glob).Result())) })
}

func allGone(r *rig) { expect("keys left", r.matching(pattern), 0) }

func sparseGone(r *rig) {
	keys, _ := r.census()
	expect("selected keys left", r.matching(sparsePattern), 0)
	expect("keys", keys, r.keys+controls-ceilDiv(r.keys, 1000))
}

func smallSetsTrimmed(r *rig) {
	expect("members removed", r.writes()-r.changes, r.keys)
	expect("the last set", fmt.Sprint(got(r.client.ZRange(ctx, r.name(r.keys-1), 0, -1).Result())), "[b c]")
}

func bigTrimmed(lengthCommand string) func(*rig) {
	return func(r *rig) { expect("elements left", got(r.client.Do(ctx, lengthCommand, bigKey).Int()), r.bigKept()) }
}

// counted checks that n increments arrived, and that every counter expires.
func counted(n int) func(*rig) {
	const script = `local n = 0 for _, k in ipairs(redis.call('KEYS', 'rate:*')) do n = n + redis.call('GET', k) end return n`
	return func(r *rig) {
		keys, expiring := r.census()
		expect("keys with a TTL", expiring, keys)
		expect("increments", got(r.client.Eval(ctx, script, nil).Int()), n)
	}
}

// members counts the members of all sorted sets.
func (r *rig) members() int {
	return r.sum(func(s *redistest.Server) (n int) {
		for _, key := range got(s.Client.Keys(ctx, "*").Result()) {
			n += int(s.Client.ZCard(ctx, key).Val()) // 0 for a key of another type
		}
		return n
	})
}
