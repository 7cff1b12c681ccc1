package sweep_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestKnownNamesNeedNoScan(t *testing.T) {
	t.Parallel()
	cluster, single := redistest.StartCluster(t, 3, 0), redistest.Start(t)
	for _, on := range []struct {
		url     string
		c       redis.UniversalClient
		servers []*redistest.Server
	}{{single.URL(), single.Client, []*redistest.Server{single}}, {cluster.URL(), cluster.Client, cluster.Primaries}} {
		r := open(t, on.url)
		do(t, on.c, "SET a* v", "SET a1 v", "SET b v", "SET c? v", "RPUSH list 1 2 3", "RPUSH queue:default j")
		status := r.both(`CLEAN.RUN KEY a* KEY b KEY b MATCH 'c\?' KEY missing KEY list TYPE string DEL BACKUP`)
		counts(t, status, sweep.Counts{Matched: 3, Changed: 3, Absent: 1})
		equal(t, "source", status.Source, "keys")
		equal(t, "a star in a name is a star", on.c.Exists(ctx, "a1").Val(), 1)
		equal(t, "undone", r.run("CLEAN.UNDO").Changed, 3)
		counts(t, r.both("CLEAN.RUN KEY list KEY b LTRIM 1 -1"), sweep.Counts{Matched: 1, Changed: 1, Elements: 1})
		equal(t, "a name means what it says", r.run("CLEAN.RUN KEY queue:default DEL").Changed, 1)
		warns(t, r.run("CLEAN.RUN KEY a? DEL"), "KEY takes no wildcards")
		for _, s := range on.servers {
			equal(t, "SCAN commands", s.Calls("scan"), 0)
		}
		status = r.run("CLEAN.RUN KEY b MATCH a? DEL")
		equal(t, "beside a wildcard", fmt.Sprint(status.Source, status.Changed), "scan3")
	}
}

func TestAKnownNameThatIsDeniedFailsTheJob(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	do(t, server.Client, "MSET ours v theirs v")
	login(t, server, "narrow", "~ours +@all").fails("CLEAN.RUN KEY ours KEY theirs DEL", "NOPERM")
	left(t, server.Client, "theirs")
}

func TestAKnownNameIsFollowedWhenItsSlotMoves(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	redistest.Fill(t, cluster.Client, "old:{a}", 1000)
	line := "CLEAN.RUN DEL RATE 500"
	for i := range 1000 {
		line += fmt.Sprint(" KEY old:{a}", i)
	}
	_, err := open(t, cluster.URL()).during(line, func() { cluster.MoveSlot(cluster.Slot("{a}"), cluster.Primaries[1], cluster.Primaries[0]) })
	equal(t, "error", err, nil)
	equal(t, "keys", oldKeys(cluster.Primaries...), 0)
}

func TestAScanSuppliesTheTypeThatMostKeysHave(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	const keys, queues = 30_000, 300
	redistest.Fill(t, server.Client, "k", keys)
	redistest.FillWith(t, server.Client, queues, func(p redis.Pipeliner, i int) { p.RPush(ctx, fmt.Sprint("queue:", i), "j") })
	status := open(t, server.URL()).run("CLEAN.DRY MATCH * DEL FORCE ALL")
	counts(t, status, sweep.Counts{Matched: keys + queues, Changed: keys, Skipped: queues})
	equal(t, fmt.Sprint(server.Calls("type"), " TYPE commands are few"), server.Calls("type") < keys/2, true)
}

func TestAKnownNameWhoseTypeWasRefusedIsAskedAgain(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "HSET k f v")
	var refused atomic.Bool
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "TYPE" && args[1] == "k" && !refused.Swap(true) {
			return redistest.Reply("-ERR try later\r\n")
		}
		return redistest.Pass
	})
	counts(t, r.run("CLEAN.RUN KEY k TYPE string DEL"), sweep.Counts{})
	left(t, c, "k")
}

func TestAKeyThatMovesInMidTrimAfterLimitIsNamed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	r := open(t, cluster.URL())
	for range 30 {
		for _, key := range []string{"l{a}1", "l{a}2"} {
			cluster.Client.RPush(ctx, key, make([]string, 10000))
		}
	}
	s, done := r.prepare("CLEAN.RUN PREFIX l LTRIM 0 9 LIMIT 1 LOAD 1")
	defer done()
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	redistest.Eventually(t, "the trim has begun", func() bool { return s.Status().Elements >= 3000 })
	s.Hold("the slot moves")
	r.target.AwaitSteps()
	cluster.MoveSlot(cluster.Slot("{a}"), cluster.Primaries[1], cluster.Primaries[0])
	s.Retune(0, 100)
	s.Release("the slot moves")
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "only partly done") {
		t.Fatalf("ended with %v, %+v", err, s.Status())
	}
}

func TestEachPrimaryOfASweepCountsAmongThoseThatShareMemory(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	redistest.Fill(t, cluster.Client, "k:", 200)
	r := open(t, cluster.URL())
	shards := &r.target.Nodes().Shards
	_, err := r.during("CLEAN.RUN PREFIX k: DEL RATE 100", func() { equal(t, "shards under way", shards.Load(), 3) })
	equal(t, "error", err, nil)
	equal(t, "shards afterwards", shards.Load(), 0)
}

func TestKnownNamesAreReadHoweverManyShardsShareMemory(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	proxy.SetDelay(time.Millisecond)
	do(t, c, "MSET a v b v")
	r.target.Nodes().Shards.Add(100_000)
	line := "CLEAN.RUN DEL KEY a"
	for i := range 1200 { // the link is known to be slow only after the first page
		line += fmt.Sprint(" KEY absent:", i)
	}
	s, done := r.prepare(line)
	defer done()
	patient, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	equal(t, "error", s.Run(patient), nil)
	left(t, c, "b")
}
