package sweep_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

var collections = []string{"list", "zset", "hash", "set", "stream"}

// contents lists a collection's elements in its own order, each with what goes with it.
func contents(c redis.UniversalClient, key string) (all []string) {
	switch c.Type(ctx, key).Val() {
	case "list":
		return c.LRange(ctx, key, 0, -1).Val()
	case "set":
		return slices.Sorted(slices.Values(c.SMembers(ctx, key).Val()))
	case "zset":
		for _, z := range c.ZRangeWithScores(ctx, key, 0, -1).Val() {
			all = append(all, fmt.Sprint(z.Member, "=", z.Score))
		}
	case "hash":
		for field, value := range c.HGetAll(ctx, key).Val() {
			all = append(all, field+"="+value)
		}
		slices.Sort(all)
	case "stream":
		for _, entry := range c.XRange(ctx, key, "-", "+").Val() {
			all = append(all, fmt.Sprint(entry.ID, "=", entry.Values))
		}
	}
	return all
}

func holds(t tb, c redis.UniversalClient, key, want string) {
	t.Helper()
	equal(t, key, strings.Join(contents(c, key), " "), want)
}

func hasFieldTTLs(c *redis.Client) bool {
	return c.Do(ctx, "hpttl", "none", "fields", 1, "f").Err() == nil
}

func drawTrim(t *rapid.T, kind string) string {
	rank := func() int {
		return rapid.SampledFrom([]int{0, 1, 3, 100, 1050, -1, -2, -5, -100, -1050}).Draw(t, "rank")
	}
	return rapid.SampledFrom(map[string][]string{
		"list": {fmt.Sprint("LTRIM ", rank(), " ", rank(), " FORCE BIG"), "LTRIM 0 2", "LTRIM -3 -1", "LTRIM 0 'floor(length / 2)'", "LREM 0 e0", "LREM -1 e1",
			`LDEL 'value endsWith "1"'`, "LDEL true"},
		"zset": {
			fmt.Sprint("ZREMRANGEBYRANK ", rank(), " ", rank(), " FORCE BIG"), fmt.Sprint("ZREMRANGEBYSCORE ", rank(), " (", rank()),
			"ZREMRANGEBYSCORE -inf 140", "ZREM 'score > 2'",
		},
		"hash":   {"HDEL 'int(value) % 2 == 1'", "HDEL true"},
		"set":    {`SREM 'member != "e2"'`, "SREM true"},
		"stream": {"XTRIM MAXLEN 3", "XTRIM MAXLEN 0", "XTRIM MINID 120", `XDEL 'entry_id contains "1"'`},
	}[kind]).Draw(t, "trim")
}

// mergeCopy joins what AS restored of a key with what is left of it, in the order that the key had.
func mergeCopy(t tb, c *redis.Client, key string, was []string) {
	t.Helper()
	copied, kept := contents(c, "as:"+key), contents(c, key)
	if c.Type(ctx, "as:"+key).Val() == "stream" {
		equal(t, fmt.Sprint("the ", len(copied), " copied and ", len(kept), " kept entries are the ", len(was)), len(copied)+len(kept), len(was))
	}
	got := slices.Sorted(slices.Values(slices.Concat(copied, kept)))
	equal(t, key+" and its copy", slices.Equal(got, slices.Sorted(slices.Values(was))), true)
}

