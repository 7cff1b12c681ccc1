package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

func (u *Upstream) askCluster(ctx context.Context, node *Node) (*Topology, error) {
	ranges, err := node.client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err != nil {
		return nil, fmt.Errorf("CLUSTER SLOTS: %w", err)
	}
	t := &Topology{Cluster: true, Managed: true, source: node.Addr, owners: make([]*Node, Slots), ids: map[*Node]string{}}
	for _, r := range ranges {
		for i, member := range r.Nodes {
			addr := resolve(member.Addr, node.Addr)
			if !slices.Contains(t.peers, addr) {
				t.peers = append(t.peers, addr)
				t.Names = append(t.Names, cmp.Or(member.ID, addr))
			}
			if i > 0 {
				continue
			}
			owner := u.Node(addr)
			if !slices.Contains(t.Primaries, owner) {
				t.Primaries = append(t.Primaries, owner)
				t.ids[owner] = cmp.Or(member.ID, addr)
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

// settledCluster compares what the primaries say. A seed that is none of them only leads to them.
func (u *Upstream) settledCluster(ctx context.Context) (*Topology, error) {
	views, err := u.poll(ctx, u.ask, (*Topology).primaryAddrs)
	if err != nil && !errors.Is(err, errNotASeed) {
		// A replica may know of new primaries.
		if _, err = u.Refresh(ctx); err == nil {
			views, err = u.poll(ctx, u.ask, (*Topology).primaryAddrs)
		}
	}
	if err != nil {
		return nil, err
	}
	var named []string
	for _, view := range views {
		named = append(named, view.primaryAddrs()...)
	}
	witnesses := slices.DeleteFunc(slices.Clone(views), func(view *Topology) bool { return !slices.Contains(named, view.source) })
	if len(witnesses) == 0 {
		witnesses = views
	}
	t := witnesses[0]
	u.topology.Store(t)
	for _, other := range witnesses[1:] {
		for slot, owner := range t.owners {
			if t.ids[owner] != other.ids[other.owners[slot]] {
				return nil, fmt.Errorf("%w: %s gives slot %d to %s, but %s gives it to %s",
					ErrUnsettled, t.source, slot, t.ownerAddr(slot), other.source, other.ownerAddr(slot))
			}
		}
	}
	return t, nil
}

func (t *Topology) ownerAddr(slot int) string {
	if t.owners[slot] == nil {
		return "no node"
	}
	return t.owners[slot].Addr
}

func (t *Topology) primaryAddrs() (addrs []string) {
	for _, node := range t.Primaries {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// resolve completes an address that the node at from announced. No host means that node's own.
func resolve(announced, from string) string {
	at := strings.LastIndexByte(announced, ':')
	host := strings.Trim(announced[:max(at, 0)], "[]")
	if host == "" {
		host, _, _ = net.SplitHostPort(from)
	}
	return net.JoinHostPort(host, announced[at+1:])
}

// Mark is a primary's place in the cluster as it sees it. If keys moved to or from it
// between two readings, the marks differ or one of them is Moving.
type Mark struct {
	place  string
	slots  string // as CLUSTER NODES lists them
	Moving string // the first slot that it is migrating or importing, or ""
}

// Owned says of each slot whether it is the primary's own. One that it is importing is not yet.
func (m Mark) Owned() *[Slots]bool {
	var owned [Slots]bool
	for span := range strings.FieldsSeq(m.slots) {
		if span[0] == '[' {
			continue
		}
		first, last, _ := strings.Cut(span, "-")
		for slot := number(first); slot <= min(number(cmp.Or(last, first)), Slots-1); slot++ {
			owned[slot] = true
		}
	}
	return &owned
}

// Mark reads the node's own line of CLUSTER NODES.
func (n *Node) Mark(ctx context.Context) (Mark, error) { return n.marks.Ask(ctx, n.readMark) }

func (n *Node) readMark() (Mark, error) {
	text, err := n.client.ClusterNodes(context.Background()).Result()
	if err != nil {
		return Mark{}, fmt.Errorf("CLUSTER NODES: %w", err)
	}
	const id, flags, epoch, slots = 0, 2, 6, 8
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) < slots || !strings.Contains(f[flags], "myself") {
			continue
		}
		mark := Mark{place: strings.Join([]string{f[id], f[flags], f[epoch]}, " "), slots: strings.Join(f[slots:], " ")}
		if _, open, ok := strings.Cut(mark.slots, "["); ok {
			mark.Moving, _, _ = strings.Cut(open, "-")
		}
		return mark, nil
	}
	return Mark{}, errors.New("CLUSTER NODES does not list the node itself")
}
