package sweep_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

// build fills key with n elements. Element i has the name e<i>, and the score, value or id i+1.
func build(c *redis.Client, kind, key string, n int) {
	pipe := c.Pipeline()
	args := []any{map[string]string{"list": "rpush", "zset": "zadd", "hash": "hset", "set": "sadd"}[kind], key}
	for i := range n {
		name := "e" + strconv.Itoa(i)
		switch kind {
		case "zset":
			args = append(args, i+1, name)
		case "hash":
			args = append(args, name, i+1)
		case "stream":
			pipe.Do(ctx, "xadd", key, i+1, "f", "v")
		default:
			args = append(args, name)
		}
	}
	if len(args) > 2 {
		pipe.Do(ctx, args...)
	}
	_, _ = pipe.Exec(ctx)
}

func digest(c *redis.Client, key string) string {
	return fmt.Sprint(c.Do(ctx, "debug", "digest-value", key).Val())
}

func length(c *redis.Client, kind, key string) int64 {
	name := map[string]string{"list": "llen", "zset": "zcard", "hash": "hlen", "set": "scard", "stream": "xlen"}[kind]
	n, _ := c.Do(ctx, name, key).Int64()
	return n
}

func TestTrimsDoWhatThePlainCommandDoes(t *testing.T) {
	r, c := start(t)
	var ranks []string
	for _, pair := range []string{"0 9", "0 -1", "1 -1", "-10 -1", "1500 -1", "0 -1501", "1200 1300", "-1300 -1200", "1100 -1100", "5 2", "-2 -5", "0 -11", "10 9000", "-9000 -3", "9000 -1", "-3000 3000 FORCE BIG"} {
		ranks = append(ranks, "list LTRIM "+pair, "zset ZREMRANGEBYRANK "+pair)
	}
	for _, test := range append(ranks,
		"zset ZREMRANGEBYSCORE -inf +inf", "zset ZREMRANGEBYSCORE (3 (3000", "zset ZREMRANGEBYSCORE 2.5 7", "zset ZREMRANGEBYSCORE 9 1",
		"list LREM 0 e3", "list LREM -1 e3", "list LREM 1 absent",
		"stream XTRIM MAXLEN 0", "stream XTRIM MAXLEN 7", "stream XTRIM MINID 3000", "stream XTRIM MINID 5-1", "stream XTRIM MINID 0",
	) {
		kind, action, _ := strings.Cut(test, " ")
		name, args, _ := strings.Cut(strings.TrimSuffix(action, " FORCE BIG"), " ")
		for _, n := range []int{12, 3456} {
			do(t, c, "FLUSHALL", "SET ours:string untouched")
			build(c, kind, "ours:1", n)
			do(t, c, "COPY ours:1 theirs", name+" theirs "+args)
			status := r.both("CLEAN.RUN PREFIX ours: " + action)
			what := fmt.Sprint(action, " on ", n)
			equal(t, what, digest(c, "ours:1"), digest(c, "theirs"))
			equal(t, what+", elements", status.Elements, int64(n)-length(c, kind, "theirs"))
			equal(t, what+", emptied", status.Emptied, 1-c.Exists(ctx, "theirs").Val())
			equal(t, what+", the other type", c.Get(ctx, "ours:string").Val(), "untouched")
		}
	}
}

func TestListRemoveInSteps(t *testing.T) {
	r, c := start(t)
	for _, count := range []string{"0", "1500", "-1500"} {
		do(t, c, "FLUSHALL", "RPUSH ours"+strings.Repeat(" x y", 2500), "COPY ours theirs", "LREM theirs "+count+" x")
		equal(t, count, r.both("CLEAN.RUN MATCH ours LREM "+count+" x").Elements, 5000-length(c, "list", "theirs"))
		equal(t, count, digest(c, "ours"), digest(c, "theirs"))
	}
}

