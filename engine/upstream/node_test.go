package upstream

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func TestAPasswordFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for text, want := range map[string]string{
		"a b ": "a b ", "pw\n": "pw", "\ufeffpw\r\n\r\n": "pw", "\xff\xfep\x00w\x00\r\x00\n\x00": "pw", "\x80pw": "\x80pw",
		"": "", "\ufeff \r\n": "", "user\nhunter2\n": "", strings.Repeat("x", 1<<20): "",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := (&Upstream{passwordFile: path}).Password()
		if got != want || want == "" && (!strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%.20q: got %q, %v", text, got, err)
		}
	}
}

func TestAFailedConnectionKeepsItsAnswersAndNeverReconnects(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	proxy := redistest.NewProxy(t, s.Addr)
	n := openNode(t, Config{URL: proxy.URL(), Timeout: time.Second})
	for _, reply := range []string{"?\r\n", "\n", ":x\r\n", "*-5\r\n", "#t\r\n", "$9223372036854775807\r\n", "*9223372036854775807\r\n"} {
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == "GET" {
				return redistest.Reply(reply)
			}
			return redistest.Pass
		})
		c := lease(t, n, 0)
		c.Put("echo", "first")
		c.Put("get", "k")
		c.Put("ping")
		replies := make([]Value, c.Owed())
		c.Exchange(replies)
		if replies[0].Text != "first" || !Broken(replies[1].Err) || !Broken(replies[2].Err) || !Broken(c.Do("set", "k", "v").Err) {
			t.Errorf("%q: got %v", reply, replies)
		}
		c.Release()
	}
	if s.Calls("set") != 0 {
		t.Error("a failed connection sent a command")
	}
}

func TestARefusalOfTheFirstCommandLeavesTheConnectionSound(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	c := lease(t, openNode(t, Config{URL: proxy.URL()}), 0)
	defer c.Release()
	for _, refusal := range []string{"READONLY no", "MOVED 1 " + proxy.Addr, "LOADING wait"} {
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == "GET" {
				return redistest.Reply("-" + refusal + "\r\n")
			}
			return redistest.Pass
		})
		err := c.Do("get", "k").Err
		if Broken(err) || err.Error() != refusal || c.Do("ping").Text != "PONG" {
			t.Errorf("%s: got %v", refusal, err)
		}
	}
}

func TestAFullServerSaysSo(t *testing.T) {
	t.Parallel()
	n := openNode(t, Config{URL: redistest.Start(t, "--maxclients", "4").URL()})
	for range 5 {
		c, err := n.Lease(t.Context(), 0)
		if err != nil {
			// The server's hang-up may overtake its words.
			if !Broken(err) || !strings.Contains(err.Error(), "max number of clients") && !strings.Contains(err.Error(), "reset") {
				t.Errorf("got %v", err)
			}
			return
		}
		t.Cleanup(c.Release)
	}
	t.Error("every connection was let in")
}

func TestRetry(t *testing.T) {
	fault, stopped := errors.New("fault"), errors.New("stopped")
	tries := 0
	err := Retry(t.Context(), time.Hour, func() (bool, error) { tries++; return tries < 3, fault })
	if !errors.Is(err, fault) || tries != 3 {
		t.Errorf("got %v after %d tries", err, tries)
	}
	if err := Retry(t.Context(), 20*time.Millisecond, func() (bool, error) { return true, fault }); !errors.Is(err, fault) {
		t.Errorf("out of patience: got %v", err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	if err := Retry(ctx, time.Hour, func() (bool, error) { cancel(stopped); return true, fault }); !errors.Is(err, stopped) {
		t.Errorf("cancelled: got %v", err)
	}
}
