package command

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/redistest"
)

func init() { _ = flag.Set("rapid.seed", "7") }

// asClientSees is a RESP2 reply as go-redis gives it.
func asClientSees(r Reply) any {
	switch r.Kind {
	case KindNull:
		return nil
	case KindInt:
		return r.Int
	case KindArray:
		items := []any{}
		for _, item := range r.Items() {
			items = append(items, asClientSees(item))
		}
		return items
	}
	return r.Text
}

func TestASetRepliesAsOneSortedSet(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	table, s := batchedTable(t, server.URL())
	score := rapid.SampledFrom([]string{"1", "1", "2", "0", "-1", "10", "9", "0.1", "-2.5", "1e21", "9007199254740993", "inf", "+inf", "-inf"})
	member := rapid.OneOf(rapid.SampledFrom([]string{"", "\x00", "\xff", "a b", "{a}", "10", "9"}), rapid.StringMatching(`[a-f]{1,2}`))
	bound := func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "("}).Draw(t, "open") + score.Draw(t, "bound")
	}
	number := func(t *rapid.T, least, most int) string { return fmt.Sprint(rapid.IntRange(least, most).Draw(t, "n")) }
	twins := map[string]string{"ADD": "ZADD", "REM": "ZREM", "SCORE": "ZSCORE", "POP": "ZPOPMIN", "RANGE": "ZRANGEBYSCORE", "CARD": "ZCARD"}
	rapid.Check(t, func(t *rapid.T) {
		server.Client.Del(ctx, "plain")
		table.Do(ctx, s, "ASET.DROP", "q")
		if rapid.Bool().Draw(t, "create") {
			table.Do(ctx, s, "ASET.CREATE", "q", "PIECES", number(t, 1, 5))
		}
		for _, verb := range rapid.SliceOfN(rapid.SampledFrom(strings.Fields("ADD RANGE POP ADD RANGE REM SCORE CARD")), 5, 25).Draw(t, "verbs") {
			var args []string
			switch verb {
			case "ADD":
				for range rapid.SampledFrom([]int{1, 3, 40}).Draw(t, "members") {
					args = append(args, score.Draw(t, "score"), member.Draw(t, "member"))
				}
			case "REM":
				args = rapid.SliceOfN(member, 1, 5).Draw(t, "members")
			case "SCORE":
				args = []string{member.Draw(t, "member")}
			case "POP":
				if rapid.Bool().Draw(t, "count") {
					args = []string{number(t, 1, 30)}
				}
			case "RANGE":
				if args = []string{bound(t), bound(t)}; rapid.Bool().Draw(t, "limit") {
					args = append(args, "LIMIT", number(t, 0, 12), number(t, -1, 12))
				}
				if rapid.Bool().Draw(t, "scores") {
					args = append(args, "WITHSCORES")
				}
			}
			plain := []any{twins[verb], "plain"}
			for _, arg := range args {
				plain = append(plain, arg)
			}
			want, err := server.Client.Do(ctx, plain...).Result()
			got := asClientSees(table.Do(ctx, s, append([]string{"ASET." + verb, "q"}, args...)...))
			if err != nil && !errors.Is(err, redis.Nil) || fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
				t.Fatalf("%s %q: got %#v, want %#v (%v)", verb, args, got, want, err)
			}
		}
	})
}

