// Package redistest starts real Redis or Valkey servers, and a faulty proxy
// to put in front of them, for tests and the benchmark.
//
// The binary is $REDIS_SERVER, or else redis-server on PATH. Everything listens
// on loopback and is stopped by the test's cleanup.
package redistest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const host = "127.0.0.1"

var ctx = context.Background()

// T is the part of testing.TB that this package needs.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	TempDir() string
}

// Options says how a server is reached.
type Options struct {
	Password string
	Unix     bool // listen on a unix socket instead of a port
	TLS      bool // a client certificate is optional, unless the arguments say --tls-auth-clients yes
}

// Server is one running server process.
type Server struct {
	Addr   string        // host:port, or the socket's path
	Client *redis.Client // database 0, RESP2, no retries
	Pid    int
	Certs  *Certs // with Options.TLS

	t        T
	opts     Options
	dir      string
	port     int
	sentinel string // the text of a sentinel's configuration file
	extra    []string
	kvrocks  bool
	stop     func()
}

// Start starts a server with no persistence. Extra arguments, such as
// "--maxmemory", "1mb", override the defaults.
func Start(t T, extraArgs ...string) *Server {
	t.Helper()
	return StartWith(t, Options{}, extraArgs...)
}

// StartWith is Start with a password, a unix socket or TLS.
func StartWith(t T, opts Options, extraArgs ...string) *Server {
	t.Helper()
	s := &Server{t: t, opts: opts, extra: extraArgs}
	if opts.TLS {
		s.Certs = NewCerts(t)
	}
	return s.start()
}

func (s *Server) start() *Server {
	s.t.Helper()
	// Not TempDir: its names are too long for a socket.
	dir, err := os.MkdirTemp("", "redistest")
	must(s.t, err)
	s.dir, s.stop = dir, func() {}
	s.t.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	for range 20 {
		// This port and its cluster bus port, 10,000 higher, lie below the ephemeral
		// range, so no outgoing connection takes them between Kill and Restart.
		s.port = 12000 + rand.IntN(10000)
		if err = s.launch(); err == nil || !strings.Contains(err.Error(), "already in use") {
			break
		}
	}
	must(s.t, err)
	s.Addr = net.JoinHostPort(host, strconv.Itoa(s.port))
	if s.opts.Unix {
		s.Addr = filepath.Join(dir, "socket")
	}
	s.Client = s.DB(0)
	return s
}

func binary() string { return cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server") }

// Redis 6 always allows DEBUG, and does not know the setting.
var debugArgs = sync.OnceValue(func() []string {
	if out, _ := exec.Command(binary(), "--version").Output(); bytes.Contains(out, []byte(" v=6.")) {
		return nil
	}
	return []string{"--enable-debug-command", "yes"}
})

func (s *Server) args() []string {
	port := strconv.Itoa(s.port)
	listen := []string{"--bind", host, "--dir", s.dir, "--port", port}
	if s.sentinel != "" {
		conf := filepath.Join(s.dir, "sentinel.conf")
		must(s.t, os.WriteFile(conf, []byte(s.sentinel), 0o600))
		return append([]string{conf, "--sentinel"}, listen...)
	}
	args := slices.Concat(listen, debugArgs(), []string{"--save", "", "--repl-diskless-sync-delay", "0"})
	if s.opts.Password != "" {
		args = append(args, "--requirepass", s.opts.Password, "--masterauth", s.opts.Password)
	}
	if s.opts.Unix {
		args = append(args, "--port", "0", "--unixsocket", filepath.Join(s.dir, "socket"))
	}
	if c := s.Certs; c != nil {
		args = append(args, "--port", "0", "--tls-port", port, "--tls-auth-clients", "optional",
			"--tls-ca-cert-file", c.CA, "--tls-cert-file", c.ServerCert, "--tls-key-file", c.ServerKey)
	}
	return append(args, s.extra...)
}

var readyLine = regexp.MustCompile(`(?i)ready to accept connections|\+monitor`)

// launch runs the process and waits for its log to say that it is ready.
// Dialling would not do: after a lost race, somebody else's server answers.
func (s *Server) launch() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	program, args := s.command()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	exited, stop, err := Spawn(cmd)
	if err != nil {
		return fmt.Errorf("%w (install redis-server, or set REDIS_SERVER to its path)", err)
	}
	s.Pid, s.stop = cmd.Process.Pid, stop
	for timeout := time.After(patience); ; {
		select {
		case <-exited:
		case <-timeout:
		case <-time.After(2 * time.Millisecond):
			if text, _ := os.ReadFile(log.Name()); readyLine.Match(text) {
				return nil
			}
			continue
		}
		stop()
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start:\n%s", program, text)
	}
}

