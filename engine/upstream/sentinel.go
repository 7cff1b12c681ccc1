package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/rules/text"
)

// epochLife is how long a Sentinel's word outranks older news once nobody repeats it.
// Sentinels tell each other within two seconds, and ones that are set up anew count from zero.
const epochLife = 10 * time.Second

// askSentinel needs only GET-MASTER-ADDR-BY-NAME, and uses the other two subcommands where it may.
func (u *Upstream) askSentinel(ctx context.Context, addr string) (*Topology, error) {
	// The epoch is read first, so that a new one never goes with an old address.
	// MASTER's own address will not do: it stays the old one until the failover ends.
	state := redis.NewMapStringStringCmd(ctx, "sentinel", "master", u.master)
	primary := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", u.master)
	others := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", u.master)
	pipe := u.node(addr, u.sentinel).client.Pipeline()
	_ = pipe.BatchProcess(ctx, state, primary, others)
	_, err := pipe.Exec(ctx)
	switch {
	case Broken(err):
		return nil, err
	case errors.Is(primary.Err(), redis.Nil):
		return nil, fmt.Errorf("this Sentinel knows no master named %s", text.Brief(u.master))
	case len(primary.Val()) != 2:
		return nil, cmp.Or(primary.Err(), err, errProtocol)
	}

	node := u.Node(net.JoinHostPort(primary.Val()[0], primary.Val()[1]))
	t := &Topology{Managed: true, Primaries: []*Node{node}, Names: []string{node.Addr}, source: addr, peers: []string{addr}}
	for _, seed := range u.seeds {
		t.Names = append(t.Names, seed+"/"+u.master)
	}
	for _, other := range others.Val() {
		t.peers = append(t.peers, net.JoinHostPort(other["ip"], other["port"]))
	}
	fields := state.Val()
	t.ids = map[*Node]string{node: fields["runid"]}
	t.epoch, _ = strconv.ParseInt(fields["config-epoch"], 10, 64)
	if strings.Contains(fields["flags"], "failover_in_progress") {
		t.failover = cmp.Or(fields["failover-state"], "unknown")
	}
	return t, nil
}

// promoting reports whether a Sentinel is making a replica the primary, and does not name it yet.
func (t *Topology) promoting() bool {
	return t.failover == "select_slave" || t.failover == "send_slaveof_noone" || t.failover == "wait_promotion"
}

// pollSentinels returns the topology that it has adopted, and what each Sentinel said.
func (u *Upstream) pollSentinels(ctx context.Context) (*Topology, []*Topology, error) {
	asked := time.Now()
	views, err := u.poll(ctx, u.askSentinel, func(t *Topology) []string { return t.peers })
	if err != nil {
		return nil, nil, err
	}
	best := *slices.MaxFunc(views, func(a, b *Topology) int { return cmp.Compare(a.epoch, b.epoch) })
	best.asked, best.peers = asked, nil
	for _, view := range views {
		best.peers = append(best.peers, view.peers...)
		if view.promoting() {
			best.failover = view.failover
		}
	}
	slices.Sort(best.peers)
	best.peers = slices.Compact(best.peers)

	u.mu.Lock()
	defer u.mu.Unlock()
	last := u.topology.Load()
	if last != nil && last.epoch > best.epoch && time.Since(last.asked) < epochLife {
		return last, views, nil
	}
	u.topology.Store(&best)
	return &best, views, nil
}

func (u *Upstream) settledSentinels(ctx context.Context) (*Topology, error) {
	t, views, err := u.pollSentinels(ctx)
	if err != nil {
		return nil, err
	}
	primary := t.Primaries[0]
	for _, view := range views {
		named := view.Primaries[0]
		sameProcess := view.ids[named] != "" && view.ids[named] == t.ids[primary]
		switch {
		case view.failover != "":
			return nil, fmt.Errorf("%w: the Sentinel %s shows a failover in progress", ErrUnsettled, view.source)
		case named != primary && !sameProcess:
			return nil, fmt.Errorf("%w: the Sentinel %s names %s, but the Sentinel %s names %s",
				ErrUnsettled, t.source, primary.Addr, view.source, named.Addr)
		}
	}
	return t, nil
}
