package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	invalidations = "__redis__:invalidate"
	// hearingRest lets messages gather, so that a read brings many.
	hearingRest = 5 * time.Millisecond
)

// ErrFlushed is a gap that the server has announced.
var ErrFlushed = errors.New("a database was flushed, or loaded anew")

// Tracker is a connection on which a server names every key that is written, in any database. It never reconnects, because that would leave a gap.
//
// It speaks RESP2 and subscribes, so that the server's limit on a subscriber's buffer drops it if it does not keep up.
type Tracker struct {
	// RunID is that of the process that it hears.
	RunID string

	node   *Node
	socket *restingSocket
	client *redis.Client
	pubsub *redis.PubSub
	pongs  chan struct{}
	gap    error // that ended Listen, once pongs is closed
}

// Track subscribes to the names under some prefixes, which must not overlap. The prefix "" stands for all.
func (n *Node) Track(ctx context.Context, prefixes []string) (*Tracker, error) {
	ctx, cancel := context.WithTimeout(ctx, n.options.DialTimeout)
	defer cancel()
	options := n.options
	options.TLSConfig = nil // the rests go below TLS, which reads one small record at a time
	plain, err := redis.NewDialer(&options)(ctx, options.Network, n.Addr)
	if err != nil {
		return nil, err
	}
	t := &Tracker{node: n, socket: &restingSocket{Conn: plain, hurry: make(chan struct{}, 1)}, pongs: make(chan struct{}, 1)}
	var socket net.Conn = t.socket
	if n.options.TLSConfig != nil {
		socket = tls.Client(socket, n.options.TLSConfig)
	}
	var dialled atomic.Bool
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, net.ErrClosed
		}
		return socket, nil
	}
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error { return t.turnOn(ctx, conn, prefixes) }
	t.client = n.newClient(&options)
	t.pubsub = t.client.Subscribe(ctx)
	stop := context.AfterFunc(ctx, func() { _ = plain.Close() })
	err = t.subscribe(ctx)
	if !stop() {
		err = cmp.Or(err, ctx.Err())
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Tracker) turnOn(ctx context.Context, conn *redis.Conn, prefixes []string) error {
	_ = conn.ClientSetName(ctx, t.node.name+"-follow") // a server or its ACL may refuse it
	t.RunID = parseInfo(conn.Info(ctx, "server").Val()).RunID
	id, err := conn.ClientID(ctx).Result()
	if err != nil {
		return fmt.Errorf("CLIENT ID: %w", err)
	}
	command := []any{"client", "tracking", "on", "bcast", "redirect", id}
	for _, prefix := range prefixes {
		if prefix != "" {
			command = append(command, "prefix", prefix)
		}
	}
	if err := conn.Do(ctx, command...).Err(); err != nil {
		return fmt.Errorf("CLIENT TRACKING: %w", err)
	}
	return nil
}

func (t *Tracker) subscribe(ctx context.Context) error {
	t.socket.urgent.Store(true)
	defer t.socket.urgent.Store(false)
	if err := t.pubsub.Subscribe(ctx, invalidations); err != nil {
		return err
	}
	if _, err := t.pubsub.Receive(context.Background()); err != nil {
		return fmt.Errorf("SUBSCRIBE: %w", err)
	}
	if err := t.tryPing(); err != nil {
		return fmt.Errorf("PING: %w", err)
	}
	return nil
}

// tryPing shows that a barrier can be passed. It drops the messages before the answer, as nobody counts on those yet.
func (t *Tracker) tryPing() error {
	err := t.pubsub.Ping(context.Background())
	for answered := false; err == nil && !answered; {
		var message any
		message, err = t.pubsub.Receive(context.Background())
		_, answered = message.(*redis.Pong)
	}
	return err
}

// Listen passes on names until the first gap, and returns its cause.
func (t *Tracker) Listen(heard func(names []string)) (err error) {
	defer func() {
		// go-redis takes the shape of a message on trust.
		if recover() != nil {
			err = errProtocol
		}
		t.gap = err
		close(t.pongs)
	}()
	for {
		message, err := t.pubsub.Receive(context.Background())
		switch message := message.(type) {
		case *redis.Message:
			heard(message.PayloadSlice)
		case *redis.Pong:
			t.pongs <- struct{}{}
		default:
			if err != nil && strings.HasSuffix(err.Error(), "payload: <nil>") {
				return ErrFlushed
			}
			return fmt.Errorf("the connection that hears its writes was lost: %w", cmp.Or(err, errProtocol))
		}
	}
}

// Barrier returns once Listen has passed on every write that the server had confirmed before the call. Calls must not overlap.
//
// It takes two PINGs, the second sent after the first is answered. A server with io-threads may answer one ahead of its messages.
func (t *Tracker) Barrier() error {
	t.socket.urgent.Store(true)
	defer t.socket.urgent.Store(false)
	Signal(t.socket.hurry)
	late := time.AfterFunc(t.node.options.ReadTimeout, t.Close)
	defer late.Stop()
	for range 2 {
		t.node.sent.Add(1)
		if err := t.pubsub.Ping(context.Background()); err != nil {
			t.Close() // Listen knows the first cause
		}
		_, answered := <-t.pongs
		switch {
		case answered:
		case late.Stop():
			return t.gap
		default:
			return errors.New("the connection that hears its writes did not answer a PING")
		}
	}
	return nil
}

// Close ends Listen. It may be called from any goroutine.
func (t *Tracker) Close() {
	_ = t.socket.Close()
	_ = t.pubsub.Close()
	_ = t.client.Close()
}

// restingSocket rests whenever it has read all that there was, unless somebody waits for an answer.
type restingSocket struct {
	net.Conn
	urgent  atomic.Bool
	hurry   chan struct{}
	drained bool
}

func (s *restingSocket) Read(p []byte) (int, error) {
	if s.drained && !s.urgent.Load() {
		select {
		case <-s.hurry:
		case <-time.After(hearingRest):
		}
	}
	n, err := s.Conn.Read(p)
	s.drained = n < len(p)
	return n, err
}