func TestElementsAreRemovedByExpression(t *testing.T) {
	r, c := start(t)
	for kind, action := range map[string]string{
		"hash": `HDEL 'int(value) > 100'`, "set": `SREM 'int(member[1:]) >= 100'`, "zset": `ZREM 'score > 100 && member != "x"'`,
	} {
		do(t, c, "FLUSHALL")
		build(c, kind, "ours:big", 5000)
		build(c, kind, "ours:small", 50)
		build(c, kind, "theirs", 100)
		counts(t, r.both("CLEAN.RUN PREFIX ours: "+action), sweep.Counts{Matched: 2, Changed: 1, Elements: 4900})
		equal(t, kind, digest(c, "ours:big"), digest(c, "theirs"))
	}
	do(t, c, "FLUSHALL", "HSET h:1 a 1 b junk", "HSET h:2 a 1")
	counts(t, r.both(`CLEAN.RUN PREFIX h: HDEL 'int(value) != 7'`), sweep.Counts{Matched: 2, Changed: 2, Elements: 2, Emptied: 1, Unknown: 1})
	equal(t, "the field that could not be judged", c.HGet(ctx, "h:1", "b").Val(), "junk")
}

func TestBigKeysGoInShortSteps(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	for kind, action := range map[string]string{
		"list": "LTRIM -5 -1", "zset": "ZREMRANGEBYSCORE 0 9995", "stream": "XTRIM MAXLEN 5", "hash": `HDEL 'int(value) > 5'`, "set": `SREM 'int(member[1:]) > 4'`,
	} {
		build(c, kind, kind, 10_000)
		var lengths []int64
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == strings.Fields(action)[0] {
				lengths = append(lengths, length(c, kind, kind))
			}
			return redistest.Pass
		})
		// The filter is of the key as it first was, not as our own steps leave it.
		r.run("CLEAN.RUN MATCH " + kind + " WHERE 'length > 9000' " + action)
		proxy.Intercept(nil)
		lengths = append(lengths, length(c, kind, kind))
		equal(t, action, lengths[len(lengths)-1], 5)
		for i := range lengths[1:] {
			if step := lengths[i] - lengths[i+1]; step > 1000 {
				t.Fatalf("%s removed %d elements in one command", action, step)
			}
		}
	}
}

func TestLimitFinishesTheKeysItBegins(t *testing.T) {
	r, c := start(t)
	for i := range 6 {
		build(c, "hash", fmt.Sprint("h:", i), 2000)
	}
	status := r.run(`CLEAN.RUN PREFIX h: HDEL 'int(value) > 1' LIMIT 2`)
	equal(t, "limited", status.Limited, true)
	equal(t, "elements", status.Elements, 2*1999)
	for _, name := range status.Sample {
		equal(t, name, length(c, "hash", name), 1)
	}
}

func TestLimitAndSample(t *testing.T) {
	r, c := start(t)
	for _, line := range []string{"CLEAN.RUN PREFIX k: DEL", "CLEAN.RUN PREFIX k: WHERE 'len(value) > 0' DEL", "ENFORCE.TTL PREFIX k: DEFAULT 1h"} {
		do(t, c, "FLUSHALL")
		redistest.Fill(t, c, "k:", 2000)
		status := r.both(line + " LIMIT 777 SAMPLE 1000")
		equal(t, "changed", status.Changed, 777)
		equal(t, "limited", status.Limited, true)
		slices.Sort(status.Sample)
		equal(t, "sample", len(slices.Compact(status.Sample)), 777)
		rest := r.both(line + " LIMIT 1223")
		equal(t, "the rest", rest.Changed, 1223)
		equal(t, "limited, with nothing left", rest.Limited, false)
	}
}

// ttlWithin takes the bounds as they were when the TTL was set, which may be half a minute ago.
func ttlWithin(t *testing.T, c *redis.Client, key string, least, most time.Duration) {
	t.Helper()
	if ttl := c.PTTL(ctx, key).Val(); least > most || ttl > most || ttl < least-time.Minute/2 || ttl <= 0 {
		t.Fatalf("%s has the TTL %s, want %s to %s", key, ttl, least, most)
	}
}