// Spawn starts a process that cannot outlive this one, even after a panic or a
// test timeout. stop kills it and waits for it; exited is closed once it is gone.
func Spawn(cmd *exec.Cmd) (exited <-chan struct{}, stop func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	// The watchdog's input ends when this process does.
	dog := exec.Command("sh", "-c", `trap '' INT TERM HUP; read -r _; kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	if _, err = dog.StdinPipe(); err == nil {
		err = dog.Start()
	}
	if err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return nil, nil, err
	}
	done := make(chan struct{})
	go func() {
		_, _, _ = cmd.Wait(), dog.Process.Kill(), dog.Wait()
		close(done)
	}()
	return done, func() { _ = cmd.Process.Kill(); <-done }, nil
}

// URL names the server, with its password. A TLS server also needs Certs.CA.
func (s *Server) URL() string {
	u := url.URL{Scheme: "redis", Host: s.Addr}
	if s.opts.Unix {
		u = url.URL{Scheme: "unix", Path: s.Addr}
	} else if s.opts.TLS {
		u.Scheme = "rediss"
	}
	if s.opts.Password != "" {
		u.User = url.UserPassword("", s.opts.Password)
	}
	return u.String()
}

// DB returns a new client of database n.
func (s *Server) DB(n int) *redis.Client {
	var config *tls.Config
	if s.Certs != nil {
		config = s.Certs.Client
	}
	c := redis.NewClient(&redis.Options{
		Addr: s.Addr, DB: n, Password: s.opts.Password, TLSConfig: config,
		Protocol: 2, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true, ReadTimeout: 2 * patience,
	})
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Info returns one field of INFO, such as "role" or "cmdstat_scan", or "" if there is none.
func (s *Server) Info(field string) string {
	s.t.Helper()
	text, err := s.Client.Info(ctx, "all").Result()
	must(s.t, err)
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Calls returns how often the server has run a command, such as "scan".
func (s *Server) Calls(command string) (n int) {
	s.t.Helper()
	_, _ = fmt.Sscanf(s.Info("cmdstat_"+strings.ToLower(command)), "calls=%d", &n)
	return n
}

// Kill ends the process as a crash would.
func (s *Server) Kill() { s.stop() }

// Restart kills the server if it runs, and starts it on the same port and
// folder. Only what was saved (SAVE, or --appendonly yes) comes back.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	must(s.t, s.launch())
	Eventually(s.t, "the restarted server answers", func() bool { return s.Client.Ping(ctx).Err() == nil })
}

// Freeze stops the process: connections stay open and nothing is answered.
func (s *Server) Freeze() { must(s.t, syscall.Kill(s.Pid, syscall.SIGSTOP)) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { must(s.t, syscall.Kill(s.Pid, syscall.SIGCONT)) }

// Replica starts a replica of a server that listens on a plain port, and waits until it has synced.
func (s *Server) Replica(t T, extraArgs ...string) *Server {
	t.Helper()
	r := StartWith(t, s.opts, append([]string{"--replicaof", host, strconv.Itoa(s.port)}, extraArgs...)...)
	r.awaitSync(s)
	return r
}

func (s *Server) awaitSync(primary *Server) {
	s.t.Helper()
	online := fmt.Sprintf("port=%d,state=online", s.port)
	Eventually(s.t, "the replica syncs", func() bool {
		return s.Info("master_link_status") == "up" && strings.Contains(primary.Client.Info(ctx, "replication").Val(), online)
	})
}

func (s *Server) do(args ...any) {
	s.t.Helper()
	must(s.t, s.Client.Do(ctx, args...).Err())
}
