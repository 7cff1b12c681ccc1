// Package resp is the wire: it accepts clients, frames their commands within
// stated limits, runs them through a command.Table and answers in RESP2 or RESP3.
//
// Parsing and encoding are redcon's. The loop around them is our own, because
// redcon's has no deadlines, sees no disconnect while a handler blocks, cannot
// defer a reply and does not wait for handlers when it closes.
package resp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/redsweep/redsweep/resp/command"
)

const (
	lingerTime  = 250 * time.Millisecond
	acceptPause = 100 * time.Millisecond
	// maxRefusals is how many clients past MaxClients are being told so at once.
	// Any more are closed without a word.
	maxRefusals = 64
)

// Options adjust a server. A zero field means its default.
type Options struct {
	TLS          *tls.Config
	MaxClients   int
	AuthTimeout  time.Duration // from connecting until the TLS handshake and AUTH are done
	WriteTimeout time.Duration // for a client to make room for more replies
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

	clients, refusals atomic.Int64
	warnings          rate.Sometimes
}

// Listen serves the table on host:port or unix:///path until Shutdown. An
// address beyond loopback is refused unless every user has a password.
func Listen(address string, table *command.Table, options Options) (*Server, error) {
	if options.MaxClients < 0 {
		return nil, fmt.Errorf("the number of clients must be positive, not %d", options.MaxClients)
	}
	options.MaxClients = cmp.Or(options.MaxClients, DefaultMaxClients)
	options.AuthTimeout = cmp.Or(options.AuthTimeout, DefaultAuthTimeout)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, DefaultWriteTimeout)
	listener, err := listen(address, table.Protected())
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", address, err)
	}
	s := &Server{table: table, options: options, listener: listener, warnings: rate.Sometimes{Interval: time.Second}}
	s.ctx, s.abort = context.WithCancel(context.Background())
	s.draining, s.drain = context.WithCancel(s.ctx)
	s.running.Go(s.accept)
	return s, nil
}

// Addr is where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Clients is the number of clients connected.
func (s *Server) Clients() int { return int(s.clients.Load()) }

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

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of file descriptors, as a rule, which passes
			s.warn("cannot accept a client", "error", err)
			time.Sleep(acceptPause)
		case s.Clients() < s.options.MaxClients:
			s.start(conn, &s.clients, s.serveCommands)
		case s.refusals.Load() < maxRefusals:
			s.start(conn, &s.refusals, s.refuse)
		default:
			_ = conn.Close()
		}
	}
}

// start gives a connection its goroutine, and counts it for as long as that runs.
func (s *Server) start(socket net.Conn, count *atomic.Int64, serve func(net.Conn)) {
	count.Add(1)
	s.running.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				s.table.Log.Error("connection panicked", "panic", cause, "stack", string(debug.Stack()))
			}
			_ = socket.Close()
			count.Add(-1)
		}()
		_ = socket.SetDeadline(time.Now().Add(s.options.AuthTimeout))
		defer context.AfterFunc(s.draining, func() { _ = socket.SetReadDeadline(longAgo) })()
		defer context.AfterFunc(s.ctx, func() { _ = socket.Close() })()
		conn, err := s.handshake(socket)
		if err != nil {
			return
		}
		serve(conn)
		linger(conn)
	})
}

func (s *Server) handshake(socket net.Conn) (net.Conn, error) {
	if s.options.TLS == nil {
		return socket, nil
	}
	conn := tls.Server(socket, s.options.TLS)
	err := conn.Handshake()
	if err != nil && !errors.Is(err, io.EOF) { // a bare connect is a health check
		s.warn("TLS handshake failed", "client", socket.RemoteAddr(), "error", err)
	}
	return conn, err
}

// refuse uses Redis's words, which clients know to mean "try again later".
func (s *Server) refuse(conn net.Conn) {
	s.warn("refused a client: too many are connected", "client", conn.RemoteAddr(), "limit", s.options.MaxClients)
	_, _ = io.WriteString(conn, "-ERR max number of clients reached\r\n")
}

// linger lets the last reply arrive: closing a socket that has unread input
// resets the connection, and the client may lose what it has not yet read.
func linger(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, conn)
	}
}

// warn logs what a client can cause at will, and so only now and then.
func (s *Server) warn(message string, attrs ...any) {
	s.warnings.Do(func() { s.table.Log.Warn(message, attrs...) })
}
