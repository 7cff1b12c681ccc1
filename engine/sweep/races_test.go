package sweep_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestAWriteBetweenOurReadAndOurWriteStands(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	for _, test := range []struct{ setup, line, race string }{
		{"SET k v", "ENFORCE.TTL MATCH k DEFAULT 1h", "EXPIRE k 50"},
		{"SET k v EX 90000", "ENFORCE.TTL MATCH k MAX 1h", "EXPIRE k 50"},
		{"SET k v EX 90000", "ENFORCE.TTL MATCH k MAX 1h", "PERSIST k"},
		{"SET k v", "CLEAN.RUN MATCH k EXPIRE 1h", "EXPIRE k 50"},
		{"SET k v", "CLEAN.RUN MATCH k WHERE persistent DEL", "EXPIRE k 50"},
		{"SET k stale", `CLEAN.RUN MATCH k WHERE 'value == "stale"' EXPIRE 1s`, "SET k fresh"},
		{"RPUSH k a b", "CLEAN.RUN MATCH k WHERE 'length == 2' LTRIM 0 0", "RPUSH k c"},
		{"HSET k f stale", `CLEAN.RUN MATCH k HDEL 'value == "stale"'`, "HSET k f fresh"},
		{"ZADD k 1 m", "CLEAN.RUN MATCH k ZREM 'score < 5'", "ZADD k 9 m"},
	} {
		do(t, c, "DEL k", test.setup)
		var raced atomic.Value
		once(proxy, "PEXPIRE UNLINK LTRIM HDEL ZREM", func([]string) redistest.Verdict {
			do(t, c, test.race)
			raced.Store(digest(c, "k"))
			return redistest.Pass
		})
		equal(t, test.line+": changed", r.run(test.line).Changed, 0)
		equal(t, test.line, any(digest(c, "k")), raced.Load())
		equal(t, test.line+": the TTL stands", c.TTL(ctx, "k").Val() <= 50*time.Second, true)
	}
}

func TestAKeyThatKeepsChangingIsSkippedAlone(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	redistest.Fill(t, c, "k:", 300)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "EXEC" {
			c.Append(ctx, "k:7", "x")
		}
		return redistest.Pass
	})
	status := r.run("CLEAN.RUN PREFIX k: WHERE 'length > 0' DEL")
	counts(t, status, sweep.Counts{Matched: 300, Changed: 299, Skipped: 1})
	warns(t, status, "kept writing")
	left(t, c, "k:7")
}

func TestNoFreshKeyIsLostToARacingWriter(t *testing.T) {
	t.Parallel()
	cluster, server := redistest.StartCluster(t, 3, 0), redistest.Start(t)
	for url, c := range map[string]redis.UniversalClient{cluster.URL(): cluster.Client, server.URL(): server.Client} {
		const n = 3000
		redistest.FillWith(t, c, n, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("k:", i), "stale", 0) })
		fresh := map[string]bool{}
		stop := repeat(func(i int) {
			if name := fmt.Sprint("k:", i*7919%n); c.SetXX(ctx, name, "fresh", 0).Val() {
				fresh[name] = true
			}
		})
		status := open(t, url).run(`CLEAN.RUN PREFIX k: WHERE 'value == "stale"' DEL RATE 5000`)
		stop()
		for name := range fresh {
			equal(t, name, c.Get(ctx, name).Val(), "fresh")
		}
		equal(t, "deleted and fresh", status.Changed+int64(len(fresh)), n)
		equal(t, "there was a race", len(fresh) > 0 && status.Changed > 0, true)
	}
}

func TestSteppedTrimsKeepWhatIsAddedMeanwhile(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	build(c, "list", "list", 9000)
	build(c, "zset", "zset", 9000)
	var added atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		switch args[0] {
		case "LTRIM":
			c.RPush(ctx, "list", added.Add(1))
		case "ZREMRANGEBYRANK":
			c.ZPopMax(ctx, "zset")
		}
		return redistest.Pass
	})
	r.run("CLEAN.RUN MATCH list LTRIM -50 -1")
	equal(t, "the list", fmt.Sprint(length(c, "list", "list"), c.LIndex(ctx, "list", -1).Val()), fmt.Sprint(50, fmt.Sprint(added.Load())))
	r.run("CLEAN.RUN MATCH zset ZREMRANGEBYRANK 0 -51")
	equal(t, "the sorted set", length(c, "zset", "zset"), 50)
}

