package upstream

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Node is one server process, by its address.
type Node struct {
	Addr string

	up      *Upstream
	options *redis.Options
	noTouch atomic.Bool

	mu      sync.Mutex
	clients map[pool]*redis.Client
	closed  bool
}

// pool tells apart connections whose state differs.
type pool struct {
	db    int
	sweep bool
}

// Client returns the node's pool of ordinary connections to a database.
func (n *Node) Client(db int) *redis.Client { return n.client(pool{db, false}) }

// Lease takes one connection for a sweep, with CLIENT NO-TOUCH on where the server has it.
// It never reconnects, so a cursor or a WATCH cannot pass to another connection unseen.
func (n *Node) Lease(db int) *redis.Conn { return n.client(pool{db, true}).Conn() }

func (n *Node) client(p pool) *redis.Client {
	n.mu.Lock()
	defer n.mu.Unlock()
	if client := n.clients[p]; client != nil {
		return client
	}
	options := *n.options
	options.Addr, options.DB = n.Addr, p.db
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		// Both are niceties that a server or its ACL may refuse.
		err := conn.ClientSetName(ctx, n.up.name).Err()
		if p.sweep && !Broken(err) {
			err = conn.Do(ctx, "client", "no-touch", "on").Err()
			n.noTouch.Store(err == nil)
		}
		if Broken(err) {
			return err
		}
		return nil
	}
	if options.TLSConfig != nil && options.TLSConfig.ServerName == "" {
		options.TLSConfig = options.TLSConfig.Clone()
		options.TLSConfig.ServerName = n.serverName()
	}
	n.clients[p] = redis.NewClient(&options)
	if n.closed {
		_ = n.clients[p].Close()
	}
	return n.clients[p]
}

// serverName is the name that the node's certificate must have. Managed clusters announce
// bare addresses and serve the seed's certificate on all of them.
func (n *Node) serverName() string {
	host, _, _ := net.SplitHostPort(n.Addr)
	seed, _, _ := net.SplitHostPort(n.up.options.Addr)
	if net.ParseIP(host) != nil && net.ParseIP(seed) == nil && n.up.master == "" {
		return seed
	}
	return host
}

func (n *Node) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	for _, client := range n.clients {
		_ = client.Close()
	}
}
