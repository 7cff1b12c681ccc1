package sweep_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func scanReply(cursor string, names ...string) redistest.Verdict {
	raw := fmt.Sprintf("*2\r\n$%d\r\n%s\r\n*%d\r\n", len(cursor), cursor, len(names))
	for _, name := range names {
		raw += fmt.Sprintf("$%d\r\n%s\r\n", len(name), name)
	}
	return redistest.Reply(raw)
}

// pages answers SCAN from a script, by cursor.
func pages(proxy *redistest.Proxy, script map[string]redistest.Verdict) {
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "SCAN" {
			return script[args[1]]
		}
		return redistest.Pass
	})
}

func always(proxy *redistest.Proxy, name string, verdict redistest.Verdict) {
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == name {
			return verdict
		}
		return redistest.Pass
	})
}

func TestEmptyPagesAndHugeCursors(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "MSET k:1 v other v")
	const huge = "18446744073709551615"
	pages(proxy, map[string]redistest.Verdict{"0": scanReply("7"), "7": scanReply(huge), huge: scanReply("0", "k:1", "other")})
	r.run("CLEAN.RUN MATCH k:* DEL")
	left(t, c, "other")
}

func TestARepeatedKeyIsWrittenOnce(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "RPUSH a 1 2 3", "RPUSH b 1 2 3", "RPUSH c 1 2 3")
	pages(proxy, map[string]redistest.Verdict{"0": scanReply("5", "a", "b"), "5": scanReply("0", "b", "c")})
	counts(t, r.both("CLEAN.RUN MATCH [abc] LTRIM 1 -1"), sweep.Counts{Matched: 3, Changed: 3, Elements: 3})
	equal(t, "b", length(c, "list", "b"), 2)
	counts(t, r.run("CLEAN.RUN MATCH [abc] DEL"), sweep.Counts{Matched: 3, Changed: 3})
}

func TestLostReplies(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	survived := application(t, setter(c))
	lose := func([]string) redistest.Verdict { return redistest.LoseReply }
	for i := range 300 {
		do(t, c, fmt.Sprint("RPUSH l:", i, " 1 2 3"))
	}
	once(proxy, "LTRIM", lose)
	status := r.fails("CLEAN.RUN PREFIX l: LTRIM 1 -1", "outcome is unknown")
	equal(t, "every key is accounted for", status.Changed+status.Errors, 300)
	for i := range 300 {
		name := fmt.Sprint("l:", i)
		if n := length(c, "list", name); n != 2 {
			equal(t, name, n, 3)
			warns(t, status, name)
		}
	}

	once(proxy, "UNLINK", lose)
	equal(t, "changed under LIMIT", r.run("CLEAN.RUN PREFIX l: DEL LIMIT 100").Changed, 100)
	equal(t, "keys", len(c.Keys(ctx, "l:*").Val()), 200)

	once(proxy, "PEXPIRE", lose)
	counts(t, r.run("ENFORCE.TTL PREFIX l: DEFAULT 1h"), sweep.Counts{Matched: 200, Changed: 200, MissingTTL: 200})
	survived(c)
}

func TestAStuckElementCursor(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "HSET h f v")
	always(proxy, "HSCAN", scanReply("9"))
	equal(t, "skipped", r.run("CLEAN.RUN MATCH h HDEL true").Skipped, 1)
	once(proxy, "HSCAN", func([]string) redistest.Verdict { c.Del(ctx, "h"); return scanReply("9") })
	equal(t, "skipped, of a key that is gone", r.run("CLEAN.RUN MATCH h HDEL true").Skipped, 0)
}

func TestBadAnswersFailTheSweep(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v")
	for _, test := range []struct {
		command string
		verdict redistest.Verdict
		naming  string
	}{
		{"SCAN", redistest.Reply("*4\r\n$1\r\n0\r\n*1\r\n$1\r\nk\r\n:1\r\n:2\r\n"), "SCAN"},
		{"SCAN", redistest.HangUp, "SCAN"},
		{"UNLINK", redistest.Reply("-READONLY no\r\n"), "READONLY"},
		{"UNLINK", redistest.Reply("-MISCONF no\r\n"), "MISCONF"},
		{"UNLINK", redistest.Reply("-MOVED 1 elsewhere:1\r\n"), "MOVED"},
	} {
		always(proxy, test.command, test.verdict)
		equal(t, "changed", r.fails("CLEAN.RUN PREFIX k DEL", test.naming).Changed, 0)
		left(t, c, "k")
	}
}

func TestAClusterThatDoesNotSaySo(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	redistest.Fill(t, c, "k:", 100)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if slices.Contains([]string{"UNLINK", "WATCH"}, args[0]) && len(args) > 2 {
			return redistest.Reply("-CROSSSLOT no\r\n")
		}
		return redistest.Pass
	})
	equal(t, "guarded", r.run("CLEAN.RUN MATCH k:? WHERE persistent DEL").Changed, 10)
	equal(t, "by name", r.run("CLEAN.RUN PREFIX k: DEL").Changed, 90)
}