// Someone else removes a part of what we would, before each of our commands in turn.
func TestAnotherTrimmerNeverMovesOurCut(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	for _, test := range []struct {
		kind        string
		n           int
		trim, other string
	}{
		{"list", 2500, "LTRIM 0 49", "LTRIM k 0 59"},
		{"list", 2500, "LTRIM -50 -1", "LTRIM k -60 -1"},
		{"zset", 2500, "ZREMRANGEBYRANK 0 -51", "ZREMRANGEBYRANK k 0 -61"},
		{"zset", 2500, "ZREMRANGEBYRANK 50 -1", "ZREMRANGEBYRANK k 60 -1"},
		{"zset", 2500, "ZREMRANGEBYSCORE -inf 2450", "ZREMRANGEBYSCORE k -inf 2440"},
		{"stream", 100, "XTRIM MINID 51", "XTRIM k MINID 41"},
		{"stream", 100, "XTRIM MAXLEN 50", "XTRIM k MAXLEN 55"},
		{"stream", 100, "XTRIM MAXLEN 50", "XDEL k 1 2 3 11 12 13"},
	} {
		for turn, struck := int64(1), true; struck; turn++ {
			do(t, c, "DEL k")
			build(c, test.kind, "k", test.n)
			if test.kind == "stream" {
				do(t, c, "XGROUP CREATE k done $")
			}
			var seen atomic.Int64
			proxy.Intercept(func(args []string) redistest.Verdict {
				if slices.Contains(args, "k") && seen.Add(1) == turn {
					do(t, c, test.other)
				}
				return redistest.Pass
			})
			r.run("CLEAN.RUN MATCH k " + test.trim)
			equal(t, fmt.Sprintf("%s, with %s before command %d", test.trim, test.other, turn), length(c, test.kind, "k"), 50)
			struck = seen.Load() >= turn
		}
	}
}

func TestAGuardedKeysTypeIsReadUnderWatch(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v")
	once(proxy, "WATCH", func([]string) redistest.Verdict { do(t, c, "DEL k", "HSET k f v"); return redistest.Pass })
	r.run("CLEAN.RUN MATCH k TYPE string WHERE persistent DEL")
	left(t, c, "k")
}

func TestIdleKeysSurviveOurOwnTouches(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	redistest.FillWith(t, c, 40, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("k", i%2, ":", i), "text", 0) })
	time.Sleep(4200 * time.Millisecond)

	// A conflict must not cost the keys beside it, whose DUMP may have reset their idle times.
	once(proxy, "UNLINK", func(args []string) redistest.Verdict { c.Set(ctx, args[1], "fresh", 0); return redistest.Pass })
	equal(t, "deleted", r.run("CLEAN.RUN PREFIX k0: WHERE 'idle >= 3' DEL BACKUP").Changed, 19)

	r.name("ttl", "ENFORCE.TTL PREFIX k1: DEFAULT 1h")
	r.name("idle", "CLEAN.RUN PREFIX k1: WHERE 'idle >= 3' DEL")
	dry := r.run("CLEAN.DRY RULE *")
	equal(t, "deleted after a TTL rule", r.run("CLEAN.RUN RULE *").Rules[1].Changed, dry.Rules[1].Changed)
}

// Whichever way the server has to guard a DEL by value, a key that changes just before the write stays.
func TestADeleteByValueSparesAKeyThatChanges(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "MSET k:same old k:new old k:retyped old k:gone old")
	write := "UNLINK"
	for _, command := range []string{"DELEX", "DELIFEQ"} {
		if c.Do(ctx, "command", "info", command).Val().([]any)[0] != nil {
			write = command
		}
	}
	changed := false
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == write && strings.HasPrefix(args[1], "k:") && !changed {
			changed = true
			do(t, c, "SET k:new fresh", "DEL k:retyped k:gone", "SADD k:retyped old")
		}
		return redistest.Pass
	})
	counts(t, r.run(`CLEAN.RUN PREFIX k: WHERE 'value == "old"' DEL`), sweep.Counts{Matched: 1, Changed: 1, Unknown: 1})
	left(t, c, "k:new", "k:retyped")
}
