package sweep_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestNamesAreBytes(t *testing.T) {
	r, c := start(t)
	names := []string{"t:\"q", "t:a\x00b", "t:a keep", "t:x\ny", "t:\xff"}
	for _, name := range append(names, "keep", "site:cache:1") {
		c.Set(ctx, name, "v", 0)
	}
	sample := r.both("CLEAN.RUN MATCH t:* DEL").Sample
	if slices.Sort(sample); !slices.Equal(sample, names) {
		t.Fatalf("the sample is %q", sample)
	}
	warns(t, r.run("CLEAN.DRY MATCH cache:* DEL"), "nothing matched")
	left(t, c, "keep", "site:cache:1")
}

func TestWhatIsMissingNeverSelects(t *testing.T) {
	r, c := start(t)
	do(t, c, `SET j:active '{"status":"active","id":1234567890123456788}'`, `SET j:idle '{"status":"idle"}'`,
		`SET j:none '{"id":1234567890123456789}'`, `SET j:null '{"status":null}'`, `SET j:torn '{"status":"idle"'`)
	counts(t, r.both(`CLEAN.RUN PREFIX j: WHERE 'json(value, "status") != "active"' DEL`), sweep.Counts{Matched: 1, Changed: 1, Unknown: 3})
	r.both(`CLEAN.RUN PREFIX j: WHERE 'int(json(value, "id")) == 1234567890123456789' DEL`)
	left(t, c, "j:active", "j:null", "j:torn")
}

func TestProtectedKeys(t *testing.T) {
	r, c := start(t)
	r.setProtect("config:*")
	do(t, c, "MSET config:a 1 redsweep:x 1 other 1")
	counts(t, r.both("CLEAN.RUN MATCH * DEL FORCE ALL FORCE QUEUES"), sweep.Counts{Matched: 1, Changed: 1, Protected: 2})
	left(t, c, "config:a", "redsweep:x")
}

func TestConsumerGroupsAreSpared(t *testing.T) {
	r, c := start(t)
	build(c, "stream", "s", 1000)
	do(t, c, "XGROUP CREATE s fast $", "XGROUP CREATE s slow 600", "XREADGROUP GROUP slow me COUNT 10 STREAMS s >", "XACK s slow 601 602")
	status := r.both("CLEAN.RUN MATCH s XTRIM MAXLEN 10")
	counts(t, status, sweep.Counts{Matched: 1, Changed: 1, Elements: 602, Skipped: 1})
	warns(t, status, "group slow")
	do(t, c, "XACK s slow 603 604 605 606 607 608 609 610")
	equal(t, "up to what it has not been given", r.both("CLEAN.RUN MATCH s XTRIM OLDER 1h").Elements, 8)
	counts(t, r.both("CLEAN.RUN MATCH s XTRIM MAXLEN 10 FORCE GROUPS"), sweep.Counts{Matched: 1, Changed: 1, Elements: 380})
}

func TestKeysWithNoShortStepAreSkipped(t *testing.T) {
	r, c := start(t)
	build(c, "list", "list", 25_000)
	build(c, "zset", "ties", 8000)
	do(t, c, "ZUNIONSTORE ties 1 ties WEIGHTS 0", "ZADD ties -1 below 1 above")
	do(t, c, "SETRANGE long 3000000 x", "COPY long backed")
	for _, test := range []struct {
		line           string
		before, forced int64
	}{
		{"MATCH list LREM 0 e5", 0, 1},
		{"MATCH ties ZREMRANGEBYSCORE -inf +inf", 2, 8000},
		{"MATCH long WHERE 'value endsWith \"x\"' DEL", 0, 0},
		{"MATCH backed DEL BACKUP", 0, 0},
	} {
		status := r.both("CLEAN.RUN " + test.line)
		warns(t, status, "FORCE BIG")
		equal(t, test.line, fmt.Sprint(status.Skipped, status.Elements), fmt.Sprint(1, test.before))
		status = r.both("CLEAN.RUN " + test.line + " FORCE BIG")
		equal(t, test.line+", forced", fmt.Sprint(status.Skipped, status.Changed, status.Elements), fmt.Sprint(0, 1, test.forced))
	}
}

