package sweep_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestIdleIsNotSpoiltByTheFirstOfTwoLooks(t *testing.T) {
	r, c := start(t)
	const line = `CLEAN.RUN PREFIX rev: WHERE 'idle > hour && !exists("item:" + key[4:]) && length > 0' DEL FORCE ORPHANS`
	do(t, c, "SET a word")
	c.Do(ctx, "restore", "rev:1", 0, c.Dump(ctx, "a").Val(), "idletime", 5000)
	if hasNoTouch(c) {
		equal(t, "changed", r.run(line).Changed, 1)
		return
	}
	r.fails(line, "second look")
	equal(t, "changed with no read of the key", r.run(strings.Replace(line, "&& length > 0", "", 1)).Changed, 1)
}

func TestAReportMayLookInOtherSlots(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1, 0)
	r := open(t, cluster.URL())
	do(t, cluster.Client, "SET rev:1 v", "SET rev:2 v")
	const line = `CLEAN.REPORT PREFIX rev: WHERE '!exists("item:" + key[4:])'`
	counts(t, r.run(line+" FORCE ORPHANS"), sweep.Counts{Matched: 2})
	do(t, cluster.Client, "SET item:1 v")
	counts(t, r.run(line), sweep.Counts{Matched: 1})
}

func TestRulesDoNotShareTheAnswersOfOtherQuestions(t *testing.T) {
	r, c := start(t)
	do(t, c, "SET job:1 v", "SADD done 7")
	r.name("first", `CLEAN.RUN PREFIX job: WHERE 'exists("done")' PERSIST`)
	r.name("second", `CLEAN.RUN PREFIX job: WHERE 'has("done", key[5:])' DEL`)
	r.both("CLEAN.RUN RULE *")
	left(t, c, "done", "job:1")
}

func TestAKeyThatIsSparedInPartIsStillUnknown(t *testing.T) {
	r, c := start(t)
	do(t, c, "XADD s 1-0 user 42", "XADD s 2-0 other 1", "XGROUP CREATE s g 0")
	status := r.both(`CLEAN.RUN KEY s XDEL 'entry("user") == "42"' SPARE GROUPS STRICT`)
	counts(t, status, sweep.Counts{Protected: 1, Unknown: 1})
	equal(t, "unproven", status.Unproven, true)
}

func TestListDeleteOfEqualItems(t *testing.T) {
	r, c := start(t)
	for _, options := range []string{"", "BACKUP"} {
		redistest.FillWith(t, c, 1234, func(p redis.Pipeliner, _ int) { p.RPush(ctx, "q", "spam") })
		counts(t, r.both("CLEAN.RUN KEY q LDEL true "+options), sweep.Counts{Matched: 1, Changed: 1, Elements: 1234, Emptied: 1})
	}
	equal(t, "recorded", r.run("CLEAN.UNDO AS as:").Elements, 1234)
}

func TestListDeleteEndsBesideAFasterProducer(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	build(c, "list", "q", 19_000)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "LRANGE" && c.LLen(ctx, "q").Val() < 30_000 {
			build(c, "list", "q", 500)
		}
		return redistest.Pass
	})
	warns(t, r.run(`CLEAN.RUN KEY q LDEL 'value == "spam"'`), "FORCE BIG")
}

func TestAnOrphanWhoseKeyComesAMomentLaterIsKept(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{"key": dropOrphans, "member": pruneTags} {
		t.Run(name, func(t *testing.T) {
			r, c, proxy := startBehindProxy(t)
			do(t, c, "SET rev:1 v", "SADD tag:a 1")
			once(proxy, "EXISTS", func([]string) redistest.Verdict {
				time.AfterFunc(300*time.Millisecond, func() { c.Set(ctx, "item:1", "v", 0) })
				return redistest.Pass
			})
			equal(t, "changed", r.run(line+" FORCE ORPHANS").Changed, 0)
		})
	}
}

func TestLookupsWithLimitsAndLostReplies(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		line, lost string
		changed    int64
	}{
		{dropOrphans + " LIMIT 7", "", 7},
		{dropOrphans + " ATMOST 30 RATE 200", "", 30},
		{dropOrphans, "EXEC", 30},
		{pruneTags + " LIMIT 7", "", 7},
		{pruneTags + " ATMOST 30 RATE 200", "", 30},
		{pruneTags + " BACKUP", "EXEC", 30},
		{pruneTags, "WATCH", 30},
	} {
		t.Run(test.line, func(t *testing.T) {
			r, c, proxy := startBehindProxy(t)
			halfDead(t, c, 60, func(p redis.Pipeliner, id string) {
				p.Set(ctx, "rev:"+id, "v", 0)
				p.SAdd(ctx, "tag:"+id, "0", id)
			})
			once(proxy, test.lost, func([]string) redistest.Verdict { return redistest.LoseReply })
			equal(t, "changed", r.run(test.line).Changed, test.changed)
			var dead, live int64
			for i := 0; i < 60; i += 2 {
				live += named(c, i)
				dead += named(c, i+1)
			}
			equal(t, "live and dead names", fmt.Sprint(live, dead), fmt.Sprint(60, 60-test.changed))
		})
	}
}

