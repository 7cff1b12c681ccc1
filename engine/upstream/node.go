package upstream

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxIdle is for all of a node's databases together, because a server may have thousands.
const maxIdle = 64

// Node is one server process, by its address.
type Node struct {
	Addr string

	options *redis.Options
	name    string
	// client asks about the topology.
	client *redis.Client

	mu     sync.Mutex
	idle   []*Conn // the oldest first
	closed bool
}

// pool tells apart connections whose state differs.
type pool struct {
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
	client := redis.NewClient(&options)
	return &Node{Addr: addr, options: client.Options(), name: u.name, client: client}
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
	return n.lease(ctx, pool{db, true}, time.Now().Add(n.options.DialTimeout))
}

func (n *Node) lease(ctx context.Context, p pool, deadline time.Time) (*Conn, error) {
	for c := n.takeIdle(p); c != nil; c = n.takeIdle(p) {
		if !c.HungUp() {
			return c, nil
		}
		c.Close()
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	socket, err := n.options.Dialer(ctx, n.options.Network, n.Addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{node: n, pool: p, socket: socket, replies: newReader(socket)}
	stop := context.AfterFunc(ctx, c.Close)
	if err = n.greet(c); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// greet takes one round trip. Any answer shows that the server is not frozen.
func (n *Node) greet(c *Conn) error {
	if user, password := n.options.Username, n.options.Password; user != "" {
		c.Put("auth", user, password)
	} else if password != "" {
		c.Put("auth", password)
	}
	logins := c.owed
	if c.pool.db != 0 {
		c.Put("select", strconv.Itoa(math.MaxInt32))
		c.Put("select", strconv.Itoa(c.pool.db))
	}
	needed := c.owed
	// These two are niceties that a server or its ACL may refuse.
	if c.Put("client", "setname", n.name); c.pool.sweep {
		c.Put("client", "no-touch", "on")
	}
	replies := make([]Value, c.owed)
	c.Exchange(replies)
	// A server with no password takes any through HELLO, as go-redis sends it, but not through AUTH.
	if err := replies[0].Err; err != nil && strings.Contains(err.Error(), "without any password configured") {
		replies[0].Err = nil
	}
	// A server that has every database has only one.
	if c.pool.db != 0 && c.err == nil {
		if replies[logins].Err == nil {
			replies[logins].Err = refusal("ERR DB index is out of range: this server answers OK to any SELECT, and stays in database 0")
		} else {
			replies[logins].Err = nil
		}
	}
	first := replies[0].Err
	switch {
	case c.err != nil && !unknownCommand(first):
		// A server with too many clients says so, and hangs up.
		return errors.New(cmp.Or(first, c.err).Error())
	case logins > 0 && first != nil:
		// The server's own words may quote the password.
		return refusal(Code(first) + " AUTH was refused; check the user and the password")
	case firstError(replies[:needed]) != nil:
		return firstError(replies)
	}
	c.NoTouch = c.pool.sweep && replies[len(replies)-1].Err == nil
	return c.err
}

func (n *Node) takeIdle(p pool) *Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, c := range slices.Backward(n.idle) {
		if c.pool == p {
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
	if c.err != nil || c.owed != 0 || n.closed {
		c.Close()
	} else if n.idle = append(n.idle, c); len(n.idle) > maxIdle {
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
