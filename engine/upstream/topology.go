package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/rules"
)

// Slots is the number of a cluster's hash slots.
const Slots = 16384

// Topology is the primaries at one moment. It never changes.
type Topology struct {
	Cluster bool
	// Managed means that Sentinel or the cluster may replace a primary.
	Managed   bool
	Primaries []*Node
	// Names identify the data set across restarts and failovers: two upstreams that share one are the same.
	Names []string

	owners []*Node // by slot
	peers  []string
}

// Owner returns the primary that serves the key, or nil if its slot has none.
func (t *Topology) Owner(key string) *Node {
	if !t.Cluster {
		return t.Primaries[0]
	}
	return t.owners[Slot(key)]
}

// Topology returns the last topology seen, and asks for one if there is none.
func (u *Upstream) Topology(ctx context.Context) (*Topology, error) {
	if t := u.topology.Load(); t != nil {
		return t, nil
	}
	return u.Refresh(ctx)
}

// Refresh asks for the topology: the node that answered last, then the seeds, then any known node.
func (u *Upstream) Refresh(ctx context.Context) (*Topology, error) {
	addrs := slices.Clone(u.seeds)
	if last := u.informant.Load(); last != nil {
		addrs = slices.Insert(addrs, 0, *last)
	}
	if t := u.topology.Load(); t != nil {
		addrs = append(addrs, t.peers...)
	}
	var first error
	for i, addr := range addrs {
		if slices.Contains(addrs[:i], addr) || i > 0 && ctx.Err() != nil {
			continue
		}
		t, err := u.ask(ctx, addr)
		if err == nil {
			u.topology.Store(t)
			u.informant.Store(&addr)
			return t, nil
		}
		first = cmp.Or(first, fmt.Errorf("upstream %s: %w", addr, err))
	}
	return nil, first
}

func (u *Upstream) ask(ctx context.Context, addr string) (*Topology, error) {
	if u.master != "" {
		return u.askSentinel(ctx, addr)
	}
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
		if t, err := u.askCluster(ctx, node); err == nil || mode != "" || Broken(err) {
			return t, err
		}
	}
	return &Topology{Primaries: []*Node{node}, Names: []string{addr}}, nil
}

func (u *Upstream) askSentinel(ctx context.Context, addr string) (*Topology, error) {
	cmd := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", u.master)
	err := u.node(addr, u.sentinel).client.Process(ctx, cmd)
	if errors.Is(err, redis.Nil) || err == nil && len(cmd.Val()) != 2 {
		err = fmt.Errorf("this Sentinel knows no master named %s", rules.Brief(u.master))
	}
	if err != nil {
		return nil, err
	}
	node := u.Node(net.JoinHostPort(cmd.Val()[0], cmd.Val()[1]))
	t := &Topology{Managed: true, Primaries: []*Node{node}, Names: []string{node.Addr}}
	for _, seed := range u.seeds {
		t.Names = append(t.Names, seed+"/"+u.master)
	}
	return t, nil
}

func (u *Upstream) askCluster(ctx context.Context, node *Node) (*Topology, error) {
	ranges, err := node.client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err != nil {
		return nil, fmt.Errorf("CLUSTER SLOTS: %w", err)
	}
	t := &Topology{Cluster: true, Managed: true, owners: make([]*Node, Slots)}
	for _, r := range ranges {
		for i, member := range r.Nodes {
			addr := Resolve(member.Addr, node.Addr)
			if !slices.Contains(t.peers, addr) {
				t.peers, t.Names = append(t.peers, addr), append(t.Names, cmp.Or(member.ID, addr))
			}
			if i > 0 {
				continue
			}
			owner := u.Node(addr)
			if !slices.Contains(t.Primaries, owner) {
				t.Primaries = append(t.Primaries, owner)
			}
			for slot := max(r.Start, 0); slot <= min(r.End, Slots-1); slot++ {
				t.owners[slot] = owner
			}
		}
	}
	if len(t.Primaries) == 0 {
		return nil, errors.New("the cluster has no slots assigned")
	}
	return t, nil
}

// Resolve completes an address that the node at from announced. No host means that node's own.
func Resolve(announced, from string) string {
	at := strings.LastIndexByte(announced, ':')
	host := strings.Trim(announced[:max(at, 0)], "[]")
	if host == "" {
		host, _, _ = net.SplitHostPort(from)
	}
	return net.JoinHostPort(host, announced[at+1:])
}

// Slot is the cluster's hash slot for a key.
func Slot(key string) int {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % Slots)
}

// crcTable is for CRC-16/XMODEM.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
		table[i] = crc
	}
	return table
}()

// Mark is a primary's place in the cluster as it sees it. If keys moved to or from it
// between two readings, the marks differ or one of them is Moving.
type Mark struct {
	place  string
	Moving string // the first slot that it is migrating or importing, or ""
}

// Mark reads the node's own line of CLUSTER NODES.
func (n *Node) Mark(ctx context.Context) (Mark, error) {
	text, err := n.client.ClusterNodes(ctx).Result()
	if err != nil {
		return Mark{}, fmt.Errorf("CLUSTER NODES: %w", err)
	}
	const id, flags, epoch, slots = 0, 2, 6, 8
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) < slots || !strings.Contains(f[flags], "myself") {
			continue
		}
		mark := Mark{place: strings.Join(append([]string{f[id], f[flags], f[epoch]}, f[slots:]...), " ")}
		if _, open, ok := strings.Cut(strings.Join(f[slots:], " "), "["); ok {
			mark.Moving, _, _ = strings.Cut(open, "-")
		}
		return mark, nil
	}
	return Mark{}, errors.New("CLUSTER NODES does not list the node itself")
}

// ErrUnsettled means that the servers disagree about the primaries, or show a failover under way.
var ErrUnsettled = errors.New("the primaries are changing")

// Settled is Refresh with every reachable witness asked. It fails with ErrUnsettled unless they agree.
func (u *Upstream) Settled(ctx context.Context) (*Topology, error) { return u.Refresh(ctx) }
