package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

var (
	// ErrUnsettled means that the servers disagree about the primaries, or show a failover under way.
	ErrUnsettled = errors.New("the primaries are changing")

	errNotASeed = errors.New("this is a standalone server, and the URL's addr= is only for further nodes of one cluster, or further Sentinels; run redsweep once for each server")
)

// Topology is the primaries at one moment, as one server gave them. It never changes.
type Topology struct {
	Cluster bool
	// Managed means that Sentinel or the cluster may replace a primary.
	Managed   bool
	Primaries []*Node
	// Names identify the data set across restarts and failovers: two upstreams that share one are the same.
	Names []string

	source string           // the server that gave it
	peers  []string         // the servers that can be asked next time
	ids    map[*Node]string // of the primaries, which two servers may know by different addresses
	owners []*Node          // by slot

	// Under Sentinel only.
	asked    time.Time
	epoch    int64  // rises with each failover
	failover string // the state of the one under way, or ""
}

// Owner returns the primary that serves the key, or nil if its slot has none.
func (t *Topology) Owner(key string) *Node {
	if !t.Cluster {
		return t.Primaries[0]
	}
	return t.owners[Slot(key)]
}

// Share is a digest of the slots that a node owns. Outside a cluster it is constant.
func (t *Topology) Share(n *Node) uint64 {
	var owned [Slots / 8]byte
	for slot, owner := range t.owners {
		if owner == n {
			owned[slot/8] |= 1 << (slot % 8)
		}
	}
	return xxhash.Sum64(owned[:])
}

// Topology returns the last topology seen, and asks for one if there is none.
func (u *Upstream) Topology(ctx context.Context) (*Topology, error) {
	if t := u.topology.Load(); t != nil {
		return t, nil
	}
	return u.Refresh(ctx)
}

// Settled is Refresh with every reachable witness asked. It fails with ErrUnsettled unless they agree.
func (u *Upstream) Settled(ctx context.Context) (*Topology, error) {
	return u.settling.Ask(ctx, func() (*Topology, error) { return u.settled(context.Background()) })
}

func (u *Upstream) settled(ctx context.Context) (*Topology, error) {
	if u.master != "" {
		return u.settledSentinels(ctx)
	}
	if t := u.topology.Load(); len(u.seeds) == 1 && (t == nil || !t.Cluster) {
		t, err := u.Refresh(ctx)
		if err != nil || !t.Cluster {
			return t, err
		}
	}
	return u.settledCluster(ctx)
}

// Refresh asks for the topology. Of Sentinels it believes the one with the latest news.
// Otherwise it asks the node that answered last, then the seeds, then any known node.
func (u *Upstream) Refresh(ctx context.Context) (*Topology, error) {
	if u.master != "" {
		t, _, err := u.pollSentinels(ctx)
		return t, err
	}
	addrs := u.seeds
	if last := u.topology.Load(); last != nil {
		addrs = slices.Concat([]string{last.source}, u.seeds, last.peers)
	}
	var first error
	for i, addr := range addrs {
		if slices.Contains(addrs[:i], addr) || i > 0 && ctx.Err() != nil {
			continue
		}
		t, err := u.ask(ctx, addr)
		if err == nil {
			u.topology.Store(t)
			return t, nil
		}
		err = fmt.Errorf("upstream %s: %w", addr, err)
		if errors.Is(err, errNotASeed) {
			return nil, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// ask asks a server that holds data.
func (u *Upstream) ask(ctx context.Context, addr string) (*Topology, error) {
	node := u.Node(addr)
	// No ACL can deny HELLO, so a cluster is never taken for one server.
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello", "2")
	err := node.client.Process(ctx, hello)
	mode, _ := hello.Val()["mode"].(string)
	switch {
	case err != nil && !Absent(err):
		return nil, err
	case mode == "sentinel":
		return nil, errors.New("this is a Sentinel; add ?master_name=NAME to the URL")
	case mode == "cluster" || mode == "":
		t, err := u.askCluster(ctx, node)
		if err == nil || mode != "" || Broken(err) {
			return t, err
		}
	}
	switch {
	case !slices.Contains(u.seeds, addr):
		return nil, errors.New("this server has left the cluster")
	case len(u.seeds) > 1:
		return nil, errNotASeed
	}
	return &Topology{Primaries: []*Node{node}, Names: []string{addr}, source: addr}, nil
}
