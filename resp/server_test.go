package resp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/resp/command"
)

func TestClientLimit(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{MaxClients: 2})
	first := f.dial().send("PING\r\n").want("+PONG\r\n")
	f.dial().send("PING\r\n").want("+PONG\r\n")
	f.dial().send("T.MARK\r\n").want("-ERR max number of clients reached\r\n").wantClosed()
	first.Close()
	f.awaitClients(1)
	f.dial().send("T.MARK\r\n").want(":1\r\n")
}

func TestShutdownDeliversRunningRepliesAndStartsNoMore(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	idle := f.dial().send("PING\r\n").want("+PONG\r\n")
	busy := f.dial().send("T.BLOCK\r\nT.MARK\r\n")
	f.await(f.blocked)
	done := make(chan error, 1)
	go func() { done <- f.shutdown() }()
	idle.wantClosed()
	f.awaitClients(1)
	if len(done) > 0 {
		t.Fatal("Shutdown returned while a handler was running")
	}
	f.release <- struct{}{}
	busy.want("+released\r\n").wantClosed()
	check(t, <-done)
	f.wantNoMarks()
}

func TestShutdownOutOfTimeEndsTheCalls(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	f.dial().send("T.BLOCK\r\n")
	f.await(f.blocked)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := f.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Shutdown returned %v", err)
	}
	f.await(f.cancelled)
	f.awaitClients(0)
}

func TestBeyondLoopbackEveryUserNeedsAPassword(t *testing.T) {
	t.Parallel()
	for address, loopback := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:0": true, "localhost:0": true,
		":0": false, "": false, "0.0.0.0:0": false, "[::]:0": false, "192.0.2.1:0": false, "[fe80::1%eth0]:0": false,
	} {
		if _, err := resolve(address, false); (err == nil) != loopback {
			t.Errorf("%q with no password: %v", address, err)
		}
		if err := CheckAddress(address, false); (err == nil) != loopback {
			t.Errorf("%q is foreseen as %v", address, err)
		}
		if _, err := resolve(address, true); err != nil {
			t.Errorf("%q with passwords: %v", address, err)
		}
	}
	oneOpen := append([]command.User{{Name: "app", Allow: []command.Access{command.AccessRate}}}, withPassword...)
	for _, users := range [][]command.User{nil, oneOpen} {
		if _, err := tryServe(t, ":0", users, Options{}); err == nil || !strings.Contains(err.Error(), "without a password") {
			t.Errorf("%d users: %v", len(users), err)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "s")
	refused := func(reason string) {
		t.Helper()
		if _, err := tryServe(t, "unix://"+path, nil, Options{}); err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("got %v, want %q", err, reason)
		}
	}
	check(t, os.WriteFile(path, nil, 0o600))
	refused("not a socket")
	check(t, os.Remove(path))

	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	check(t, err)
	stale.SetUnlinkOnClose(false)
	check(t, stale.Close())

	for range 2 { // over the dead socket, and then over nothing
		f, err := tryServe(t, "unix://"+path, nil, Options{})
		check(t, err)
		info, err := os.Stat(path)
		if check(t, err); info.Mode().Perm() != 0o600 {
			t.Fatalf("mode %v", info.Mode())
		}
		refused("another process")
		f.dial().send("PING\r\n").want("+PONG\r\n").Close()
		check(t, f.shutdown())
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Fatalf("left behind: %v, %v", left, err)
		}
	}
}

// mutualTLS is a configuration for both ends, which trust one authority.
func mutualTLS(t *testing.T) *tls.Config {
	config := redistest.NewCerts(t).Client
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	return config
}

func TestTLS(t *testing.T) {
	t.Parallel()
	config := mutualTLS(t)
	f := serve(t, nil, Options{TLS: config, authTimeout: time.Hour})
	f.dial() // a handshake that never comes holds up neither the others nor Shutdown
	f.dial().send("T.MARK\r\n").wantClosed()
	f.peer(tls.Client(f.dial().Conn, &tls.Config{ServerName: "localhost", RootCAs: config.RootCAs})).pour("T.MARK\r\n").wantClosed()
	f.peer(tls.Client(f.dial().Conn, config)).send("*1\r\n$9223372036854775807\r\n").wantLine("-ERR Protocol error").wantClosed()

	p := f.peer(tls.Client(f.dial().Conn, config)).send("T.BLOCK\r\n")
	f.await(f.blocked)
	f.release <- struct{}{}
	p.want("+released\r\n").send("T.MARK\r\nT.BLOCK\r\n").want(":1\r\n")
	f.await(f.blocked)
	p.Close()
	f.await(f.cancelled)
	check(t, f.shutdown())
}

func TestDeadlineForTheHandshake(t *testing.T) {
	t.Parallel()
	serve(t, nil, Options{TLS: mutualTLS(t), authTimeout: 50 * time.Millisecond}).dial().wantClosed()
}
