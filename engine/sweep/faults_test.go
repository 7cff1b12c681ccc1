package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

// deleteSlowly is slow enough for a fault to land in the middle of it.
const deleteSlowly = "CLEAN.RUN PREFIX old: DEL RATE 1000"

// application writes keys of its own beside a sweep. The returned function requires that
// every one whose write was confirmed is on one of the servers.
func application(t *testing.T, write func(name string) bool) (survived func(servers ...*redis.Client)) {
	var names []string
	var wrote atomic.Bool
	stop := repeat(func(i int) {
		if name := fmt.Sprint("app:", i); write(name) {
			names = append(names, name)
			wrote.Store(true)
		}
		time.Sleep(2 * time.Millisecond)
	})
	redistest.Eventually(t, "the application writes", wrote.Load)
	return func(servers ...*redis.Client) {
		t.Helper()
		stop()
		found := map[string]bool{}
		for _, s := range servers {
			for _, name := range s.Keys(ctx, "app:*").Val() {
				found[name] = true
			}
		}
		for _, name := range names {
			equal(t, name+" survives", found[name], true)
		}
	}
}

func setter(c redis.Cmdable) func(string) bool {
	return func(name string) bool { return c.Set(ctx, name, "v", 0).Err() == nil }
}

// replicated confirms a write only once a replica has it, since a failover may lose any other.
func replicated(s *redistest.Server) func(string) bool {
	return func(name string) bool {
		pipe := s.Client.Pipeline()
		set, wait := pipe.Set(ctx, name, "v", 0), pipe.Do(ctx, "wait", 1, 100)
		_, _ = pipe.Exec(ctx)
		return set.Err() == nil && wait.Val() == int64(1)
	}
}

func TestClusters(t *testing.T) {
	t.Parallel()
	one := redistest.StartCluster(t, 1, 0)
	do(t, one.Client, "SET c:{a} v", "SET c:{b} v")
	equal(t, "one node", open(t, one.URL()).both("CLEAN.RUN MATCH c:* DEL").Changed, 2)

	three := redistest.StartCluster(t, 3, 0)
	r := open(t, three.URL())
	redistest.Fill(t, three.Client, "old:", 3000)
	equal(t, "enforced", r.both("ENFORCE.TTL PREFIX old: DB 0-15 DEFAULT 1h").Changed, 3000)
	equal(t, "LIMIT over all shards", r.both("CLEAN.RUN PREFIX old: DEL LIMIT 1000").Changed, 1000)
	equal(t, "keys", oldKeys(three.Primaries...), 2000)

	three.Primaries[2].Kill()
	r = open(t, three.URL())
	r.target.Patience = time.Second
	r.fails("CLEAN.RUN PREFIX old: DEL", three.Primaries[2].Addr+" was not finished")
	equal(t, "keys on the other two", oldKeys(three.Primaries[:2]...), 0)
}

func TestSlotMigration(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	r := open(t, cluster.URL())
	slot := cluster.Slot("{a}")
	from, to := cluster.Primaries[1], cluster.Primaries[0]
	equal(t, "the owner", cluster.Owner(slot), from)
	redistest.FillWith(t, cluster.Client, 1500, func(p redis.Pipeliner, i int) { p.RPush(ctx, fmt.Sprint("old:{a}", i), 1, 2, 3) })
	survived := application(t, setter(cluster.Client))

	// The keys go from a node that is being scanned to one that has been.
	status, err := r.during("CLEAN.RUN PREFIX old: LTRIM 1 -1 RATE 1000", func() { cluster.MoveSlot(slot, from, to) })
	equal(t, "error", err, nil)
	equal(t, "changed", status.Changed, 1500)
	for i := range 1500 {
		equal(t, "length", length(to.Client, "list", fmt.Sprint("old:{a}", i)), 2)
	}

	r.target.Patience = time.Second
	_, err = r.during(deleteSlowly, func() {
		cluster.OpenMigration(slot, to, from)
		cluster.MoveKeys(slot, to, from)
	})
	if err == nil || !strings.Contains(err.Error(), fmt.Sprint("slot ", slot)) {
		t.Fatalf("with a slot left open: %v", err)
	}
	cluster.CloseMigration(slot, to, from)
	r.run("CLEAN.RUN PREFIX old: DEL")
	equal(t, "keys", oldKeys(cluster.Primaries...), 0)
	survived(from.Client, to.Client)
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 1)
	r := open(t, cluster.URL())
	redistest.Fill(t, cluster.Client, "old:", 3000)
	seed := cluster.Primaries[0]
	survived := application(t, replicated(seed))
	_, err := r.during(deleteSlowly, seed.Kill)
	equal(t, "error", err, nil)
	now := []*redistest.Server{cluster.Replicas[0], cluster.Primaries[1], cluster.Primaries[2]}
	equal(t, "keys", oldKeys(now...), 0)
	survived(now[0].Client, now[1].Client, now[2].Client)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	r := open(t, sentinel.URL())
	redistest.Fill(t, sentinel.Primary.Client, "old:", 3000)
	survived := application(t, replicated(sentinel.Primary))
	_, err := r.during(deleteSlowly, sentinel.Failover)
	equal(t, "error", err, nil)
	equal(t, "keys", oldKeys(sentinel.Primary), 0)
	survived(sentinel.Primary.Client)
}