func TestTTLActions(t *testing.T) {
	r, c := start(t)
	reset := func() { do(t, c, "SET k:none v", "SET k:short v EX 600", "SET k:long v EX 900000") }
	const hour = time.Hour

	reset()
	counts(t, r.both("CLEAN.RUN PREFIX k: EXPIRE 1h JITTER 10m"), sweep.Counts{Matched: 3, Changed: 2})
	ttlWithin(t, c, "k:none", hour, hour+10*time.Minute)
	ttlWithin(t, c, "k:long", hour, hour+10*time.Minute)
	ttlWithin(t, c, "k:short", 10*time.Minute, 10*time.Minute)
	counts(t, r.both("CLEAN.RUN PREFIX k: EXPIRE 1h JITTER 10m"), sweep.Counts{Matched: 3})

	counts(t, r.both("CLEAN.RUN PREFIX k: EXPIRE 2h EXACT"), sweep.Counts{Matched: 3, Changed: 3})
	ttlWithin(t, c, "k:short", 2*hour, 2*hour)

	reset()
	counts(t, r.both("CLEAN.RUN PREFIX k: PERSIST"), sweep.Counts{Matched: 3, Changed: 2})
	equal(t, "TTL", c.TTL(ctx, "k:long").Val(), -1)

	reset()
	status := r.both("ENFORCE.TTL PREFIX k: MAX 2h")
	counts(t, status, sweep.Counts{Matched: 3, Changed: 1, MissingTTL: 1, ClampedTTL: 1})
	warns(t, status, "no DEFAULT")
	equal(t, "TTL", c.TTL(ctx, "k:none").Val(), -1)
}

// Enough keys lack a TTL that the sweep stops reading first, and must still find those above MAX.
func TestEnforceOnManyKeys(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:none:", 5000)
	redistest.FillTTL(t, c, "k:long:", 20, 100*time.Hour)
	redistest.FillTTL(t, c, "k:short:", 20, 10*time.Minute)
	const line = "ENFORCE.TTL PREFIX k: DEFAULT 2h MAX 2h JITTER 30m"
	counts(t, r.both(line), sweep.Counts{Matched: 5040, Changed: 5020, MissingTTL: 5000, ClampedTTL: 20})
	spread := map[time.Duration]bool{}
	for i := range 20 {
		ttlWithin(t, c, fmt.Sprint("k:none:", i), 90*time.Minute, 2*time.Hour)
		ttlWithin(t, c, fmt.Sprint("k:long:", i), 90*time.Minute, 2*time.Hour)
		ttlWithin(t, c, fmt.Sprint("k:short:", i), 10*time.Minute, 10*time.Minute)
		spread[c.TTL(ctx, fmt.Sprint("k:none:", i)).Val()/time.Minute] = true
	}
	equal(t, "jitter spreads the TTLs", len(spread) > 5, true)
	counts(t, r.both(line), sweep.Counts{Matched: 5040})
	equal(t, "scans when every key has a TTL", r.run("ENFORCE.TTL PREFIX k: DEFAULT 1h").Scans, 0)
}

func TestRulesShareOnePassInOrder(t *testing.T) {
	r, c := start(t)
	r.name("preview", "CLEAN.DRY PREFIX a: DEL")
	r.name("default", "ENFORCE.TTL PREFIX a: PREFIX b: DEFAULT 5h")
	r.name("cap", "ENFORCE.TTL PREFIX b: MAX 1h")
	r.name("trim", "CLEAN.RUN PREFIX list: LTRIM 0 1")
	r.name("short", "CLEAN.RUN PREFIX list: WHERE 'length == 2' DEL")
	r.name("late", "CLEAN.RUN PREFIX list: PREFIX a: WHERE persistent DEL")
	r.name("few", "CLEAN.RUN PREFIX c: DEL LIMIT 3")
	for _, prefix := range []string{"a:", "b:", "c:"} {
		redistest.Fill(t, c, prefix, 100)
	}
	do(t, c, "RPUSH list:1 a b c d")
	dry, status := r.run("CLEAN.DRY RULE *"), r.run("CLEAN.RUN RULE *")
	warns(t, dry, "estimates")
	for i, changed := range []int64{100, 200, 100, 1, 1, 0, 3} {
		equal(t, "dry "+dry.Rules[i].Name, dry.Rules[i].Changed, changed)
		equal(t, status.Rules[i].Name, status.Rules[i].Changed, changed)
	}
	equal(t, "each key counts once", status.Changed, 204)
	equal(t, "names scanned", status.Scanned, 301)
	ttlWithin(t, c, "a:7", 5*time.Hour, 5*time.Hour)
	ttlWithin(t, c, "b:7", time.Hour, time.Hour)
	equal(t, "keys", c.DBSize(ctx).Val(), 297)
}

