package sweep_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestWrongUnitsNeverSelect(t *testing.T) {
	r, c := start(t)
	now := time.Now().Unix()
	do(t, c, fmt.Sprint("ZADD z ", now, " new"), fmt.Sprint("HSET h created ", now), fmt.Sprint("XADD s ", now, " f v"))
	for _, line := range []string{
		"MATCH z ZREM 'score < (now - 30*day) * 1000'",
		`MATCH h WHERE 'int(hget("created")) < (now - 30*day) * 1000' DEL`,
		"MATCH h HDEL 'now * 1000 - int(value) > 30*day * 1000'",
		"MATCH s XTRIM OLDER 30d",
	} {
		status := r.both("CLEAN.RUN " + line)
		counts(t, status, sweep.Counts{Matched: 1, Skipped: 1})
		warns(t, status, "the time is in milliseconds")
		warns(t, status, "like seconds; mend the rule, or add FORCE UNITS")
		equal(t, line+", forced", r.run("CLEAN.DRY FORCE UNITS "+line).Changed, 1)
	}
}

func TestEveryRulesUnitsAreTriedBeforeAnyWrite(t *testing.T) {
	r, c := start(t)
	now := time.Now().Unix()
	redistest.FillWith(t, c, 3000, func(p redis.Pipeliner, i int) { p.Do(ctx, "zadd", fmt.Sprint("right:", i), now-3*86400, "old") })
	do(t, c, fmt.Sprint("ZADD wrong:1 ", now, " new"))
	r.name("right", "CLEAN.RUN PREFIX right: ZREMRANGEBYSCORE 0 'now - day'")
	r.name("wrong", "CLEAN.RUN PREFIX wrong: ZREMRANGEBYSCORE 0 '(now - day) * 1000'")
	r.fails("CLEAN.RUN RULE *", "FORCE UNITS")
	equal(t, "keys", c.DBSize(ctx).Val(), 3001)
}

// The trial sees only the first keys.
func TestALaterKeyInOtherUnitsIsSkipped(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	now := time.Now().Unix()
	do(t, c, fmt.Sprint("ZADD z:right ", (now-3*86400)*1000, " old"), fmt.Sprint("ZADD z:seconds ", now, " new"),
		fmt.Sprint("ZADD z:pinned ", now, " new +inf pin"), fmt.Sprint("ZADD z:mixed ", now, " new ", now*1000, " newer"),
		fmt.Sprint("ZADD z:micros ", (now-3*86400)*1e6, " old"))
	once(proxy, "SCAN", func([]string) redistest.Verdict { return scanReply("0", "z:right") })
	counts(t, r.run("CLEAN.RUN PREFIX z: ZREMRANGEBYSCORE 0 '(now - day) * 1000'"), sweep.Counts{Matched: 5, Changed: 1, Elements: 1, Emptied: 1, Skipped: 4})
}

func TestTheTrialLeavesIdleTimesToTheOtherRules(t *testing.T) {
	r, c := start(t)
	for i := range 30 {
		do(t, c, fmt.Sprint("ZADD z:", i, " ", time.Now().Unix(), " a"))
	}
	redistest.Eventually(t, "they are idle", func() bool { return c.ObjectIdleTime(ctx, "z:29").Val() >= 3*time.Second })
	r.name("a", "CLEAN.RUN PREFIX z: WHERE 'idle >= 3' DEL")
	r.name("b", "CLEAN.RUN PREFIX z: ZREMRANGEBYSCORE -inf 'now - 30*day'")
	r.run("CLEAN.RUN RULE *")
	left(t, c)
}
