package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/engine/redistest"
)

func openUpstream(t *testing.T, config Config) *Upstream {
	t.Helper()
	return openBatcher(t, config).up
}

func wantUnsettled(t *testing.T, up *Upstream, words ...string) {
	t.Helper()
	_, err := up.Settled(t.Context())
	if !errors.Is(err, ErrUnsettled) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("got %v, want ErrUnsettled with %q", err, words)
	}
}

// wantPrimary gives ask 20 seconds, so with a Timeout of an hour it shows that nothing waited for that.
func wantPrimary(t *testing.T, ask func(context.Context) (*Topology, error), addr string) *Topology {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	got, err := ask(ctx)
	if err != nil || !slices.Contains(got.primaryAddrs(), addr) {
		t.Fatalf("got %+v, %v; want the primary %s", got, err, addr)
	}
	return got
}

func appendCommand(text []byte, words ...string) []byte {
	text = redcon.AppendArray(text, len(words))
	for _, word := range words {
		text = redcon.AppendBulkString(text, word)
	}
	return text
}

func respArray(words ...string) redistest.Verdict {
	return redistest.Reply(string(appendCommand(nil, words...)))
}

// scriptedSentinel names a primary, and knows the other Sentinels. With no fields it denies all else.
func scriptedSentinel(t *testing.T, server *redistest.Server, primary string, fields []string, others ...string) *redistest.Proxy {
	t.Helper()
	p := redistest.NewProxy(t, server.Addr)
	p.Intercept(func(args []string) redistest.Verdict {
		switch {
		case args[0] != "SENTINEL":
			return redistest.Pass
		case args[1] == "get-master-addr-by-name":
			return respArray(strings.Split(primary, ":")...)
		case fields == nil:
			return redistest.Reply("-NOPERM this user has no permissions to run the command\r\n")
		case args[1] == "master":
			return respArray(fields...)
		}
		list := fmt.Appendf(nil, "*%d\r\n", len(others))
		for _, other := range others {
			host, port, _ := net.SplitHostPort(other)
			list = appendCommand(list, "ip", host, "port", port)
		}
		return redistest.Reply(string(list))
	})
	return p
}

func TestSentinelsThatDisagree(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	old, promoted := redistest.NewProxy(t, server.Addr).Addr, server.Addr
	epoch := func(n string, more ...string) []string { return append([]string{"config-epoch", n}, more...) }
	open := func(seed *redistest.Proxy, more string) *Upstream {
		return openUpstream(t, Config{URL: seed.URL() + "?master_name=main" + more})
	}

	t.Run("the latest news wins, and outlives its bearer", func(t *testing.T) {
		fresh := scriptedSentinel(t, server, promoted, epoch("2"))
		stale := scriptedSentinel(t, server, old, epoch("1"), fresh.Addr)
		up := open(stale, "")
		wantPrimary(t, up.Refresh, promoted)
		wantUnsettled(t, up, stale.Addr+" names "+old, fresh.Addr+" names "+promoted)
		fresh.Intercept(func([]string) redistest.Verdict { return redistest.HangUp })
		wantPrimary(t, up.Refresh, promoted)
		wantUnsettled(t, up, stale.Addr)
	})
	t.Run("only a discovered one shows the failover", func(t *testing.T) {
		leader := scriptedSentinel(t, server, old, epoch("1", "flags", "master,failover_in_progress"))
		wantUnsettled(t, open(scriptedSentinel(t, server, old, epoch("1"), leader.Addr), ""), leader.Addr, "failover in progress")
	})
	t.Run("most are far away", func(t *testing.T) {
		far := []*redistest.Proxy{scriptedSentinel(t, server, promoted, epoch("2")), scriptedSentinel(t, server, promoted, epoch("2"))}
		for _, p := range far {
			p.SetDelay(300 * time.Millisecond)
		}
		near := scriptedSentinel(t, server, old, epoch("1"), far[0].Addr, far[1].Addr)
		wantUnsettled(t, openUpstream(t, Config{URL: near.URL() + "?master_name=main", Timeout: time.Minute}), promoted)
	})
	t.Run("subcommands are denied", func(t *testing.T) {
		first := scriptedSentinel(t, server, old, nil)
		wantPrimary(t, open(first, "").Settled, old)
		wantUnsettled(t, open(first, "&addr="+scriptedSentinel(t, server, promoted, nil).Addr), old, promoted)
	})
	t.Run("one process has two addresses", func(t *testing.T) {
		other := scriptedSentinel(t, server, promoted, epoch("1", "runid", "a"))
		wantPrimary(t, open(scriptedSentinel(t, server, old, epoch("1", "runid", "a"), other.Addr), "").Settled, old)
	})
}

func TestSettledUnderRealSentinels(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 3, 2)
	up := openUpstream(t, Config{URL: s.Sentinels[1].URL() + "?master_name=main", Timeout: time.Hour})
	wantPrimary(t, up.Settled, s.Primary.Addr)
	s.Promote()
	wantPrimary(t, up.Refresh, s.Primary.Addr)
	redistest.Eventually(t, "the Sentinels agree", func() bool { _, err := up.Settled(t.Context()); return err == nil })
	s.Sentinels[1].Freeze()
	wantPrimary(t, up.Settled, s.Primary.Addr)
	s.Sentinels[1].Kill()
	wantPrimary(t, up.Settled, s.Primary.Addr)

	if _, err := openUpstream(t, Config{URL: s.Sentinel.URL() + "?master_name=other"}).Settled(t.Context()); err == nil || !strings.Contains(err.Error(), "knows no master") {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestSettledOnACluster(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 0)
	first, second, third := c.Primaries[0], c.Primaries[1], c.Primaries[2]
	up := openUpstream(t, Config{URL: c.URL(), Timeout: time.Hour})
	before := wantPrimary(t, up.Settled, first.Addr)

	// Gossip does not mend a node's own slots.
	third.Client.ClusterDelSlots(t.Context(), Slots-1)
	wantUnsettled(t, up, "slot 16383", third.Addr+" gives it to no node")
	third.Client.ClusterAddSlots(t.Context(), Slots-1)

	c.MoveSlot(0, first, second)
	redistest.Eventually(t, "the primaries agree", func() bool { _, err := up.Settled(t.Context()); return err == nil })
	first.Freeze()
	after := wantPrimary(t, up.Settled, second.Addr)
	for server, same := range map[*redistest.Server]bool{first: false, second: false, third: true} {
		if node := up.Node(server.Addr); (before.Share(node) == after.Share(node)) != same {
			t.Errorf("the share of %s: unchanged should be %v", server.Addr, same)
		}
	}

	alone := redistest.Start(t)
	for _, url := range []string{second.URL() + "?addr=" + alone.Addr, alone.URL() + "?addr=" + second.Addr} {
		if _, err := openUpstream(t, Config{URL: url}).Settled(t.Context()); !errors.Is(err, errNotASeed) {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestAddrIsNotForStandaloneServers(t *testing.T) {
	t.Parallel()
	a, b := redistest.Start(t), redistest.Start(t)
	wantPrimary(t, openUpstream(t, Config{URL: a.URL()}).Settled, a.Addr)
	for range 2 {
		batcher := openBatcher(t, Config{URL: a.URL() + "?addr=" + b.Addr})
		wantFailure(t, queued(batcher, bump("k")), "addr= is only for")
		if _, err := batcher.up.Settled(t.Context()); !errors.Is(err, errNotASeed) {
			t.Errorf("got %v", err)
		}
		a.Kill()
	}
}