func TestDatabases(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := open(t, server.URL())
	for _, db := range []int{0, 2, 3, 9} {
		redistest.Fill(t, server.DB(db), "k:", 5)
	}
	equal(t, "the default", r.run("CLEAN.DRY PREFIX k: DEL").Changed, 5)
	equal(t, "by expression", r.run("CLEAN.DRY PREFIX k: DB ALL WHERE 'db > 2' DEL").Changed, 10)
	equal(t, "a range", r.run("CLEAN.RUN PREFIX k: DB 1-2,9-40 DEL").Changed, 10)
	equal(t, "the others", server.DB(0).DBSize(ctx).Val()+server.DB(3).DBSize(ctx).Val(), 10)
	r.fails("CLEAN.RUN PREFIX k: DB 99 DEL", "no database 99")
}

func TestFacts(t *testing.T) {
	r, c := start(t)
	do(t, c, "SET k:word hello EX 100", `SET k:empty ""`, "RPUSH k:list a b c", "HSET k:hash state old", "SET k:long "+strings.Repeat("x", 50_000)+"y")
	for where, want := range map[string]string{
		`value == "hello"`:                "k:word, 2 unknown",
		`value == ""`:                     "k:empty, 2 unknown",
		`value endsWith "xy"`:             "k:long, 2 unknown",
		`type == "string" && value == ""`: "k:empty, 0 unknown",
		`!(ttl > 1000)`:                   "k:word, 4 unknown",
		`!persistent || length == 3`:      "k:list k:word, 0 unknown",
		`hget("state") != "new"`:          "k:hash, 4 unknown",
		`hget("absent") != "new"`:         ", 5 unknown",
		`size > 40*KB`:                    "k:long, 0 unknown",
	} {
		status := r.run("CLEAN.DRY PREFIX k: DEL WHERE '" + where + "'")
		slices.Sort(status.Sample)
		equal(t, where, fmt.Sprintf("%s, %d unknown", strings.Join(status.Sample, " "), status.Unknown), want)
	}
}

func TestReport(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "user:", 300)
	redistest.FillTTL(t, c, "page:", 100, time.Hour)
	status := r.run("CLEAN.REPORT")
	equal(t, "groups", len(status.Groups), 2)
	users := status.Groups[0]
	equal(t, "first group", fmt.Sprint(users.Pattern, " ", users.Keys, " ", users.NoTTL, " ", users.Bytes > 300*16), "user:* 300 300 true")
	equal(t, "pages with no TTL", status.Groups[1].NoTTL, 0)
	counts(t, r.run("CLEAN.REPORT PREFIX user: LIMIT 50"), sweep.Counts{Matched: 50})
}

func TestHDELMayRemoveTheFieldThatItsFilterReads(t *testing.T) {
	r, c := start(t)
	build(c, "hash", "h", 3000)
	counts(t, r.both(`CLEAN.RUN MATCH h WHERE 'hget("e7") == "8"' HDEL true`), sweep.Counts{Matched: 1, Changed: 1, Elements: 3000, Emptied: 1})
}

func TestDeepJSONIsUnknown(t *testing.T) {
	r, c := start(t)
	c.HSet(ctx, "h", "f", strings.Repeat("[", 12<<20))
	counts(t, r.run(`CLEAN.RUN MATCH h WHERE 'json(hget("f"), "a") != "x"' DEL`), sweep.Counts{Unknown: 1})
}

func TestAStreamTrimStopsAtItsCutAmongEntriesFarApart(t *testing.T) {
	r, c := start(t)
	const month = 30 * 24 * time.Hour
	for _, trim := range []string{"OLDER 7d", "MAXLEN 1 BACKUP"} {
		do(t, c, "DEL s", fmt.Sprint("XADD s ", time.Now().Add(-month).UnixMilli(), "-0 n old"), "XADD s * n new")
		equal(t, trim, r.both("CLEAN.RUN KEY s XTRIM "+trim).Elements, 1)
		equal(t, "entries", c.XLen(ctx, "s").Val(), 1)
	}
}