func TestAnyActionWithBackupIsUndone(t *testing.T) {
	r, c := start(t)
	fieldTTLs, deadline := hasFieldTTLs(c), time.Now().Add(48*time.Hour).Truncate(time.Minute)
	rapid.Check(t, func(t *rapid.T) {
		r.t, r.site.Named, r.job = t, nil, r.job+"."
		do(t, c, "FLUSHALL", "SET k:string v")
		kind := rapid.SampledFrom(collections).Draw(t, "type")
		was := map[string][]string{}
		for i := range rapid.IntRange(1, 3).Draw(t, "keys") {
			name := fmt.Sprint("k:", i)
			build(c, kind, name, rapid.SampledFrom([]int{1, 4, 11, 150, 150, 1100}).Draw(t, "length"))
			if odd := rapid.Bool().Draw(t, "odd elements"); odd && kind == "zset" {
				c.Do(ctx, "zadd", name, "-inf", "", 0.1, "\x00\xff", 3, "tie", 1e300, "far")
			} else if odd && kind == "hash" && fieldTTLs {
				c.Do(ctx, "hpexpireat", name, deadline.UnixMilli(), "fields", 2, "e0", "e1")
			}
			if rapid.Bool().Draw(t, "expires") {
				c.ExpireAt(ctx, name, deadline)
			}
			was[name] = contents(c, name)
		}
		actions := []string{rapid.SampledFrom([]string{"", "", "EXPIRE 1h"}).Draw(t, "first"), drawTrim(t, kind)}
		actions = append(actions, rapid.SampledFrom([]string{"", "", "DEL", "EXPIRE 1h", "PERSIST", drawTrim(t, kind)}).Draw(t, "last"))
		for i, action := range slices.DeleteFunc(slices.Clone(actions), func(a string) bool { return a == "" }) {
			r.name(fmt.Sprint("rule", i), "CLEAN.RUN PREFIX k: "+action)
		}
		before := c.Do(ctx, "debug", "digest").Val()
		trimmed := r.run("CLEAN.RUN RULE * BACKUP")
		if trimmed.Changed == 0 {
			return
		}
		undone := r.run("CLEAN.UNDO")
		if undone.Skipped == 0 {
			equal(t, "the digest", c.Do(ctx, "debug", "digest").Val(), before)
		} else {
			equal(t, fmt.Sprint("it has no place: ", undone.Warnings), kind == "stream" || strings.Contains(fmt.Sprint(actions), "LREM") || strings.Contains(fmt.Sprint(actions), "LDEL"), true)
			warns(t, undone, "AS prefix")
			undone.Elements += r.run("CLEAN.UNDO AS as:").Elements
			for name, elements := range was {
				mergeCopy(t, c, name, elements)
			}
		}
		equal(t, "elements", undone.Elements, trimmed.Elements)
	})
}

func TestATrimWithBackupRemovesWhatThePlainOneDoes(t *testing.T) {
	r, c := start(t)
	rapid.Check(t, func(t *rapid.T) {
		r.t, r.job = t, r.job+"."
		kind := rapid.SampledFrom(collections).Draw(t, "type")
		do(t, c, "FLUSHALL")
		build(c, kind, "plain", rapid.SampledFrom([]int{1, 4, 11, 150, 1100}).Draw(t, "length"))
		do(t, c, "COPY plain k")
		trim := drawTrim(t, kind)
		plain, recorded := r.run("CLEAN.RUN KEY plain "+trim), r.run("CLEAN.RUN KEY k BACKUP "+trim)
		counts(t, recorded, outcome(plain.Counts))
		equal(t, "the key", digest(c, "k"), digest(c, "plain"))
		if recorded.Changed > 0 {
			r.both("CLEAN.UNDO")
		}
	})
}

// feed is a key that is written all the time, away from what its trim removes.
type feed struct {
	kind, trim string
	write      func(key string, i int) []any
}