// named counts the keys and members that name an item.
func named(c *redis.Client, id int) int64 {
	n := c.Exists(ctx, fmt.Sprint("rev:", id)).Val()
	if c.SIsMember(ctx, fmt.Sprint("tag:", id), id).Val() {
		n++
	}
	return n
}

func TestAnotherKeyThatHasMovedIsNotAbsent(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	r, c := open(t, cluster.URL()), cluster.Client
	do(t, c, "SADD tag:a 1 2", "SET {i}:1 v")
	slot := cluster.Slot("{i}")
	from, to := cluster.Primaries[0], cluster.Primaries[1]
	if cluster.Owner(slot) == to {
		from, to = to, from
	}
	s, done := r.prepare(`CLEAN.RUN PREFIX tag: SREM '!exists("{i}:" + member)' BACKUP FORCE ORPHANS`)
	defer done()
	cluster.OpenMigration(slot, from, to)
	cluster.MoveKeys(slot, from, to, "{i}:1")
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	time.Sleep(200 * time.Millisecond)
	cluster.CloseMigration(slot, from, to)
	equal(t, "the error", <-ended, nil)
	holds(t, c, "tag:a", "1")
}

func TestTheKeyThatHasLooksInIsWatched(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "MSET job:0 v job:1 v", "SADD queued 0")
	once(proxy, "UNLINK", func([]string) redistest.Verdict {
		c.SAdd(ctx, "queued", 1)
		return redistest.Pass
	})
	counts(t, r.run(`CLEAN.RUN PREFIX job: WHERE '!has("queued", key[4:])' DEL`), sweep.Counts{})
}

func TestAnElementMustLackTheSameKeyAtBothLooks(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SADD tag:a 1", "SET old:1 v")
	once(proxy, "WATCH", func([]string) redistest.Verdict {
		c.Del(ctx, "old:1")
		return redistest.Pass
	})
	equal(t, "elements", r.run(`CLEAN.RUN PREFIX tag: SREM '!exists("old:" + member) || !exists("new:" + member)' FORCE ORPHANS`).Elements, 0)
}

func TestAMistypedPrefixIsRefusedAfterAThousandLooks(t *testing.T) {
	r, c := start(t)
	build(c, "list", "tag:a", 3000)
	do(t, c, "SET item:e2999 v")
	r.fails(`CLEAN.RUN PREFIX tag: LDEL '!exists("item:" + value)'`, "found nothing in 1")
}

// The set is written before every transaction, so its own WATCH is given up. That of the other keys is not.
func TestABusySetLosesOnlyItsDeadMembers(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"", "BACKUP"} {
		t.Run(options, func(t *testing.T) {
			r, c, proxy := startBehindProxy(t)
			do(t, c, "SADD tag:a 0 1 2", "SET item:0 v")
			execs := 0
			proxy.Intercept(func(args []string) redistest.Verdict {
				if args[0] == "EXEC" {
					execs++
					do(t, c, "SADD tag:a new", "SREM tag:a new")
					if execs == 9 {
						c.Set(ctx, "item:1", "v", 0)
					}
				}
				return redistest.Pass
			})
			counts(t, r.run(pruneTags+" "+options), sweep.Counts{Matched: 1, Changed: 1, Elements: 1})
			holds(t, c, "tag:a", "0 1")
		})
	}
}

// WATCH takes time by the square of its keys.
func TestFewKeysAreUnderOneWatch(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	for i := range 100 {
		build(c, "set", fmt.Sprint("tag:", i), 90)
	}
	var watched, most int
	proxy.Intercept(func(args []string) redistest.Verdict {
		switch args[0] {
		case "WATCH":
			watched += len(args) - 1
			most = max(most, watched)
		case "EXEC", "UNWATCH":
			watched = 0
		}
		return redistest.Pass
	})
	r.site.List = source.Given(c.Keys(ctx, "*").Val()) // one page, and so one connection
	do(t, c, "SET on v")
	equal(t, "elements", r.run(`CLEAN.RUN PREFIX tag: WHERE 'exists("on")' SREM '!exists(key[4:] + member)' FORCE ORPHANS`).Elements, 100*90)
	proxy.Intercept(nil)
	equal(t, fmt.Sprint(most, " keys are few"), most < 400, true)
}

func TestAnotherKeyWhoseNodeIsDownIsNotAbsent(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	own, other := cluster.Owner(cluster.Slot("tag:a")), cluster.Owner(cluster.Slot("{b}"))
	equal(t, "they are on one node", own == other, false)
	do(t, cluster.Client, "SADD tag:a 1 2", "MSET {b}:1 v {b}:2 v")
	r := open(t, own.URL())
	r.target.Patience = 300 * time.Millisecond
	other.Kill()
	r.fails(`CLEAN.RUN KEY tag:a SREM '!exists("{b}:" + member)' BACKUP FORCE ORPHANS`, other.Addr)
	holds(t, own.Client, "tag:a", "1 2")
}
