// Package resp is the wire: a redcon server that runs commands through a
// command.Table and answers in RESP2 or RESP3. redcon has the accept loop, the
// command loop and the parser. Every limit is in conn, its view of a socket.
package resp

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"
	"golang.org/x/time/rate"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/resp/command"
)

const (
	acceptPause = 100 * time.Millisecond
	// maxRefusals is how many clients past MaxClients are being told so at once.
	// Any more are closed without a word.
	maxRefusals = 64
	// errTooMany has Redis's words, which clients know to mean "try again later".
	errTooMany refusal = "ERR max number of clients reached"
)

// Options adjust a server. A zero field means its default.
type Options struct {
	TLS        *tls.Config
	MaxClients int

	// Only tests set these.
	authTimeout  time.Duration // from connecting until the TLS handshake and AUTH are done
	sendTimeout  time.Duration // for the rest of a command that has outgrown the buffer
	roomTimeout  time.Duration // for room in a budget
	writeTimeout time.Duration // for a client to take a reply, or a megabyte of one
}

// Server answers clients on one address. It logs to its table's Log.
type Server struct {
	table    *command.Table
	options  Options
	listener net.Listener

	ctx      context.Context // ends when Shutdown runs out of time
	abort    context.CancelFunc
	draining context.Context // ends when Shutdown begins
	drain    context.CancelFunc
	running  sync.WaitGroup

	commands, ahead, replies *budget.Pool

	clients, refusals atomic.Int64
	warnings          rate.Sometimes
}

// Listen serves the table on host:port or unix:///path until Shutdown. An
// address beyond loopback is refused unless every user has a password.
func Listen(address string, table *command.Table, options Options) (*Server, error) {
	options.MaxClients = cmp.Or(options.MaxClients, 1000)
	options.authTimeout = cmp.Or(options.authTimeout, 10*time.Second)
	options.sendTimeout = cmp.Or(options.sendTimeout, 10*time.Second)
	options.roomTimeout = cmp.Or(options.roomTimeout, 15*time.Second)
	options.writeTimeout = cmp.Or(options.writeTimeout, 30*time.Second)
	listener, err := listen(address, table.Protected())
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", address, err)
	}
	s := &Server{table: table, options: options, listener: listener, warnings: rate.Sometimes{Interval: time.Second}}
	s.ctx, s.abort = context.WithCancel(context.Background())
	s.draining, s.drain = context.WithCancel(s.ctx)
	s.commands = budget.New(commandBudget, options.roomTimeout)
	s.ahead = budget.New(aheadBudget, 0)
	s.replies = budget.New(replyBudget, options.roomTimeout)
	s.running.Go(s.serve)
	return s, nil
}

// Addr is where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

func (s *Server) crowded() bool { return s.clients.Load() > fewClients }

// Shutdown stops accepting, starts no more commands, and returns when those
// under way have been answered. It does not hurry them: that is for whoever owns
// their work. If ctx ends first, it ends their contexts, closes their
// connections and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.abort()
	if s.draining.Err() == nil {
		s.drain()
		_ = s.listener.Close() // fails only if the socket's file is gone already
	}
	done := make(chan struct{})
	go func() {
		s.running.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// acceptor is the listener as redcon sees it.
type acceptor struct {
	net.Listener
	server *Server
}

// Accept gives each socket its wrapper. It waits for nothing else, so a TLS handshake is left to the first read.
func (a acceptor) Accept() (net.Conn, error) {
	s := a.server
	for {
		socket, err := a.Listener.Accept()
		switch {
		case err != nil:
			return nil, err
		case int(s.clients.Load()) < s.options.MaxClients:
			return s.wrap(socket, &s.clients), nil
		case s.refusals.Load() < maxRefusals:
			s.warn("refused a client: too many are connected", "client", socket.RemoteAddr(), "limit", s.options.MaxClients)
			c := s.wrap(socket, &s.refusals)
			c.end(errTooMany)
			return c, nil
		}
		_ = socket.Close()
	}
}

// Close is left to Shutdown. Closing a unix socket again could remove a successor's file.
func (a acceptor) Close() error { return nil }

// wrap counts a connection until its release is called.
func (s *Server) wrap(socket net.Conn, count *atomic.Int64) *conn {
	c := &conn{
		Conn:      socket,
		server:    s,
		session:   s.table.NewSession(socket.RemoteAddr().String()),
		loginBy:   time.Now().Add(s.options.authTimeout),
		room:      s.commands.Share(ownBytes),
		aheadRoom: s.ahead.Share(2 * chunkBytes),
	}
	c.ctx, c.end = context.WithCancelCause(s.ctx)
	if s.options.TLS != nil {
		c.Conn = tls.Server(socket, s.options.TLS)
	}
	_ = socket.SetDeadline(c.loginBy)
	stopDrain := context.AfterFunc(s.draining, func() { _ = socket.SetReadDeadline(longAgo) })
	stopAbort := context.AfterFunc(s.ctx, func() { _ = socket.Close() })
	count.Add(1)
	s.running.Add(1)
	c.release = func() {
		stopDrain()
		stopAbort()
		_ = socket.Close()
		count.Add(-1)
		s.running.Done()
	}
	return c
}

func (s *Server) serve() {
	server := redcon.NewServer("",
		func(rc redcon.Conn, cmd redcon.Command) { rc.Context().(*client).handle(cmd) },
		func(rc redcon.Conn) bool {
			rc.SetContext(newClient(rc.NetConn().(*conn)))
			return true
		},
		// redcon calls this under the lock of its accept loop.
		func(rc redcon.Conn, _ error) { go rc.Context().(*client).finish() },
	)
	server.AcceptError = func(err error) { // out of file descriptors, as a rule, which passes
		s.warn("cannot accept a client", "error", err)
		time.Sleep(acceptPause)
	}
	_ = server.Serve(acceptor{s.listener, s}) // it returns only when the listener closes
}

// warn logs what a client can cause at will, and so only now and then.
func (s *Server) warn(message string, attrs ...any) {
	s.warnings.Do(func() { s.table.Log.Warn(message, attrs...) })
}
