package redistest

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func dial(t *testing.T, url string, certs *Certs) *redis.Client {
	opts, err := redis.ParseURL(url)
	must(t, err)
	opts.MaxRetries = -1
	if certs != nil {
		opts.TLSConfig = certs.Client
	}
	c := redis.NewClient(opts)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestURLReachesTheServerAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, opts := range []Options{{}, {Password: "p@ss/word"}, {Unix: true}, {TLS: true}} {
		s := StartWith(t, opts)
		Fill(t, s.Client, "k", 3)
		s.do("DEBUG", "SLEEP", 0)
		s.do("SAVE")
		s.Restart()
		equal(t, s.URL(), dial(t, s.URL(), s.Certs).DBSize(ctx).Val(), 3)
	}
}

func TestSlotMovesToANewNode(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, 2, 1)
	Fill(t, c.Client, "{a}", 10)
	slot, added := c.Slot("a"), c.AddNode()
	c.MoveSlot(slot, c.Owner(slot), added)
	equal(t, "owner", c.Owner(slot), added)
	equal(t, "keys moved", added.Client.DBSize(ctx).Val(), 10)
}

func TestOneNodeCluster(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, 1, 0)
	Fill(t, c.Client, "k", 10)
	equal(t, "SET calls", c.Primaries[0].Calls("set"), 10)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t)
	old := s.Primary
	s.Failover()
	equal(t, "old role", old.Info("role"), "slave")
	equal(t, "new role", s.Primary.Info("role"), "master")
}

func TestProxyVerdicts(t *testing.T) {
	t.Parallel()
	s := Start(t)
	p := NewProxy(t, s.Addr)
	p.SetDelay(time.Millisecond)
	c := dial(t, p.URL(), nil)
	Fill(t, c, "k", 5000)
	p.Intercept(func(args []string) Verdict {
		if args[0] != "INCR" {
			return Pass
		}
		if args[1] == "raced" {
			s.Client.Set(ctx, "raced", s.Client.Get(ctx, "plain").Val()+"0", 0)
		}
		return map[string]Verdict{"scripted": Reply(":42\r\n"), "lost": LoseReply, "dropped": HangUp}[args[1]]
	})

	pipe := c.Pipeline()
	plain, scripted, raced := pipe.Incr(ctx, "plain"), pipe.Incr(ctx, "scripted"), pipe.Incr(ctx, "raced")
	_, err := pipe.Exec(ctx)
	must(t, err)
	equal(t, "replies", [3]int64{plain.Val(), scripted.Val(), raced.Val()}, [3]int64{1, 42, 11})

	for key, applied := range map[string]int64{"lost": 1, "dropped": 0} {
		equal(t, key+" fails", c.Incr(ctx, key).Err() != nil, true)
		equal(t, key+" exists", s.Client.Exists(ctx, key).Val(), applied)
	}

	p.SetTarget(Start(t).Addr)
	size, err := dial(t, p.URL(), nil).DBSize(ctx).Result()
	must(t, err)
	equal(t, "keys on the new target", size, 0)
}
