package upstream

import (
	"strings"
	"testing"

	"github.com/redsweep/redsweep/engine/redistest"
)

func openNode(t *testing.T, config Config) *Node {
	t.Helper()
	up := openBatcher(t, config).up
	return up.Node(up.options.Addr)
}

func lease(t *testing.T, n *Node, db int) *Conn {
	t.Helper()
	c, err := n.Lease(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAConnectionIsReusedUntilTheServerHangsUp(t *testing.T) {
	t.Parallel()
	for _, opts := range []redistest.Options{{}, {Unix: true}, {TLS: true}} {
		s := redistest.StartWith(t, opts)
		config := Config{URL: s.URL()}
		if opts.TLS {
			config.TLS = s.Certs.Client
		}
		n := openNode(t, config)
		first := lease(t, n, 0)
		first.Release()
		if lease(t, n, 0) != first {
			t.Errorf("%+v: a sound connection was not reused", opts)
		}
		first.Release()
		s.Restart()
		c := lease(t, n, 0)
		if err := c.Do("ping").Err; err != nil {
			t.Errorf("%+v: after a restart: %v", opts, err)
		}
		c.Release()
	}
}

func TestIdleConnectionsAreBoundedOverAllDatabases(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--databases", "200", "--maxclients", "100")
	n := openNode(t, Config{URL: s.URL()})
	for db := range 200 {
		lease(t, n, db).Release()
	}
}

func TestAPasswordThatTheServerDoesNotAskFor(t *testing.T) {
	t.Parallel()
	b := openBatcher(t, Config{URL: redistest.Start(t).URL(), Password: "hunter2"})
	if err := b.up.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantCount(t, queued(b, bump("k")), 1)
}

func TestARefusedLoginNeverQuotesThePassword(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t, "--rename-command", "auth", "hidden", "--rename-command", "hello", "hidden2").Addr)
	for _, next := range []redistest.Verdict{redistest.Pass, redistest.HangUp} {
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == "AUTH" || args[0] == "HELLO" {
				return redistest.Pass
			}
			return next
		})
		_, err := openNode(t, Config{URL: proxy.URL(), Password: "hunter2"}).Lease(t.Context(), 0)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