func TestASetWithTheDocumentedACL(t *testing.T) {
	t.Parallel()
	server, cluster := redistest.Start(t), redistest.StartCluster(t, 2, 0)
	standalone, clustered := documentedUser(t, "sorted-sets.md", "sets", server), documentedUser(t, "sorted-sets.md", "sets", cluster.Primaries...)
	documentedUser(t, "sorted-sets.md", "sets +cluster|slots", cluster.Primaries...)
	for _, url := range []string{standalone, clustered} {
		table, s := batchedTable(t, url)
		converse(t, table, s, "ASET.INFO jobs", "no set named jobs", "ASET.POP jobs", "[]", "ASET.REM jobs a", "0", "ASET.DROP jobs", "0")
		inPipeline(t, table, s, "ASET.SCORE jobs a", "null", "ASET.ADD jobs 10 mail 20 report", "2", "ASET.ADD jobs 5 a 6 b inf c", "3",
			"ASET.ADD jobs 7 a", "0", "ASET.SCORE jobs a", `"7"`, "ASET.REM jobs a x", "1", "ASET.SCORE jobs a", "null")
		converse(t, table, s, "ASET.CREATE jobs", "OK", "ASET.CREATE jobs PIECES 4", "exists with PIECES 16 WRITEPOLICY 1",
			"ASET.INFO jobs", `{"pieces":16,"writepolicy":1,"members":4,"keys":["redsweep:v1:piece:{`, "ASET.POP jobs 0", "[]",
			"ASET.RANGE jobs -inf +inf LIMIT -1 2", "[]", "ASET.RANGE jobs 10 (20 WITHSCORES", `["mail","10"]`,
			"HELLO 3", "proto", "ASET.RANGE jobs 10 (20 WITHSCORES", `[["mail",10]]`, "ASET.SCORE jobs b", "6",
			"ASET.POP jobs", `["b",6]`, "ASET.POP jobs 9", `[["mail",10],["report",20],["c","inf"]]`, "ASET.DROP jobs", "1")
	}

	slot := cluster.Slot("redsweep:v1:aset:moving")
	cluster.OpenMigration(slot, cluster.Owner(slot), cluster.Primaries[1-slot/8192])
	table, s := batchedTable(t, clustered)
	converse(t, table, s, "ASET.ADD moving 1 a", "1", "ASET.POP moving", `["a","1"]`)

	server.Replica(t)
	documentedUser(t, "sorted-sets.md", "sets +wait", server)
	table, s = batchedTable(t, standalone)
	converse(t, table, s, "ASET.CREATE orders PIECES 32 WRITEPOLICY 2", "OK")
	redistest.Eventually(t, "a write is confirmed", func() bool { return table.Do(t.Context(), s, "ASET.ADD", "orders", "1", "a").Kind == KindInt })
}

func TestASetCanBeShrunkOnAFullServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	table, s := batchedTable(t, server.URL())
	converse(t, table, s, "ASET.ADD q 1 a 2 b 3 c", "3")
	server.Client.ConfigSet(t.Context(), "maxmemory", "1")
	converse(t, table, s, "ASET.ADD q 4 d", "OOM", "ASET.REM q a b", "2", "ASET.CARD q", "1")
	for _, line := range []string{"ASET.RANGE q 0 9", "ASET.POP q"} {
		if r := table.Do(t.Context(), s, strings.Fields(line)...); r.Len == 0 && !strings.Contains(r.Text, "OOM") {
			t.Errorf("%s: got %+v, want the member or the cause", line, r)
		}
	}
	converse(t, table, s, "ASET.DROP q", "1")
}

func TestASetRepliesTakeTheSessionsRoom(t *testing.T) {
	t.Parallel()
	table, s := batchedTable(t, redistest.Start(t).URL())
	pool := budget.New(1<<20, time.Millisecond)
	s.Room = pool.Share(0)
	converse(t, table, s, "ASET.ADD q 1 a 2 b", "2")
	for _, line := range []string{"ASET.RANGE q 0 9", "ASET.POP q"} {
		started := table.Start(t.Context(), s, strings.Fields(line))
		if reply := started.Wait(); !reply.Counted || !s.Room.Borrowed() {
			t.Errorf("%s: got %+v with no room", line, reply)
		}
		s.Room.Release()
	}
	for pool.Share(0).Try(1024) {
	}
	converse(t, table, s, "ASET.RANGE q 0 9", "try again", "ASET.POP q", "nothing was popped", "ASET.CARD q", "1")
}