func TestWrongUnitsAreRefused(t *testing.T) {
	r, c := start(t)
	now := time.Now().Unix()
	do(t, c, fmt.Sprint("ZADD s:1 ", now-3*86400, " old ", now, " new"), fmt.Sprint("ZADD ms:1 ", now*1000, " new"), "SET tmp:1 v")
	r.name("first", "CLEAN.RUN PREFIX tmp: DEL")
	r.name("second", "CLEAN.RUN PREFIX s: ZREMRANGEBYSCORE 0 '(now - day) * 1000'")
	equal(t, "changed", r.fails("CLEAN.RUN RULE *", "in milliseconds, but the scores look like seconds").Changed, 0)
	r.fails("CLEAN.RUN PREFIX ms: ZREMRANGEBYSCORE 0 'now - day'", "FORCE UNITS")
	r.fails(`CLEAN.RUN PREFIX s: ZREMRANGEBYSCORE 0 'date("2020-01-01") * 1000'`, "FORCE UNITS")
	r.fails("CLEAN.RUN PREFIX s: ZREMRANGEBYSCORE 'now / day' +inf", "FORCE UNITS")
	do(t, c, "ZADD day:1 20270102 a", "ZADD day:2 0 placeholder")
	r.fails("CLEAN.RUN PREFIX day: ZREMRANGEBYSCORE 0 'now - day'", "other than Unix time")
	left(t, c, "s:1", "ms:1", "tmp:1", "day:1", "day:2")
	equal(t, "a score of 0", r.both("CLEAN.RUN MATCH day:2 ZREMRANGEBYSCORE 0 'now - day'").Emptied, 1)
	equal(t, "the right units", r.both("CLEAN.RUN PREFIX s: ZREMRANGEBYSCORE 0 'now - day'").Elements, 1)
	equal(t, "forced", r.run("CLEAN.RUN RULE second FORCE UNITS").Emptied, 1)
}

func TestIdle(t *testing.T) {
	r, c := start(t)
	for i := range 60 {
		do(t, c, fmt.Sprint("HSET h:", i, " f v"))
	}
	do(t, c, "SET s:old word", "SET s:read word")
	time.Sleep(3100 * time.Millisecond)
	do(t, c, "SET s:hits 7", "GET s:read")
	r.run("CLEAN.REPORT")
	equal(t, "changed", r.both("CLEAN.RUN PREFIX s: WHERE 'idle > 2' DEL").Changed, 1)

	const line = "CLEAN.RUN PREFIX h: WHERE 'length > 0 && idle > 2' DEL"
	if hasNoTouch(c) {
		equal(t, "dry", r.run(line+" DRY").Changed, 60)
	} else {
		r.fails(line+" DRY", "NO-TOUCH")
	}
	equal(t, "real", r.run(line+" RATE 500").Changed, 60)
	left(t, c, "s:hits", "s:read")

	do(t, c, "CONFIG SET maxmemory-policy allkeys-lfu")
	r.fails("CLEAN.RUN PREFIX s: WHERE 'idle >= 0' DEL", "LFU")
	left(t, c, "s:hits", "s:read")
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	do(t, primary.Client, "SET k word")
	replica := primary.Replica(t)
	r := open(t, replica.URL())
	r.fails("CLEAN.RUN MATCH k DEL", "replica")
	do(t, replica.Client, "REPLICAOF NO ONE")
	r.fails("CLEAN.RUN MATCH k WHERE 'idle >= 0' DEL", "FORCE IDLE")
	equal(t, "forced", r.run("CLEAN.RUN MATCH k WHERE 'idle >= 0' DEL FORCE IDLE").Changed, 1)
}

func TestServerWithoutInfoConfigOrMemory(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if slices.Contains([]string{"INFO", "CONFIG", "MEMORY", "CLIENT"}, args[0]) {
			return redistest.Reply("-ERR unknown command\r\n")
		}
		return redistest.Pass
	})
	redistest.Fill(t, c, "k:", 40)
	equal(t, "bytes", r.run("CLEAN.REPORT").Groups[0].Bytes, -1)
	r.fails("CLEAN.RUN PREFIX k: WHERE 'size > KB' DEL", "MEMORY")
	r.fails("CLEAN.RUN PREFIX k: WHERE 'idle > day' DEL", "INFO")
	equal(t, "enforced", r.both("ENFORCE.TTL PREFIX k: DEFAULT 1h").Changed, 40)
	equal(t, "deleted", r.both("CLEAN.RUN PREFIX k: DB ALL DEL BACKUP").Changed, 40)
	equal(t, "restored", r.run("CLEAN.UNDO").Changed, 40)
}

func TestFullServer(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "a:", 100)
	redistest.Fill(t, c, "b:", 100)
	redistest.Fill(t, c, "c:", 100)
	build(c, "zset", "z", 3000)
	do(t, c, "CONFIG SET maxmemory 1")
	equal(t, "DEL", r.run("CLEAN.RUN PREFIX a: DEL").Changed, 100)
	equal(t, "trim", r.run("CLEAN.RUN MATCH z ZREMRANGEBYRANK 0 -11").Elements, 2990)
	// Some servers refuse any write inside MULTI when full, and 6.2 needs MULTI for a TTL.
	for _, line := range []string{"CLEAN.RUN PREFIX b: EXPIRE 1h", "CLEAN.RUN PREFIX c: WHERE persistent DEL"} {
		status, err := r.try(line)
		hasConditions := c.Do(ctx, "pexpiretime", "z").Err() == nil
		switch {
		case err == nil:
			equal(t, line, status.Changed, 100)
		case strings.Contains(line, "EXPIRE") && hasConditions || !strings.Contains(err.Error(), "needs MULTI") || status.Changed > 0:
			t.Fatalf("%s: %v, %+v", line, err, status)
		}
	}
}
