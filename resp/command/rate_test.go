package command

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/engine/ratelimit"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
)

// batchedTable has the limits and the sorted sets of an upstream, and protects config:*.
func batchedTable(t *testing.T, url string, users ...User) (*Table, *Session) {
	t.Helper()
	up, err := upstream.Open(upstream.Config{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	b := upstream.NewBatcher(up)
	t.Cleanup(func() { b.Close(); up.Close() })
	limiter := ratelimit.New(b, func(key string) bool { return strings.HasPrefix(key, "config:") || strings.HasPrefix(key, "redsweep:") })
	table, err := NewTable(users, RateRows(limiter), ASetRows(aset.New(b)))
	if err != nil {
		t.Fatal(err)
	}
	return table, table.NewSession("test")
}

// inPipeline is converse for commands that are all started before the first is waited for.
func inPipeline(t *testing.T, table *Table, s *Session, lines ...string) {
	t.Helper()
	var started []Started
	for pair := range slices.Chunk(lines, 2) {
		started = append(started, table.Start(t.Context(), s, strings.Fields(pair[0])))
	}
	for i := range started {
		if got, _ := json.Marshal(started[i].Wait()); !strings.Contains(string(got), lines[2*i+1]) {
			t.Errorf("%s: got %s, want %s", lines[2*i], got, lines[2*i+1])
		}
	}
}

// documentedUser runs the ACL SETUSER line of a page that starts with name, and returns a URL for that user.
func documentedUser(t *testing.T, page, name string, servers ...*redistest.Server) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	line := regexp.MustCompile(`(?m)^ACL SETUSER ` + regexp.QuoteMeta(name) + ` .*$`).Find(text)
	if err != nil || line == nil {
		t.Fatalf("%s gives no ACL for %s (%v)", page, name, err)
	}
	var args []any
	for word := range strings.FieldsSeq(string(line)) {
		args = append(args, word)
	}
	for _, s := range servers {
		if err := s.Client.Do(t.Context(), args...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	return "redis://" + name + ":secret@" + servers[0].Addr
}

func TestRateIncr(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	table, s := batchedTable(t, documentedUser(t, "rate-limits.md", "counters", server))
	server.Client.MSet(ctx, "count:lost", "7", "count:text", "hello", "count:full", "9223372036854775807")
	server.Client.LPush(ctx, "count:list", "x")
	inPipeline(t, table, s,
		"RATE.INCR count:a 1h", "1", "rate.incr count:a 5h by 10", "11", "RATE.INCR count:a 5h BY -2", "9",
		"RATE.INCR count:b 1h REFRESH", "1", "RATE.INCR count:b 5h REFRESH BY 2", "3",
		"RATE.INCR count:lost 2h", "8",
		"RATE.INCR count:text 1h", "not a counter", "RATE.INCR count:text 1h REFRESH", "not a counter",
		"RATE.INCR count:list 1h REFRESH", "not a counter", "RATE.INCR count:full 1h", "overflow",
		"RATE.INCR config:a 1h", "protect setting", "RATE.INCR redsweep:a 1h", "redsweep's own",
		"RATE.INCR other 1h", "ERR upstream: NOPERM", "RATE.INCR count:a 1h", "10",
	)
	for key, want := range map[string]time.Duration{"a": time.Hour, "b": 5 * time.Hour, "lost": 2 * time.Hour, "text": -1, "list": -1, "full": -1} {
		if got := server.Client.PTTL(ctx, "count:"+key).Val(); got > want || got < want-time.Minute || got == -2 {
			t.Errorf("%s has the TTL %v, want %v", key, got, want)
		}
	}
	if n := server.Client.DBSize(ctx).Val(); n != 6 {
		t.Errorf("there are %d keys, want 6", n)
	}
	server.Kill()
	converse(t, table, s, "RATE.INCR count:a 1h", "ERR ", "RATE.LIMIT k 1 1h", "ERR ", "CL.THROTTLE k 1 1 1", "ERR ", "ASET.POP q", "ERR ")
}

func TestRateLimitReplies(t *testing.T) {
	t.Parallel()
	table, s := batchedTable(t, documentedUser(t, "rate-limits.md", "limits", redistest.Start(t)))
	const code = "RATE.LIMIT code:5550100 2 5m SLIDING BAN 1h"
	inPipeline(t, table, s,
		code, `{"allowed":1,"remaining":1,"retry_after_ms":0,"reset_after_ms":300000,"banned":0}`,
		code, `"allowed":1,"remaining":0`, code, `"banned":1`, code, `"allowed":0,"remaining":0,"retry_after_ms":3`,
		"RATE.RESET code:5550100 2 300 sliding", "1", "RATE.RESET code:5550100 2 5m SLIDING", "0", code, `"allowed":1,"remaining":1`,

		"RATE.LIMIT k 10 1h COST 7", `"allowed":1,"remaining":3`, "RATE.LIMIT k 10 1h COST 4", `"allowed":0,"remaining":3`,
		"RATE.LIMIT k 10 1h fixed COST 3", `"allowed":1,"remaining":0`,
		"RATE.LIMIT k 11 1h", `"remaining":10`, "RATE.LIMIT k 10 2h", `"remaining":9`, "RATE.LIMIT k 10 1h LEAKY", `"remaining":9`,
		"RATE.LIMIT k 1000000000000000 36500d LEAKY COST 1000000000000000", `"allowed":1`,
		"RATE.LIMIT k 1000000000000000 36500d LEAKY COST 1000000000000000", `"allowed":0`,

		"CL.THROTTLE u 15 30 60", "[0,16,15,-1,2]",
		"CL.THROTTLE v 2 1 3600 0", "[0,3,3,-1,0]", "CL.THROTTLE v 2 1 3600 4", "[1,3,3,-1,0]",
		"CL.THROTTLE v 2 1 3600 3", "[0,3,0,-1,10800]", "CL.THROTTLE v 2 1 3600", "[1,3,0,3",
		"CL.THROTTLE v 2 1 3600 0", "[0,3,0,-1,", "CL.THROTTLE v 2 1 3600 4", "[1,3,0,-1,", "RATE.RESET v 3 3h LEAKY", "1",
		"CL.THROTTLE v 1 7 3600 2", "[0,2,0,", "CL.THROTTLE v 1 7 3600", "[1,2,0,",
		"RATE.RESET v throttle 1 7 3600", "1", "RATE.RESET v THROTTLE 1 7 1h", "0", "CL.THROTTLE v 1 7 3600", "[0,2,1,",
	)
}

func TestRateLimitLooksWithoutCounting(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	table, s := batchedTable(t, documentedUser(t, "rate-limits.md", "limits", server))
	for _, algorithm := range []string{"FIXED", "SLIDING", "LEAKY"} {
		server.Client.FlushAll(t.Context())
		take := "RATE.LIMIT k 1 1h " + algorithm
		look, lookAtBan := take+" COST 0", take+" COST 0 BAN 2h"
		const untouched = `{"allowed":1,"remaining":1,"retry_after_ms":0,"reset_after_ms":0,"banned":0}`
		inPipeline(t, table, s, look, untouched, lookAtBan, untouched)
		if n := server.Client.DBSize(t.Context()).Val(); n != 0 {
			t.Errorf("%s: a look wrote %d keys", algorithm, n)
		}
		inPipeline(t, table, s, take, `"allowed":1,"remaining":0`, look, `"allowed":0,"remaining":0,"retry_after_ms":3`,
			lookAtBan, `"allowed":0,"remaining":0,"retry_after_ms":3`, lookAtBan, `"banned":0`,
			take+" BAN 2h", `"banned":1`, lookAtBan, `"banned":1`)
	}
}

func TestRateAndASetUsage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	table, s := batchedTable(t, server.URL())
	for line, want := range map[string]string{
		"RATE.INCR k 0": "window", "RATE.INCR k -1": "not a duration", "RATE.INCR k 1h BY": "write BY n", "RATE.INCR k 1h BY 1.5": "whole number",
		"RATE.INCR k 1h REFRSH": "did you mean REFRESH", "RATE.INCR k 1h BY 1 by 2": "twice",
		"RATE.LIMIT k 0 1h": "limit", "RATE.LIMIT k 5 1h COST 6": "cannot pass the limit", "RATE.LIMIT k 5 1h COST -1": "COST",
		"RATE.RESET k THROTTLE 1 7": "max_burst count period", "RATE.RESET k THROTTLE 1 0 60": "count",
		"RATE.LIMIT k 5 1h SLIDING COST 2": "takes no COST", "RATE.LIMIT k 5 1h FIXED LEAKY": "choose one", "RATE.LIMIT k 5 1h BAN 0": "BAN",
		"RATE.LIMIT k 10001 1h SLIDING": "at most 10000", "RATE.LIMIT k 1000001 1ms LEAKY": "nanosecond", "RATE.RESET k 5 1h BAN 1h": "unknown keyword",
		"CL.THROTTLE k -1 1 1": "max_burst", "CL.THROTTLE k 1 0 1": "count", "CL.THROTTLE k 1 1 1 -1": "quantity", "CL.THROTTLE k 1 1 1 1 1": "wrong number",
		"CL.THROTTLE k 999999999999 1 1w": "100 years",
		"ASET.ADD q 1 a nan b":            "not a valid float", "ASET.ADD q 1 a 2": "needs a member", "ASET.ADD q 1e999 a": "not a valid float", "ASET.ADD q 1e-400 a": "not a valid float",
		"ASET.CREATE q PIECES 0": "PIECES", "ASET.CREATE q PIECES 1025": "1024", "ASET.CREATE q WRITEPOLICY 0": "WRITEPOLICY",
		"ASET.POP q -1": "count", "ASET.POP q 100001": "100000", "ASET.POP q 1 2": "wrong number",
		"ASET.RANGE q a 1": "not a valid float", "ASET.RANGE q 0 1 LIMIT 1": "LIMIT offset count", "ASET.CARD " + strings.Repeat("n", 513): "512 bytes",
	} {
		if r := table.Do(t.Context(), s, strings.Fields(line)...); !r.Usage || !strings.Contains(r.Text, want) {
			t.Errorf("%s: got %q, want a usage error with %q", line, r.Text, want)
		}
	}
	if n := server.Client.DBSize(t.Context()).Val(); n != 0 {
		t.Errorf("%d keys were written", n)
	}
	for _, row := range slices.Concat(RateRows(nil), ASetRows(nil)) {
		for _, example := range row.Examples {
			if r := table.Do(t.Context(), s, strings.Fields(example)...); r.Kind == KindError {
				t.Errorf("%s: %s", example, r.Text)
			}
		}
	}
}

func TestRateAndASetDatabasesAndAccess(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	table, s := batchedTable(t, server.URL()+"/3")
	const choose = "send SELECT 3 first"
	converse(t, table, s, "RATE.INCR k 1h", choose, "RATE.LIMIT k 1 1h", choose, "CL.THROTTLE k 1 1 1", choose, "ASET.ADD q 1 a", choose,
		"SELECT 5", "OK", "RATE.INCR k 1h", "1", "RATE.LIMIT k 1 1h", `"allowed":1`, "ASET.ADD q 1 a", "1",
		"SELECT 0", "OK", "RATE.INCR k 1h BY 4", "4", "ASET.CARD q", "0")
	for db, want := range map[int]int64{0: 1, 3: 0, 5: 4} {
		if n := server.DB(db).DBSize(t.Context()).Val(); n != want {
			t.Errorf("database %d has %d keys, want %d", db, n, want)
		}
	}
	table, s = batchedTable(t, server.URL(), User{Name: "default", Allow: []Access{AccessRate}})
	converse(t, table, s, "RATE.LIMIT k 1 1h", `"allowed":1`, "RATE.INCR k 1h", "needs incr", "ASET.CARD q", "needs aset")
}

func FuzzRateOptions(f *testing.F) {
	f.Add("cost 1 BAN 1h leaky")
	f.Add("BAN")
	f.Fuzz(func(t *testing.T, line string) {
		args, used := strings.Fields(line), 0
		err := eachOption(args, limitOptions, func(_ string, values []string) error { used += 1 + len(values); return nil })
		if err == nil && used != len(args) {
			t.Errorf("%q passed with %d words read", line, used)
		}
	})
}
