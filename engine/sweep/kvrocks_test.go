//go:build kvrocks

package sweep_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
)

func startKvrocks(t *testing.T) (*rig, *redistest.Server) {
	t.Parallel()
	server := redistest.StartKvrocks(t)
	return open(t, server.URL()), server
}

// Each line either changes exactly the keys that it would on Redis, or is refused by name with nothing changed.
func TestKvrocksWorksOrRefuses(t *testing.T) {
	r, server := startKvrocks(t)
	c := server.Client
	for _, test := range []struct {
		line              string
		changed, elements int64
		refusal           string
	}{
		{"CLEAN.RUN PREFIX k: DEL", 301, 0, ""},
		{"CLEAN.RUN MATCH *:1? DEL", 10, 0, ""},
		{"CLEAN.RUN MATCH k:[12] DEL", 2, 0, ""},
		{"CLEAN.RUN MATCH * TYPE hash DEL FORCE ALL", 1, 0, ""},
		{"CLEAN.RUN PREFIX k: DEL LIMIT 7", 7, 0, ""},
		{"CLEAN.RUN PREFIX k: DB ALL DEL", 301, 0, ""},
		{"CLEAN.RUN PREFIX k: WHERE persistent DEL", 300, 0, ""},
		{`CLEAN.RUN PREFIX k: WHERE 'value == "brief"' DEL`, 1, 0, ""},
		{"CLEAN.RUN PREFIX k: WHERE 'size > 0 && length == 5' DEL", 1, 0, ""},
		{"ENFORCE.TTL PREFIX k: DEFAULT 1h", 300, 0, ""},
		{"ENFORCE.TTL MATCH * DEFAULT 1m MAX 1m", 306, 0, ""},
		{"CLEAN.RUN PREFIX k: EXPIRE 1h", 300, 0, ""},
		{"CLEAN.RUN PREFIX k: PERSIST", 1, 0, ""},
		{"CLEAN.RUN MATCH list LTRIM 0 9", 1, 2490, ""},
		{"CLEAN.RUN MATCH list LREM 0 e5", 1, 1, ""},
		{"CLEAN.RUN MATCH zset ZREMRANGEBYRANK 0 -11", 1, 2490, ""},
		{"CLEAN.RUN MATCH zset ZREMRANGEBYSCORE -inf 2490", 1, 2490, ""},
		{"CLEAN.RUN MATCH zset ZREM 'score > 10'", 1, 2490, ""},
		{`CLEAN.RUN MATCH hash HDEL 'field != "e1"'`, 1, 2499, ""},
		{`CLEAN.RUN MATCH set SREM 'member != "e1"'`, 1, 2499, ""},
		{"CLEAN.RUN MATCH stream XTRIM MAXLEN 10", 1, 2490, ""},
		{"CLEAN.RUN MATCH stream XTRIM MINID 2491", 1, 2490, ""},
		{`CLEAN.RUN MATCH list LDEL 'value endsWith "00"'`, 1, 24, ""},
		{`CLEAN.RUN MATCH stream XDEL 'entry_id endsWith "00-0"'`, 1, 25, ""},
		{`CLEAN.RUN MATCH set SREM '!exists("k:" + member[1:])'`, 1, 2200, ""},
		{"CLEAN.RUN PREFIX k: DB 3 DEL", 0, 0, "no database 3"},
		{"CLEAN.RUN PREFIX k: WHERE 'idle >= 0' DEL", 0, 0, "OBJECT IDLETIME"},
		{"CLEAN.RUN MATCH stream DEL BACKUP", 0, 0, "stream"},
	} {
		do(t, c, "FLUSHALL", "SET k:brief brief EX 500")
		redistest.Fill(t, c, "k:", 300)
		for _, kind := range []string{"list", "zset", "hash", "set", "stream"} {
			if strings.Contains(test.line, kind) || strings.Contains(test.line, " * ") {
				build(c, kind, kind, 2500)
			}
		}
		before := len(c.Keys(ctx, "*").Val())
		if test.refusal != "" {
			r.fails(test.line, test.refusal)
			equal(t, test.line+": keys", len(c.Keys(ctx, "*").Val()), before)
			continue
		}
		status := r.both(test.line)
		equal(t, test.line, fmt.Sprint(status.Changed, status.Elements), fmt.Sprint(test.changed, test.elements))
		if !strings.Contains(test.line, "LIMIT") {
			equal(t, test.line+", again", r.run(test.line).Changed, 0)
		}
	}
}

func TestKvrocksScanMissesNoKeyAfterOneThatWeDeleted(t *testing.T) {
	_, server := startKvrocks(t)
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "SCAN" {
			time.Sleep(50 * time.Millisecond) // for the page before to be deleted
		}
		return redistest.Pass
	})
	redistest.Fill(t, server.Client, "k:", 300)
	equal(t, "changed", open(t, proxy.URL()).run("CLEAN.RUN PREFIX k: DEL").Changed, 300)
	left(t, server.Client)
}

// Its INFO keyspace is as of the last DBSIZE SCAN.
func TestKvrocksStaleCountsAreNotBelieved(t *testing.T) {
	r, server := startKvrocks(t)
	c := server.Client
	do(t, c, "SET k:1 v EX 500", "DBSIZE SCAN")
	redistest.Eventually(t, "the count", func() bool { return strings.Contains(server.Info("db0"), "keys=1,expires=1") })
	do(t, c, "SET k:2 v")
	equal(t, "changed", r.run("ENFORCE.TTL PREFIX k: DEFAULT 1h").Changed, 1)
	equal(t, "it has a TTL", c.TTL(ctx, "k:2").Val() > 0, true)
}

func TestKvrocksBackupAndReport(t *testing.T) {
	r, server := startKvrocks(t)
	c := server.Client
	do(t, c, "SET k:1 v EX 5000", "RPUSH k:2 a b", "HSET k:3 f v", "SADD k:4 m", "ZADD k:5 1 m")
	equal(t, "keys reported", r.run("CLEAN.REPORT").Matched, 5)
	for line, changed := range map[string]int64{"CLEAN.RUN PREFIX k: DEL": 5, "ENFORCE.TTL PREFIX k: DEFAULT 1h": 4, "CLEAN.RUN PREFIX k: PERSIST": 1} {
		equal(t, line, r.run(line+" BACKUP").Changed, changed)
		equal(t, line+", undone", r.run("CLEAN.UNDO").Changed, changed)
		equal(t, "the list", fmt.Sprint(c.LRange(ctx, "k:2", 0, -1).Val(), c.TTL(ctx, "k:2").Val() < 0, c.TTL(ctx, "k:1").Val() > 0), "[a b] true true")
	}
}
