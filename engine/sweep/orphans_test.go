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
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/sweep"
)

const (
	pruneTags   = `CLEAN.RUN PREFIX tag: SREM '!exists("item:" + member)'`
	dropOrphans = `CLEAN.RUN PREFIX rev: REGEX '^rev:(.+)' WHERE '!exists("item:" + group(1))' DEL`
)

// halfDead gives a collection n elements, of which the even ones name a key.
func halfDead(t *testing.T, c redis.Cmdable, n int, add func(p redis.Pipeliner, id string)) {
	t.Helper()
	redistest.FillWith(t, c, n, func(p redis.Pipeliner, i int) {
		add(p, fmt.Sprint(i))
		if i%2 == 0 {
			p.Set(ctx, fmt.Sprint("item:", i), "v", 0)
		}
	})
}

func TestDeadElementsGoFromEveryType(t *testing.T) {
	t.Parallel()
	for action, add := range map[string]func(p redis.Pipeliner, id string){
		`SREM '!exists("item:" + member)'`:     func(p redis.Pipeliner, id string) { p.SAdd(ctx, "tag:a", id) },
		`ZREM '!exists("item:" + member)'`:     func(p redis.Pipeliner, id string) { p.ZAdd(ctx, "tag:a", redis.Z{Score: 0.1, Member: id}) },
		`HDEL '!exists("item:" + value)'`:      func(p redis.Pipeliner, id string) { p.HSet(ctx, "tag:a", "f"+id, id) },
		`LDEL '!exists("item:" + value)'`:      func(p redis.Pipeliner, id string) { p.RPush(ctx, "tag:a", id) },
		`XDEL '!exists("item:" + entry("i"))'`: func(p redis.Pipeliner, id string) { p.Do(ctx, "xadd", "tag:a", "*", "i", id) },
	} {
		t.Run(action[:4], func(t *testing.T) {
			r, c := start(t)
			halfDead(t, c, 1500, add)
			was := contents(c, "tag:a")
			counts(t, r.both("CLEAN.RUN PREFIX tag: BACKUP "+action), sweep.Counts{Matched: 1, Changed: 1, Elements: 750})
			equal(t, "what a second run finds", r.run("CLEAN.RUN PREFIX tag: "+action).Elements, 0)
			equal(t, "restored", r.run("CLEAN.UNDO AS as:").Elements, 750)
			mergeCopy(t, c, "tag:a", was)
		})
	}
}

func TestOrphanKeysAndManySmallSets(t *testing.T) {
	r, c := start(t)
	halfDead(t, c, 3000, func(p redis.Pipeliner, id string) {
		p.Set(ctx, "rev:"+id, "v", 0)
		p.SAdd(ctx, "tag:"+id, "0", id)
	})
	counts(t, r.both(dropOrphans+" BACKUP"), sweep.Counts{Matched: 1500, Changed: 1500})
	counts(t, r.both(pruneTags), sweep.Counts{Matched: 3000, Changed: 1500, Elements: 1500})
	equal(t, "a live and a dead one", fmt.Sprint(c.Exists(ctx, "rev:2").Val(), c.Exists(ctx, "rev:3").Val(), c.SMembers(ctx, "tag:3").Val()), "1 0 [0]")
}

func TestHas(t *testing.T) {
	r, c := start(t)
	do(t, c, "SADD set 1", "ZADD zset 0 1", "HSET hash 1 v", "RPUSH list 1", "HSET job:1 done 1", "HSET job:2 a 1")
	for other, want := range map[string]sweep.Counts{
		"set": {Matched: 1, Changed: 1}, "zset": {Matched: 1, Changed: 1}, "hash": {Matched: 1, Changed: 1}, "list": {Unknown: 2}, "none": {Unknown: 2},
	} {
		counts(t, r.run(`CLEAN.DRY PREFIX job: WHERE 'has("`+other+`", key[4:])' DEL`), want)
	}
	counts(t, r.run(`CLEAN.DRY PREFIX job: WHERE '!has(key, "done")' DEL`), sweep.Counts{Matched: 1, Changed: 1})
	counts(t, r.run(`CLEAN.DRY MATCH '*s*' WHERE '(hget("hits") ?? "0") == "0"' DEL`), sweep.Counts{Matched: 1, Changed: 1, Unknown: 3})
	r.run(`CLEAN.RUN PREFIX job: WHERE '!has("zset", key[4:])' DEL`)
	left(t, c, "hash", "job:1", "list", "set", "zset")
}

