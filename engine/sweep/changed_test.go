package sweep_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func withTTL(s *redistest.Server) (n int) {
	_, expires, _ := strings.Cut(s.Info("db0"), "expires=")
	_, _ = fmt.Sscan(strings.ReplaceAll(expires, ",", " "), &n)
	return n
}

// loseWrites has the server crash, and come back with what it had saved.
func loseWrites(t *testing.T, server *redistest.Server) func() {
	do(t, server.Client, "SAVE")
	return server.Restart
}

func TestARepeatableSweepForgetsWhatARestartLost(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := open(t, server.URL())
	r.name("empty", "CLEAN.RUN PREFIX k: WHERE 'length == 0' DEL")
	r.name("ttl", "ENFORCE.TTL PREFIX k: DEFAULT 1h")
	redistest.Fill(t, server.Client, "k:", 2000)
	_, err := r.during("CLEAN.RUN RULE * RATE 1000", loseWrites(t, server))
	equal(t, "error", err, nil)
	equal(t, "keys with a TTL", withTTL(server), 2000)
}

func TestASweepThatCannotRepeatFailsOnAChangedServer(t *testing.T) {
	t.Parallel()
	for line, naming := range map[string]string{
		"EXPIRE 1h EXACT": "not safe to repeat", "LTRIM 1 -1": "not safe to repeat", "DEL LIMIT 1500": "beyond LIMIT",
	} {
		line = "CLEAN.RUN PREFIX k: RATE 1000 " + line
		fill := func(c *redis.Client) {
			redistest.FillWith(t, c, 2000, func(p redis.Pipeliner, i int) { p.RPush(ctx, fmt.Sprint("k:", i), 1, 2, 3) })
		}
		t.Run("restart, "+line, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			fill(server.Client)
			_, err := open(t, server.URL()).during(line, loseWrites(t, server))
			mentions(t, err, "restarted", "may be lost", naming)
		})
		// The old primary goes on confirming writes, so the sweep meets no error.
		t.Run("failover, "+line, func(t *testing.T) {
			t.Parallel()
			sentinel := redistest.StartSentinel(t)
			fill(sentinel.Primary.Client)
			_, err := open(t, sentinel.URL()).during(line, sentinel.Promote)
			mentions(t, err, "stopped being a primary", "may be lost", naming)
		})
	}
}

func TestARepeatableSweepAndItsUndoFollowAQuietFailover(t *testing.T) {
	t.Parallel()
	for _, undo := range []bool{false, true} {
		t.Run(fmt.Sprint("undo ", undo), func(t *testing.T) {
			t.Parallel()
			sentinel := redistest.StartSentinels(t, 3, 1)
			r, line, want := open(t, sentinel.URL()), "CLEAN.RUN PREFIX old: DEL BACKUP", 0
			redistest.Fill(t, sentinel.Primary.Client, "old:", 1500)
			if undo {
				r.run(line)
				line, want = "CLEAN.UNDO", 1500
			}
			status, err := r.during(line+" RATE 1000", sentinel.Promote)
			equal(t, "error", err, nil)
			equal(t, "skipped", status.Skipped, 0)
			equal(t, "keys on the new primary", oldKeys(sentinel.Primary), want)
		})
	}
}

func TestAnUndoStartsAgainAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := open(t, server.URL())
	redistest.Fill(t, server.Client, "old:", 1500)
	r.run("CLEAN.RUN PREFIX old: DEL BACKUP")
	_, err := r.during("CLEAN.UNDO RATE 1000", loseWrites(t, server))
	equal(t, "error", err, nil)
	equal(t, "keys", oldKeys(server), 1500)
}

func TestAnUndoKnowsItsOwnKeysAfterASlotMoves(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	r, slot := open(t, cluster.URL()), cluster.Slot("{a}")
	redistest.Fill(t, cluster.Client, "old:{a}", 1500)
	r.run("CLEAN.RUN PREFIX old: DEL BACKUP")
	status, err := r.during("CLEAN.UNDO RATE 1000", func() { cluster.MoveSlot(slot, cluster.Primaries[1], cluster.Primaries[0]) })
	equal(t, "error", err, nil)
	equal(t, "changed and skipped", fmt.Sprint(status.Changed, status.Skipped), "1500 0")
	equal(t, "keys", oldKeys(cluster.Primaries[0]), 1500)
}

func TestAKeyMeetsARearmedRuleOnce(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	r.name("brief", "CLEAN.RUN MATCH [ab] WHERE 'ttl < hour' DEL")
	r.name("ttl", "ENFORCE.TTL MATCH [ab] DEFAULT 30m")
	do(t, c, "MSET a v b v")
	proxy.Intercept(func(args []string) redistest.Verdict {
		switch {
		case args[0] != "SCAN":
			return redistest.Pass
		case args[1] == "0":
			return scanReply("5", "a")
		}
		redistest.Eventually(t, "a has its TTL", func() bool { return c.TTL(ctx, "a").Val() > 0 || t.Context().Err() != nil })
		return scanReply("0", "a", "b")
	})
	r.run("CLEAN.RUN RULE *")
	left(t, c, "a", "b")
}

func TestATypeIsReadAgainAfterAWait(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:", 400) // some wait in a queue, and some in a page
	s, _ := r.prepare("CLEAN.RUN PREFIX k: TYPE string DEL RATE 1")
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	redistest.Eventually(t, "a key goes", func() bool { return s.Status().Changed > 0 })
	s.Hold("test")
	r.target.AwaitSteps()
	waiting := c.Keys(ctx, "*").Val()
	for _, name := range waiting {
		do(t, c, "DEL "+name, "HSET "+name+" f v")
	}
	s.Retune(1e9, 0)
	s.Release("test")
	equal(t, "error", <-ended, nil)
	left(t, c, waiting...)
}

func TestABigListIsTrimmedBesideAWriter(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	build(c, "list", "l", 20_000)
	trims := 0
	proxy.Intercept(func(args []string) redistest.Verdict {
		// The first step rests on the length. The writer beats every later one.
		if args[0] == "LTRIM" {
			if trims++; trims > 1 {
				c.RPush(ctx, "l", "new")
			}
		}
		return redistest.Pass
	})
	equal(t, "skipped", r.run("CLEAN.RUN MATCH l WHERE 'length > 5000' LTRIM 0 999").Skipped, 0)
	equal(t, "length", length(c, "list", "l"), 1000)
}

func TestPacingLeavesTheServerItsShare(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	redistest.Fill(t, c, "k:", 50)
	// The server seems to take long over each SCAN, and a tenth of its time is all that we may have.
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "SCAN" {
			time.Sleep(30 * time.Millisecond)
		}
		return redistest.Pass
	})
	r.run("CLEAN.DRY PREFIX k: DEL LOAD 100")
	equal(t, "it rests at LOAD 100", r.waited("load"), false)
	r.run("CLEAN.DRY PREFIX k: DEL LOAD 10")
	equal(t, "it rests at LOAD 10", r.waited("load"), true)

	r = open(t, proxy.URL())
	stop := repeat(func(int) { redistest.Fill(t, c, "app:", 200) })
	defer stop()
	r.run("CLEAN.DRY PREFIX k: DEL")
	equal(t, "it rests beside a busy client", r.waited("load"), true)
}