var feeds = []feed{
	{"list", "LTRIM 0 99", func(key string, i int) []any { return []any{"lpush", key, fmt.Sprint("w", i)} }},
	{"list", "LTRIM -100 -1", func(key string, i int) []any { return []any{"rpush", key, fmt.Sprint("w", i)} }},
	{"list", "LREM 0 e7", func(key string, i int) []any { return []any{"rpush", key, fmt.Sprint("w", i)} }},
	{"zset", "ZREMRANGEBYSCORE 0 1000", func(key string, i int) []any { return []any{"zadd", key, 1e6 + i, fmt.Sprint("w", i)} }},
	{"zset", "ZREMRANGEBYSCORE 0 1000", func(key string, i int) []any { return []any{"zadd", key, i * 37 % 2000, fmt.Sprint("w", i)} }},
	{"zset", "ZREMRANGEBYRANK 0 -101", func(key string, i int) []any { return []any{"zadd", key, 1e6 + i, fmt.Sprint("w", i)} }},
	{"set", `SREM 'member != "e1"'`, func(key string, i int) []any { return []any{"sadd", key, fmt.Sprint("w", i)} }},
	{"stream", "XTRIM MAXLEN 100", func(key string, i int) []any { return []any{"xadd", key, 1_000_000 + i, "w", i} }},
	{"hash", "HDEL 'int(value) > 0'", func(key string, i int) []any { return []any{"hset", key, fmt.Sprint("w", i), i} }},
}

// writeAtExec has the application write to the key k, and to its untrimmed twin, just before some of our transactions.
func (f *feed) writeAtExec(c *redis.Client, proxy *redistest.Proxy, when func(i int) bool, then func() redistest.Verdict) {
	var execs atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] != "EXEC" {
			return redistest.Pass
		}
		i := int(execs.Add(1))
		if when(i) {
			c.Do(ctx, f.write("k", i)...)
			c.Do(ctx, f.write("twin", i)...)
		}
		return then()
	})
}

func pass() redistest.Verdict { return redistest.Pass }

// undoAll undoes the job, and requires that the key k is then as its twin.
func undoAll(r *rig, c *redis.Client) {
	r.t.Helper()
	if r.run("CLEAN.UNDO").Skipped == 0 {
		equal(r.t, "the key", digest(c, "k"), digest(c, "twin"))
		return
	}
	copied := r.run("CLEAN.UNDO AS as:")
	equal(r.t, fmt.Sprint("skipped with AS: ", copied.Warnings), copied.Skipped, 0)
	mergeCopy(r.t, c, "k", contents(c, "twin"))
}

func TestNoWriteBesideATrimAndItsUndoIsLost(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.SampledFrom(feeds).Draw(t, "feed")
		r.t, r.job = t, r.job+"."
		do(t, c, "FLUSHALL")
		build(c, f.kind, "k", rapid.SampledFrom([]int{105, 300}).Draw(t, "length"))
		do(t, c, "COPY k twin")
		// Eight in a row make the key too busy for WATCH.
		writes := rapid.Uint64().Draw(t, "writes") | rapid.SampledFrom([]uint64{0, 0x1ff, 1<<64 - 1}).Draw(t, "burst")
		f.writeAtExec(c, proxy, func(i int) bool { return writes>>(i%64)&1 == 1 }, pass)
		trimmed := r.run("CLEAN.RUN KEY k BACKUP " + f.trim)
		equal(t, "elements removed", trimmed.Elements, length(c, f.kind, "twin")-length(c, f.kind, "k"))
		equal(t, fmt.Sprint("it is trimmed: ", trimmed.Warnings), trimmed.Skipped == 0 || f.kind == "hash", true)
		equal(t, "stashes left", len(c.Keys(ctx, "redsweep:*").Val()), 0)
		if f.kind == "stream" || strings.HasPrefix(f.trim, "LREM") {
			proxy.Intercept(nil)
		}
		if trimmed.Changed > 0 {
			undoAll(r, c)
		}
	})
}

func TestABusyFeedIsTrimmedBesideARealWriter(t *testing.T) {
	r, c := start(t)
	f := feeds[0]
	build(c, f.kind, "k", 5000)
	do(t, c, "COPY k twin")
	stop := repeat(func(i int) { c.Do(ctx, f.write("k", i)...); c.Do(ctx, f.write("twin", i)...) })
	trimmed, undone := r.run("CLEAN.RUN KEY k BACKUP "+f.trim), r.run("CLEAN.UNDO")
	stop()
	equal(t, "skipped", trimmed.Skipped+undone.Skipped, 0)
	equal(t, "it was trimmed", trimmed.Elements >= 4900, true)
	equal(t, "the key", digest(c, "k"), digest(c, "twin"))
}

