package upstream

import (
	"context"
	"math"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxIdle is for all of a node's databases together, because a server may have thousands.
	maxIdle = 64
	// writeBuffer holds the commands for a page of keys.
	writeBuffer = 64 << 10
)

// Node is one server process, by its address.
type Node struct {
	Addr string
	// Witnesses counts the connections that sweeps keep only to see that they stand.
	Witnesses atomic.Int64

	options redis.Options
	name    string
	// client asks about the topology.
	client *redis.Client
	// sent counts our commands, but for those of counters and sharded sets, which are the application's.
	sent  atomic.Int64
	looks Fresh[Info]
	marks Fresh[Mark]

	mu     sync.Mutex
	idle   []*Conn // the oldest first
	closed bool
}

// kind tells apart connections whose state differs.
type kind struct {
	db    int
	sweep bool
}

func (u *Upstream) newNode(addr string, options redis.Options) *Node {
	options.Addr, options.DB = addr, 0
	if options.TLSConfig != nil && options.TLSConfig.ServerName == "" {
		options.TLSConfig = options.TLSConfig.Clone()
		options.TLSConfig.ServerName = u.serverName(addr)
	}
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		_ = conn.ClientSetName(ctx, u.name) // a server or its ACL may refuse it
		return nil
	}
	n := &Node{Addr: addr, options: options, name: u.name}
	n.client = n.newClient(&options)
	return n
}

// serverName is the name that a node's certificate must have. Managed clusters announce
// bare addresses and serve the seed's certificate on all of them.
func (u *Upstream) serverName(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	seed, _, _ := net.SplitHostPort(u.options.Addr)
	if net.ParseIP(host) != nil && net.ParseIP(seed) == nil && u.master == "" {
		return seed
	}
	return host
}

// Lease takes a connection for a sweep, with CLIENT NO-TOUCH on where the server has it.
func (n *Node) Lease(ctx context.Context, db int) (*Conn, error) {
	return n.lease(ctx, kind{db, true}, time.Now().Add(n.options.DialTimeout))
}

func (n *Node) lease(ctx context.Context, k kind, deadline time.Time) (*Conn, error) {
	for c := n.takeIdle(k); c != nil; c = n.takeIdle(k) {
		if !c.HungUp() {
			return c, nil
		}
		c.Close()
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	options := n.options
	options.OnConnect, options.AuthEmptyPassword = nil, true // greet gives the name
	c, err := n.dial(ctx, options)
	if err != nil {
		return nil, err
	}
	c.kind, c.pipeline = k, c.client.Conn().Pipeline()
	stop := context.AfterFunc(ctx, c.Close)
	err = n.greet(c)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// dial gives a socket a go-redis client of its own. A shared client does not tell which socket it lends,
// so nobody could see that it has hung up, end a read on it, or keep it from being lent again.
func (n *Node) dial(ctx context.Context, options redis.Options) (*Conn, error) {
	socket, err := redis.NewDialer(&options)(ctx, options.Network, n.Addr)
	if err != nil {
		return nil, err
	}
	const leaveDeadlines = -2
	options.ReadTimeout, options.WriteTimeout = leaveDeadlines, leaveDeadlines
	options.PoolSize, options.WriteBufferSize = 1, writeBuffer
	watch := &stopwatch{Conn: socket}
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return watch, nil }
	return &Conn{node: n, socket: socket, watch: watch, client: n.newClient(&options)}, nil
}

// greet logs in and sets the connection's state. Any answer shows that the server is not frozen.
func (n *Node) greet(c *Conn) error {
	if c.kind.db != 0 {
		c.Put("select", strconv.Itoa(math.MaxInt32))
		c.Put("select", strconv.Itoa(c.kind.db))
	}
	// These are niceties that a server or its ACL may refuse.
	c.Put("client", "setname", n.name)
	if c.kind.sweep {
		c.Put("client", "no-touch", "on")
		c.Put("info", "server")
	}
	if err := c.send(n.options.ReadTimeout); err != nil {
		return err
	}
	if c.kind.db != 0 {
		impossible, selected := c.next(), c.next()
		// A server that has every database has only one.
		if impossible.Err == nil {
			return refusal("ERR DB index is out of range: this server answers OK to any SELECT, and stays in database 0")
		}
		if selected.Err != nil {
			return selected.Err
		}
	}
	c.next()
	if c.kind.sweep {
		c.NoTouch = c.next().Err == nil
		c.RunID = parseInfo(c.next().Text).RunID
	}
	return c.err
}

func (n *Node) takeIdle(k kind) *Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, c := range slices.Backward(n.idle) {
		if c.kind == k {
			n.idle = slices.Delete(n.idle, i, i+1)
			return c
		}
	}
	return nil
}

// Release ends a lease. The connection is kept for another if it is sound.
func (c *Conn) Release() {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.err != nil || c.Owed() != 0 || n.closed {
		c.Close()
		return
	}
	n.idle = append(n.idle, c)
	if len(n.idle) > maxIdle {
		n.idle[0].Close()
		n.idle = slices.Delete(n.idle, 0, 1)
	}
}

// DropIdle closes the connections that are not leased.
func (n *Node) DropIdle() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.idle {
		c.Close()
	}
	n.idle = nil
}

func (n *Node) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	n.DropIdle()
	_ = n.client.Close()
}
