package sweep_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestAServerThatAnswersAnySelectHasOneDatabase(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k:1 v")
	always(proxy, "SELECT", redistest.Reply("+OK\r\n"))
	r.fails("CLEAN.RUN PREFIX k: DB 3 DEL", "no database 3")
	left(t, c, "k:1")
}

func TestConditionsThatAreRefusedAreNotCountedOn(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v")
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "PEXPIRE" && len(args) > 3 {
			return redistest.Reply("-ERR wrong number of arguments\r\n")
		}
		return redistest.Pass
	})
	equal(t, "changed", r.run("ENFORCE.TTL MATCH k DEFAULT 1h").Changed, 1)
}

func TestAHashWhoseFieldsAllExpireIsNotPersistent(t *testing.T) {
	r, c := start(t)
	for name, fields := range map[string]int{"h:small": 3, "h:medium": 200, "h:huge": 1500, "h:mixed": 200} {
		build(c, "hash", name, fields)
		names := c.HKeys(ctx, name).Val()
		if name == "h:mixed" {
			names = names[1:]
		}
		if c.HExpire(ctx, name, 30*24*time.Hour, names...).Err() != nil {
			t.Skip("the server has no field TTLs")
		}
	}
	counts(t, r.run("ENFORCE.TTL PREFIX h: DEFAULT 1h DRY"), sweep.Counts{Matched: 3, Changed: 1, MissingTTL: 1, Unknown: 1})
	counts(t, r.both("CLEAN.RUN PREFIX h: WHERE persistent DEL"), sweep.Counts{Matched: 1, Changed: 1, Unknown: 1})
	left(t, c, "h:small", "h:medium", "h:huge")
	equal(t, "capped", r.both("ENFORCE.TTL MATCH h:small MAX 1h").ClampedTTL, 1)
	ttlWithin(t, c, "h:small", time.Hour, time.Hour)
}

func TestIdleIsRefusedWhereReadsDoNotMoveIt(t *testing.T) {
	r, c := start(t)
	if c.ConfigSet(ctx, "maxmemory-policy", "allkeys-lrm").Err() != nil {
		t.Skip("the server has no LRM policy")
	}
	do(t, c, "SET k word")
	r.fails("CLEAN.RUN MATCH k WHERE 'idle >= 0' DEL", "LRM")
	left(t, c, "k")
}

func TestAPromotionShowsAfterItsBacklogHasGone(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	do(t, primary.Client, "SET k word")
	replica := primary.Replica(t, "--repl-backlog-ttl", "1")
	do(t, replica.Client, "REPLICAOF NO ONE")
	redistest.Eventually(t, "the old line is forgotten", func() bool { return strings.Trim(replica.Info("master_replid2"), "0") == "" })
	open(t, replica.URL()).fails("CLEAN.RUN MATCH k WHERE 'idle >= 0' DEL", "FORCE IDLE")
}

func TestATapIsNamedAndPassedOver(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	tap, err := net.Dial("tcp", server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer tap.Close()
	_, _ = io.WriteString(tap, "SYNC\r\n")
	go func() { _, _ = bufio.NewReader(tap).WriteTo(io.Discard) }()
	redistest.Eventually(t, "the tap is online", func() bool { return strings.Contains(server.Info("slave0"), "online") })
	redistest.Fill(t, c, "old:", 250)
	do(t, c, "SET filler "+strings.Repeat("x", 2<<20))
	r := open(t, server.URL())
	warns(t, r.run("CLEAN.RUN PREFIX old: DEL RATE 100"), "confirms nothing")
	equal(t, "it waited", r.waited("replica"), false)
}

func TestADryRunSaysThatAFullServerWouldRefuseItsGuard(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:", 100)
	do(t, c, "CONFIG SET maxmemory 1")
	r.run("CLEAN.DRY PREFIX k: DEL")
	const line = "CLEAN.RUN PREFIX k: WHERE persistent DEL"
	dry, errDry := r.try(line + " DRY")
	_, errReal := r.try(line)
	equal(t, fmt.Sprint(errDry, " against ", errReal), errDry == nil, errReal == nil)
	equal(t, "the count", dry.Changed, 100)
}

// The test sees what each round trip asks for, which is what the server and the sidecar must then hold.
func TestStepsAreBoundedInBytes(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	const keys, size = 100, 400_000
	long := strings.Repeat("x", size)
	redistest.FillWith(t, c, keys, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("name:", i, long), "v", 0) })
	var most atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		asked := len(args) - 1
		if args[0] == "SCAN" {
			asked, _ = strconv.Atoi(args[3])
		}
		if args[0] == "SCAN" && args[1] != "0" || args[0] == "UNLINK" {
			most.Store(max(most.Load(), int64(asked)))
		}
		return redistest.Pass
	})
	equal(t, "changed", r.run("CLEAN.RUN PREFIX name: DEL").Changed, keys)
	equal(t, fmt.Sprint(most.Load(), " long names at once are few"), most.Load() <= 20, true)

	redistest.FillWith(t, c, keys, func(p redis.Pipeliner, i int) { p.HSet(ctx, fmt.Sprint("h:", i), "f", long) })
	most.Store(0)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "WATCH" {
			most.Store(max(most.Load(), int64(len(args)-1)))
		}
		return redistest.Pass
	})
	equal(t, "changed", r.run(`CLEAN.RUN PREFIX h: HDEL 'value != ""'`).Changed, keys)
	equal(t, fmt.Sprint(most.Load(), " large hashes at once are few"), most.Load() <= 4, true)
}