func TestKilledRestartedAndFrozen(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--appendonly", "yes")
	r, c := open(t, server.URL()), server.Client
	survived := application(t, setter(c))
	for fault, happen := range map[string]func(){
		"restarted":          server.Restart,
		"frozen for a while": func() { server.Freeze(); time.AfterFunc(5*time.Second, server.Thaw) },
		"connections killed": func() { c.Do(ctx, "client", "kill", "type", "normal") },
	} {
		redistest.Fill(t, c, "old:", 3000)
		_, err := r.during(deleteSlowly, happen)
		equal(t, fault, err, nil)
		equal(t, fault+": keys", oldKeys(server), 0)
	}
	r.target.Patience = 300 * time.Millisecond
	for _, fault := range [][2]func(){{server.Kill, server.Restart}, {server.Freeze, server.Thaw}} {
		redistest.Fill(t, c, "old:", 3000)
		status, err := r.during(deleteSlowly, fault[0])
		if err == nil || !strings.Contains(err.Error(), "was not finished") || status.Progress == 100 {
			t.Fatalf("%v, %+v", err, status)
		}
		fault[1]()
	}
	r.run("CLEAN.RUN PREFIX old: DEL")
	equal(t, "keys, after it came back", oldKeys(server), 0)
	survived(c)
}

func TestHoldAndCancel(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "old:", 3000)
	s, _ := r.prepare(deleteSlowly)
	s.Hold("paused for the test")
	cancellable, cancel := context.WithCancelCause(ctx)
	ended := make(chan error)
	go func() { ended <- s.Run(cancellable) }()
	time.Sleep(100 * time.Millisecond)
	warns(t, s.Status(), "paused for the test")
	equal(t, "keys while held", c.DBSize(ctx).Val(), 3000)

	s.Release("paused for the test")
	redistest.Eventually(t, "some keys go", func() bool { return s.Status().Changed > 0 })
	enough := errors.New("enough")
	cancel(enough)
	equal(t, "error", <-ended, enough)
	equal(t, "the count is exact", s.Status().Changed, 3000-c.DBSize(ctx).Val())
}

// A server's timeout setting ends idle connections. EXACT is not safe to repeat, and reads nothing first.
func TestConnectionsThatEndInAPauseLeaveNoWriteInDoubt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r, c := login(t, server, "u", "~* +@all -info"), server.Client // the pacer's INFO would find out first
	redistest.Fill(t, c, "old:", 2000)
	s, _ := r.prepare("CLEAN.RUN PREFIX old: EXPIRE 1h EXACT RATE 200")
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	redistest.Eventually(t, "some keys change", func() bool { return s.Status().Changed > 0 })
	s.Hold("paused")
	time.Sleep(500 * time.Millisecond) // for steps under way
	do(t, c, "CLIENT KILL TYPE normal")
	s.Retune(1e9, 0)
	s.Release("paused")
	// Without INFO, that cannot be told from a restart.
	equal(t, "it says so", strings.Contains(fmt.Sprint(<-ended), "may have been restarted"), true)
	equal(t, "keys in doubt", s.Status().Errors, 0)
}

func TestASweepWaitsForAReplicaThatIsFarBehind(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := primary.Replica(t)
	redistest.Fill(t, primary.Client, "old:", 3000)
	replica.Freeze()
	do(t, primary.Client, "SET filler "+strings.Repeat("x", 2<<20))
	s, _ := open(t, primary.URL()).prepare("CLEAN.RUN PREFIX old: DEL RATE 100")
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	redistest.Eventually(t, "it says why it waits", func() bool { return strings.Contains(fmt.Sprint(s.Status().Warnings), "replica") })
	s.Retune(1e9, 0)
	time.Sleep(300 * time.Millisecond)
	equal(t, "keys are left while it waits", oldKeys(primary) > 0, true)
	replica.Thaw()
	equal(t, "error", <-ended, nil)
	equal(t, "keys", oldKeys(primary), 0)
}

func TestGuardedKeysOfOneSlotShareTransactions(t *testing.T) {
	t.Parallel()
	node := redistest.StartCluster(t, 1, 0).Primaries[0]
	// The names are more than is gathered at once.
	const n = 12_000
	padding := strings.Repeat("x", 1000)
	redistest.FillWith(t, node.Client, n, func(p redis.Pipeliner, i int) {
		p.Set(ctx, fmt.Sprint("old:{", i%200, "}", padding, i), []string{"fresh", "stale", "stale"}[i%3], 0)
	})
	status := open(t, node.URL()).run(`CLEAN.RUN PREFIX old: WHERE 'value == "stale"' DEL`)
	equal(t, "changed", status.Changed, n*2/3)
	equal(t, "keys", oldKeys(node), n/3)
	equal(t, fmt.Sprint(node.Calls("exec"), " transactions are few"), node.Calls("exec") < n/3, true)
}