func TestTheServerBehindTheAddressChanges(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	other := redistest.Start(t)
	redistest.Fill(t, c, "k:", 3000)
	redistest.Fill(t, other.Client, "k:", 3000)
	var scans atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "SCAN" && scans.Add(1) == 2 {
			proxy.SetTarget(other.Addr)
			return redistest.HangUp
		}
		return redistest.Pass
	})
	warns(t, r.run("CLEAN.RUN PREFIX k: DEL"), "scanned again")
	left(t, other.Client)
}

func TestOnlyNamedFactsAreFetched(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k:1 v", "SET k:2 v EX 100")
	seen := make(chan string, 100)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if len(args) > 1 && strings.HasPrefix(args[1], "k:") {
			seen <- args[0] + " " + args[1]
		}
		return redistest.Pass
	})
	r.run(`CLEAN.DRY PREFIX k: WHERE 'value == "v" && persistent' DEL`)
	var got []string
	for len(seen) > 0 {
		got = append(got, <-seen)
	}
	slices.Sort(got)
	equal(t, "reads", strings.Join(got, ", "), "GETRANGE k:1, PTTL k:1, PTTL k:2")
}

func TestALostFirstStepIsNotCalledDone(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	build(c, "list", "list", 5500)
	var trims atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "LTRIM" {
			trims.Add(1)
		} else if args[0] == "EXEC" && trims.CompareAndSwap(1, 2) {
			return redistest.LoseReply
		}
		return redistest.Pass
	})
	status := r.run("CLEAN.RUN MATCH list WHERE 'length > 5000' LTRIM 0 99")
	equal(t, "skipped", status.Skipped, 1)
	warns(t, status, "part-trimmed")
}

func TestPagesOfLargeElementsStaySmall(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	for i := range 100 {
		do(t, c, fmt.Sprint("HSET h f", i, " ", strings.Repeat("x", 50_000)), "XADD s * f "+strings.Repeat("x", 50_000))
	}
	var large atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if (args[0] == "HSCAN" || args[0] == "XRANGE") && len(args[len(args)-1]) > 1 && args[len(args)-1] > "10" {
			large.Add(1)
		}
		return redistest.Pass
	})
	equal(t, "fields", r.run("CLEAN.RUN MATCH h HDEL true").Elements, 100)
	equal(t, "entries", r.run("CLEAN.RUN MATCH s XTRIM OLDER 1ms").Elements > 50, true)
	equal(t, "pages of over ten", large.Load(), 0)
}

func TestARepeatedKeyTakesNoPlaceUnderLimit(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "MSET a v b v c v")
	pages(proxy, map[string]redistest.Verdict{"0": scanReply("5", "a", "b"), "5": scanReply("6"), "6": scanReply("0", "b", "c")})
	status := r.both("CLEAN.RUN MATCH [abc] DEL LIMIT 3")
	counts(t, status, sweep.Counts{Matched: 3, Changed: 3})
	equal(t, "limited", status.Limited, false)
}

// A transaction shares its round trip with the next one's reads, and each must get its own replies.
func TestFaultsInAChainOfTransactions(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	survived := application(t, setter(c))
	const n = 3000
	for _, test := range []struct {
		command string
		verdict redistest.Verdict
	}{
		{"EXEC", redistest.LoseReply},
		{"EXEC", redistest.HangUp},
		{"WATCH", redistest.HangUp},
		{"WATCH", redistest.Reply("-LOADING wait\r\n")},
		{"GETRANGE", redistest.LoseReply},
	} {
		redistest.FillWith(t, c, n, func(p redis.Pipeliner, i int) {
			p.Set(ctx, fmt.Sprint("k:", i), []string{"fresh", "stale", "stale"}[i%3], 0)
		})
		var execs atomic.Int64
		var struck atomic.Bool
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == "EXEC" {
				execs.Add(1)
			}
			if args[0] == test.command && execs.Load() > 20 && !struck.Swap(true) {
				return test.verdict
			}
			return redistest.Pass
		})
		equal(t, test.command+": changed", r.run(`CLEAN.RUN PREFIX k: WHERE 'value == "stale"' DEL BACKUP`).Changed, n*2/3)
		equal(t, test.command+": the fault came", struck.Load(), true)
		for _, name := range c.Keys(ctx, "k:*").Val() {
			equal(t, name, c.Get(ctx, name).Val(), "fresh")
		}
		equal(t, test.command+": undone", r.run("CLEAN.UNDO").Changed, n*2/3)
	}
	survived(c)
}

func TestAReplyOfTheWrongKindSelectsNothing(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v EX 5000")
	always(proxy, "PTTL", redistest.Reply("+OK\r\n"))
	r.fails("CLEAN.RUN MATCH k WHERE 'ttl < minute' DEL", "not of the kind")
	left(t, c, "k")
}