func TestAMistypedPrefixIsRefused(t *testing.T) {
	r, c := start(t)
	halfDead(t, c, 1400, func(p redis.Pipeliner, id string) { p.SAdd(ctx, "tag:a", id) })
	do(t, c, "SET rev:1 v", "SET rev:2 v", "SADD tag:dead 1 3")
	r.fails(strings.Replace(pruneTags, "item:", "itme:", 1), "exists() found nothing in")
	r.fails(strings.Replace(dropOrphans, "item:", "itme:", 1), "exists() found nothing in 2 looks")
	r.fails(`CLEAN.RUN PREFIX tag: SREM '!exists("item:" + member) && !exists("typo:" + member)'`, "FORCE ORPHANS")
	equal(t, "members", c.SCard(ctx, "tag:a").Val(), 1400)
	counts(t, r.run(`CLEAN.RUN PREFIX rev: WHERE 'exists("tombstone:" + key)' DEL`), sweep.Counts{})

	status := r.run(pruneTags)
	counts(t, status, sweep.Counts{Matched: 2, Changed: 1, Elements: 700, Skipped: 1})
	warns(t, status, "tag:dead")
	counts(t, r.run(pruneTags+" FORCE ORPHANS"), sweep.Counts{Matched: 2, Changed: 1, Elements: 2, Emptied: 1})

	r.site.List = source.Given{"rev:1"}
	r.fails(dropOrphans, "found nothing")
	r.site.Reviewed = true
	equal(t, "changed by a plan", r.run(dropOrphans).Changed, 1)
}

func TestOneLiveMemberOnALatePageIsEnough(t *testing.T) {
	r, c := start(t)
	redistest.FillWith(t, c, 900, func(p redis.Pipeliner, i int) { p.RPush(ctx, "tag:a", i) })
	do(t, c, "SET item:899 v")
	equal(t, "elements", r.both(`CLEAN.RUN KEY tag:a LDEL '!exists("item:" + value)'`).Elements, 899)
}

func TestAKeyThatTheJobCouldRemoveIsUnknown(t *testing.T) {
	r, c := start(t)
	do(t, c, "HSET node:1 parent 0", "HSET node:2 parent 1", "HSET node:3 parent 2")
	status := r.both(`CLEAN.RUN PREFIX node: WHERE '!exists("node:" + hget("parent"))' DEL`)
	counts(t, status, sweep.Counts{Unknown: 3})
	warns(t, status, "could itself remove")
}

func TestAMemberWhoseKeyComesAMomentLaterIsKept(t *testing.T) {
	r, c := start(t)
	halfDead(t, c, 400, func(p redis.Pipeliner, id string) { p.SAdd(ctx, "tag:a", id) })
	var added atomic.Int64
	stop := repeat(func(i int) {
		id := fmt.Sprint("new", i)
		c.SAdd(ctx, "tag:a", id)
		c.Set(ctx, "rev:"+id, "v", 0)
		time.Sleep(100 * time.Millisecond)
		c.Set(ctx, "item:"+id, "v", 0)
		added.Add(1)
	})
	pruned, dropped := r.run(pruneTags), r.run(dropOrphans+" FORCE ORPHANS")
	stop()
	counts(t, pruned, sweep.Counts{Matched: 1, Changed: 1, Elements: 200})
	counts(t, dropped, sweep.Counts{})
	equal(t, "members", c.SCard(ctx, "tag:a").Val(), 200+added.Load())
}

func TestTheOtherKeyIsWatched(t *testing.T) {
	t.Parallel()
	for line, write := range map[string]string{pruneTags: "SREM", dropOrphans: "UNLINK"} {
		t.Run(write, func(t *testing.T) {
			r, c, proxy := startBehindProxy(t)
			do(t, c, "SADD tag:a 0 1 2", "MSET item:0 v rev:0 v rev:1 v rev:2 v")
			once(proxy, write, func([]string) redistest.Verdict {
				c.Set(ctx, "item:1", "v", 0)
				return redistest.Pass
			})
			status := r.run(line)
			equal(t, "changed", status.Changed, 1)
			equal(t, "what names the new key", fmt.Sprint(c.SIsMember(ctx, "tag:a", "1").Val(), c.Exists(ctx, "rev:1").Val()), "true 1")
		})
	}
}

func TestWhatChangesBetweenTheLooksIsNotTakenOnOne(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "ZADD tag:a 1 0 1 1 1 2", "SET item:0 v", "SET rev:a 1")
	once(proxy, "WATCH", func([]string) redistest.Verdict {
		do(t, c, "ZADD tag:a 2 1")
		return redistest.Pass
	})
	r.run(`CLEAN.RUN PREFIX tag: ZREM '!exists("item:" + member)'`)
	equal(t, "members", fmt.Sprint(c.ZRange(ctx, "tag:a", 0, -1).Val()), "[0 1]")

	once(proxy, "WATCH", func([]string) redistest.Verdict {
		do(t, c, "SET rev:a 2")
		time.AfterFunc(300*time.Millisecond, func() { c.Set(ctx, "item:2", "v", 0) })
		return redistest.Pass
	})
	counts(t, r.run(`CLEAN.RUN PREFIX rev: WHERE '!exists("item:" + value)' DEL FORCE ORPHANS`), sweep.Counts{})
}

func TestLookupsOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	r, c := open(t, cluster.URL()), cluster.Client
	halfDead(t, c, 300, func(p redis.Pipeliner, id string) {
		p.SAdd(ctx, "tag:a", id)
		p.SAdd(ctx, "{u}:tags", id)
	})
	r.fails(pruneTags, "add BACKUP")
	counts(t, r.run(pruneTags+" FORCE ORPHANS"), sweep.Counts{Matched: 1, Skipped: 1})
	counts(t, r.both(pruneTags+" BACKUP"), sweep.Counts{Matched: 1, Changed: 1, Elements: 150})
	equal(t, "restored", r.run("CLEAN.UNDO").Elements, 150)
	do(t, c, "SET {u}:item:7 v")
	equal(t, "within a slot", r.run(`CLEAN.RUN KEY {u}:tags SREM '!exists("{u}:item:" + member)'`).Elements, 299)
}

func TestListDeleteAgreesWithAFilter(t *testing.T) {
	r, c := start(t)
	for name, item := range map[string]func(i int) string{
		"distinct": func(i int) string { return fmt.Sprint(i, []string{"ok", "spam", "ok"}[i%3]) },
		"periodic": func(i int) string { return []string{"ok", "spam", "more spam"}[i%3] },
		"all":      func(i int) string { return fmt.Sprint(i%700, "spam") },
	} {
		var kept []string
		redistest.FillWith(t, c, 2000, func(p redis.Pipeliner, i int) {
			p.RPush(ctx, name, item(i))
			if !strings.HasSuffix(item(i), "spam") {
				kept = append(kept, item(i))
			}
		})
		equal(t, name, r.both("CLEAN.RUN KEY "+name+` LDEL 'value endsWith "spam"'`).Elements, int64(2000-len(kept)))
		equal(t, name+" keeps its order", slices.Equal(c.LRange(ctx, name, 0, -1).Val(), kept), true)
	}
	redistest.FillWith(t, c, 20_001, func(p redis.Pipeliner, i int) { p.RPush(ctx, "long", i) })
	warns(t, r.run(`CLEAN.RUN KEY long LDEL 'value == "7"'`), "FORCE BIG")
	equal(t, "elements", r.run(`CLEAN.RUN KEY long LDEL 'value == "7"' FORCE BIG`).Elements, 1)
	warns(t, r.run(`CLEAN.RUN KEY distinct LREM 0 'value == "7"'`), "LDEL takes an expression")
}

// Each LRANGE is preceded by pops, some of them more than the overlap.
func TestListDeleteBesideConsumers(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ pop, push, options string }{{"lpop", "rpush", ""}, {"rpop", "lpush", ""}, {"lpop", "rpush", "BACKUP"}} {
		t.Run(test.pop+test.options, func(t *testing.T) {
			r, c, proxy := startBehindProxy(t)
			redistest.FillWith(t, c, 6000, func(p redis.Pipeliner, i int) {
				p.RPush(ctx, "q", fmt.Sprint(i, []string{"spam", "ok", "ok", "ok", "ok"}[i%5]))
			})
			good, reads := 6000/5*4, 0
			consume := func(n int) {
				popped, _ := c.Do(ctx, test.pop, "q", n).StringSlice()
				good -= len(slices.DeleteFunc(popped, func(item string) bool { return !strings.HasSuffix(item, "ok") }))
				c.Do(ctx, test.push, "q", fmt.Sprint("new", good, "ok"))
				good++
			}
			proxy.Intercept(func(args []string) redistest.Verdict {
				switch args[0] {
				case "LRANGE":
					reads++
					consume(map[bool]int{true: 900, false: 7}[reads == 8])
				case "LREM":
					consume(1)
				}
				return redistest.Pass
			})
			status := r.run(`CLEAN.RUN KEY q LDEL 'value endsWith "spam"' ` + test.options)
			proxy.Intercept(nil)
			equal(t, fmt.Sprint("skipped ", status.Warnings), status.Skipped, 0)
			items := c.LRange(ctx, "q", 0, -1).Val()
			equal(t, "spam is left", strings.Contains(strings.Join(items, " "), "spam"), false)
			equal(t, "other items", len(items), good)
			if test.options != "" {
				equal(t, "recorded", r.run("CLEAN.UNDO AS as:").Elements, status.Elements)
			}
		})
	}
}

func TestStreamDeleteSparesWhatGroupsNeed(t *testing.T) {
	r, c := start(t)
	for i := 1; i <= 6; i++ {
		do(t, c, fmt.Sprint("XADD s ", i, "-0 user 42"))
	}
	do(t, c, "XADD s 7-0 other 1", "XGROUP CREATE s g 0", "XREADGROUP GROUP g c COUNT 4 STREAMS s >", "XACK s g 2-0 4-0")
	const erase = `CLEAN.RUN KEY s XDEL '(entry("user") ?? "") == "42"'`
	status := r.both(erase)
	counts(t, status, sweep.Counts{Matched: 1, Changed: 1, Elements: 2, Skipped: 1})
	warns(t, status, "consumer group g")
	counts(t, r.both(erase+" SPARE GROUPS"), sweep.Counts{Protected: 1})
	counts(t, r.both(`CLEAN.RUN KEY s XDEL 'entry("user") == "42"' IGNOREGROUP g`), sweep.Counts{Matched: 1, Changed: 1, Elements: 4, Unknown: 1})
	equal(t, "entries", c.XLen(ctx, "s").Val(), 1)
}