// The job never learns what its last step removed, as when it is killed just then.
func TestAStepInDoubtLosesNothingAndRepeatsNothing(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	for _, f := range feeds {
		for _, busy := range []bool{false, true} {
			for _, verdict := range []redistest.Verdict{redistest.LoseReply, redistest.HangUp} {
				if busy && f.kind == "hash" || strings.HasPrefix(f.trim, "LREM") {
					continue
				}
				do(t, c, "FLUSHALL")
				build(c, f.kind, "k", 600)
				do(t, c, "COPY k twin")
				s, _ := r.prepare("CLEAN.RUN KEY k BACKUP " + f.trim)
				stopped, cancel := context.WithCancel(ctx)
				f.writeAtExec(c, proxy, func(int) bool { return busy }, func() redistest.Verdict {
					if length(c, f.kind, "k") == length(c, f.kind, "twin") { // the first step is still to come
						return redistest.Pass
					}
					cancel()
					return verdict
				})
				equal(t, f.trim+" was cut short", s.Run(stopped) != nil, true)
				cancel()
				proxy.Intercept(nil)
				if f.kind == "stream" && verdict == redistest.HangUp {
					r.run("CLEAN.UNDO AS as:") // the copy also has the entries that may have gone
					equal(t, "entries", len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(contents(c, "as:k"), contents(c, "k")))))), len(contents(c, "twin")))
					continue
				}
				undoAll(r, c)
			}
		}
	}
}

func TestWhatTheApplicationRemovedFirstIsNotRecorded(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SADD k a b c keep")
	f := feed{write: func(key string, i int) []any {
		if i > 8 {
			return []any{"srem", key, "b"}
		}
		return []any{"expire", key, 5000 + i}
	}}
	f.writeAtExec(c, proxy, func(int) bool { return true }, pass)
	equal(t, "elements", r.run(`CLEAN.RUN KEY k SREM 'member != "keep"' BACKUP`).Elements, 2)
	proxy.Intercept(nil)
	r.run("CLEAN.UNDO")
	holds(t, c, "k", "a c keep")
}

func TestABusyKeyWithNoSafeWayIsSkipped(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c, proxy := server.Client, redistest.NewProxy(t, server.Addr)
	for i, test := range [][2]string{{"+@all", "LTRIM 5 -1"}, {"+@all", "LTRIM 0 9 WHERE 'length > 9'"}, {"+@all -sort", "LTRIM 0 9"}, {"+@all -unlink", "LTRIM 0 9"}} {
		do(t, c, "FLUSHALL", fmt.Sprint("ACL SETUSER u", i, " on >secret ~* ", test[0]))
		build(c, "list", "k", 50)
		do(t, c, "COPY k twin")
		feeds[0].writeAtExec(c, proxy, func(int) bool { return true }, pass)
		status := open(t, fmt.Sprint("redis://u", i, ":secret@", proxy.Addr)).run("CLEAN.RUN KEY k BACKUP " + test[1])
		counts(t, status, sweep.Counts{Matched: 1, Skipped: 1})
		warns(t, status, "kept writing")
		equal(t, "the key", digest(c, "k"), digest(c, "twin"))
		left(t, c, "k", "twin")
	}
}

func TestUndoOfElementsReplacesNone(t *testing.T) {
	r, c := start(t)
	for _, test := range []struct{ fill, trim, since, want, copied string }{
		{"HSET k a 1 b 2 c 3", `HDEL 'field != "c"'`, "HSET k a new d 4", "a=new b=2 c=3 d=4", "a=1 b=2"},
		{"ZADD k 1 a 2 b 3 c", "ZREMRANGEBYSCORE 0 2", "ZADD k 9 a", "b=2 c=3 a=9", "a=1 b=2"},
		{"RPUSH k a b c", "LTRIM 0 0", "RPUSH k d", "a d", "b c"},
		{"RPUSH k a b c", "LTRIM 1 0", "RPUSH k d", "d", "a b c"},
		{"RPUSH k a b a c", "LREM 0 a", "PING", "b c", "a a"},
		{"SADD k a b", "SREM true", "SET k text", "", "a b"},
		{"SADD k a b", `SREM 'member == "a"'`, "DEL k", "", "a"},
	} {
		do(t, c, "FLUSHALL", test.fill)
		r.run("CLEAN.RUN KEY k BACKUP " + test.trim)
		do(t, c, test.since)
		status := r.both("CLEAN.UNDO")
		equal(t, test.trim+" is skipped", status.Skipped, 1)
		warns(t, status, "AS prefix")
		holds(t, c, "k", test.want)
		equal(t, "skipped with AS", r.both("CLEAN.UNDO AS old: FORCE AGAIN").Skipped, 0)
		holds(t, c, "old:k", test.copied)
	}
}

func TestUndoBringsNoElementBackTwice(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "RPUSH k"+strings.Repeat(" x", 200), "SADD s a b", "COPY k twin")
	r.run("CLEAN.RUN KEY k LTRIM 0 4 BACKUP")
	onExecOf(proxy, "RPUSH", func() redistest.Verdict { return redistest.LoseReply })
	equal(t, "skipped", r.run("CLEAN.UNDO").Skipped, 0)
	counts(t, r.run("CLEAN.UNDO FORCE AGAIN"), sweep.Counts{Matched: 1})
	equal(t, "the list", digest(c, "k"), digest(c, "twin"))

	r.run(`CLEAN.RUN KEY s SREM 'member == "a"' BACKUP`)
	r.run("CLEAN.UNDO")
	do(t, c, "SREM s a")
	warns(t, r.run("CLEAN.UNDO"), "undone already")
	holds(t, c, "s", "b")
}

func TestDeadlinesReturnWithElements(t *testing.T) {
	r, c := start(t)
	do(t, c, "HSET k a 1 b 2 c 3", "EXPIRE k 5000", "HSET k:brief a 1", "PEXPIRE k:brief 600")
	want := "a=1 b=2 c=3"
	if hasFieldTTLs(c) {
		do(t, c, "HEXPIRE k 3000 FIELDS 1 a", "HPEXPIRE k 600 FIELDS 1 b")
		want = "a=1 c=3"
	}
	r.run("CLEAN.RUN PREFIX k HDEL true BACKUP")
	left(t, c)
	time.Sleep(600 * time.Millisecond)
	equal(t, "skipped", r.run("CLEAN.UNDO").Skipped, 0)
	left(t, c, "k")
	holds(t, c, "k", want)
	ttlWithin(t, c, "k", 4990*time.Second, 5000*time.Second)
	if hasFieldTTLs(c) {
		ttls := c.HTTL(ctx, "k", "a", "c").Val()
		equal(t, fmt.Sprint("field TTLs ", ttls), ttls[0] > 2990 && ttls[0] <= 3000 && ttls[1] == -1, true)
	}
}

func TestRecordsAreBoundedInBytes(t *testing.T) {
	r, c := start(t)
	item := string(noise(20_000))
	redistest.FillWith(t, c, 200, func(p redis.Pipeliner, i int) {
		p.RPush(ctx, "list", item)
		p.ZAdd(ctx, "tied", redis.Z{Score: 1, Member: fmt.Sprint(i, item)})
	})
	before := c.Do(ctx, "debug", "digest").Val()
	r.name("list", "CLEAN.RUN KEY list LTRIM 0 0")
	r.name("tied", "CLEAN.RUN KEY tied ZREMRANGEBYSCORE 0 5")
	equal(t, "elements", r.run("CLEAN.RUN RULE * BACKUP").Elements, 399)
	backup, err := r.store.Open(r.job)
	equal(t, "error", err, nil)
	for records, err := range backup.Batches() {
		equal(t, "error", err, nil)
		for _, record := range records {
			equal(t, fmt.Sprint("a record of ", len(record.Dump), " bytes is small"), len(record.Dump) < 800<<10, true)
		}
	}
	equal(t, "error", backup.Close(), nil)
	r.run("CLEAN.UNDO")
	equal(t, "the digest", c.Do(ctx, "debug", "digest").Val(), before)
}

func TestPartOfABackupIsUndone(t *testing.T) {
	r, c := start(t)
	do(t, c, "MSET k:a 1 k:b 2 k:c 3 k:d 4")
	r.run("CLEAN.RUN PREFIX k: DEL BACKUP")
	counts(t, r.both("CLEAN.UNDO MATCH *a PREFIX k:b"), sweep.Counts{Matched: 2, Changed: 2})
	warns(t, r.run("CLEAN.UNDO MATCH *a"), "nothing left to restore for those names")
	r.run("CLEAN.UNDO MATCH k:c AS [old]")
	do(t, c, "DEL k:a")
	counts(t, r.both("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	left(t, c, "k:b", "[old]k:c", "k:d")
}

func TestASWritesOnlyNewKeysThatAreNotProtected(t *testing.T) {
	r, c := start(t)
	do(t, c, "SET sweep:k v", "SADD sweep:s a b")
	r.name("a", `CLEAN.RUN PREFIX sweep: SREM 'member == "a"'`)
	r.name("b", "CLEAN.RUN KEY sweep:k DEL")
	r.run("CLEAN.RUN RULE * BACKUP")
	counts(t, r.both("CLEAN.UNDO AS red"), sweep.Counts{Protected: 2})
	r.setProtect("safe:*")
	counts(t, r.both("CLEAN.UNDO AS safe:"), sweep.Counts{Protected: 2})
	do(t, c, "SET x:sweep:k theirs", "SADD x:sweep:s theirs")
	counts(t, r.both("CLEAN.UNDO AS x:"), sweep.Counts{Matched: 2, Skipped: 2})
	holds(t, c, "x:sweep:s", "theirs")
	left(t, c, "sweep:s", "x:sweep:k", "x:sweep:s")
	counts(t, r.both("CLEAN.UNDO AS y:"), sweep.Counts{Matched: 2, Changed: 2, Elements: 1})
}

func TestTrimsAndASOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	r, c := open(t, cluster.URL()), cluster.Client
	redistest.FillWith(t, c, 30*20, func(p redis.Pipeliner, i int) { p.LPush(ctx, fmt.Sprint("k:", i%30), i) })
	stop := repeat(func(i int) { c.LPush(ctx, "k:0", "new") })
	equal(t, "changed", r.run("CLEAN.RUN PREFIX k: LTRIM 0 0 BACKUP").Changed, 30)
	stop()
	status := r.both("CLEAN.UNDO AS old:")
	equal(t, "changed and skipped", fmt.Sprint(status.Changed, status.Skipped), "30 0")
	for i := 1; i < 30; i++ {
		equal(t, "items", c.LLen(ctx, fmt.Sprint("old:k:", i)).Val(), 19)
	}
}

func TestUndoOfElementsStopsBeforeTheServerEvicts(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r, c := open(t, server.URL()), server.Client
	empty, item := usedMemory(server), noise(4000)
	redistest.FillWith(t, c, 3000, func(p redis.Pipeliner, i int) { p.RPush(ctx, "k", fmt.Sprint(i, string(item))) })
	full, before := usedMemory(server), digest(c, "k")
	r.run("CLEAN.RUN KEY k LTRIM 0 0 BACKUP")
	do(t, c, fmt.Sprint("CONFIG SET maxmemory ", (empty+full)/2), "CONFIG SET maxmemory-policy allkeys-lru")
	first := r.fails("CLEAN.UNDO", "make room").Elements
	equal(t, "evicted", server.Info("evicted_keys"), "0")
	do(t, c, "CONFIG SET maxmemory 0")
	equal(t, "the rest", r.run("CLEAN.UNDO").Elements, 2999-first)
	equal(t, "the list", digest(c, "k"), before)
}
