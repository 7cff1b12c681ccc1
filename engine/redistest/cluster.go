package redistest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const slots = 16384

// Cluster is a running Redis Cluster. Its lists hold the roles that the nodes
// started with, and do not follow a failover.
type Cluster struct {
	Primaries []*Server // primary i of n starts with the slots from i*16384/n up
	Replicas  []*Server // those of the first primary, then those of the second, and so on
	Client    *redis.ClusterClient

	t    T
	args []string
}

// StartCluster forms a cluster. That takes two seconds, for which a new
// primary refuses to serve, so tests that call it should be parallel.
func StartCluster(t T, primaries, replicasEach int, extraArgs ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, args: append([]string{
		"--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--cluster-require-full-coverage", "no",
		"--cluster-allow-replica-migration", "no", "--cluster-replica-validity-factor", "0",
	}, extraArgs...)}
	var seeds []string
	for i := range primaries {
		s := Start(t, c.args...)
		s.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		must(t, s.Client.ClusterAddSlotsRange(ctx, i*slots/primaries, (i+1)*slots/primaries-1).Err())
		c.meet(s)
		c.Primaries, seeds = append(c.Primaries, s), append(seeds, s.Addr)
	}
	for range primaries * replicasEach {
		s := Start(t, c.args...)
		c.meet(s)
		c.Replicas = append(c.Replicas, s)
	}
	for i, r := range c.Replicas {
		id := c.Primaries[i/replicasEach].ID()
		Eventually(t, "the replica knows its primary", func() bool { return r.Client.ClusterReplicate(ctx, id).Err() == nil })
	}
	for i, r := range c.Replicas {
		p := c.Primaries[i/replicasEach]
		r.awaitSync(p)
		// CLUSTER SLOTS hides a replica until it has been sent a write.
		p.do("FLUSHALL")
		p.do("CONFIG", "RESETSTAT")
	}
	c.settle()
	c.Client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: seeds, Protocol: 2, DisableIdentity: true, ReadTimeout: 2 * patience})
	t.Cleanup(func() { _ = c.Client.Close() })
	return c
}

// URL names one seed node.
func (c *Cluster) URL() string { return c.Primaries[0].URL() }

// ID returns a cluster node's id.
func (s *Server) ID() string {
	s.t.Helper()
	id, err := s.Client.Do(ctx, "CLUSTER", "MYID").Text()
	must(s.t, err)
	return id
}

func (s *Server) slotRanges() []redis.ClusterSlot {
	return s.Client.ClusterSlots(ctx).Val() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
}

func (c *Cluster) nodes() []*Server { return slices.Concat(c.Primaries, c.Replicas) }

// meet introduces s to every node, which is quicker than gossip.
func (c *Cluster) meet(s *Server) {
	for _, other := range c.nodes() {
		s.do("CLUSTER", "MEET", host, other.port)
	}
}

// settle waits until every node serves, and knows every other node and its role.
func (c *Cluster) settle() {
	c.t.Helper()
	for _, s := range c.nodes() {
		Eventually(c.t, "the cluster forms", func() bool {
			ranges, served := s.slotRanges(), 0
			listed := fmt.Sprint(ranges)
			for _, r := range ranges {
				served += r.End - r.Start + 1
			}
			known := s.Client.ClusterNodes(ctx).Val()
			return served == slots && strings.Contains(s.Client.ClusterInfo(ctx).Val(), "cluster_state:ok") &&
				strings.Count(known, " connected") == len(c.nodes()) && !strings.Contains(known, "handshake") &&
				!slices.ContainsFunc(c.Replicas, func(r *Server) bool { return !strings.Contains(listed, r.Addr) })
		})
	}
}

// AddNode adds a primary with no slots, and appends it to Primaries.
func (c *Cluster) AddNode() *Server {
	c.t.Helper()
	s := Start(c.t, c.args...)
	c.meet(s)
	c.Primaries = append(c.Primaries, s)
	c.settle()
	return s
}

// Slot returns the slot of a key.
func (c *Cluster) Slot(key string) int {
	c.t.Helper()
	slot, err := c.Primaries[0].Client.ClusterKeySlot(ctx, key).Result()
	must(c.t, err)
	return int(slot)
}

// Owner returns the node that serves a slot, as the first primary sees it.
func (c *Cluster) Owner(slot int) *Server {
	c.t.Helper()
	for _, r := range c.Primaries[0].slotRanges() {
		for _, s := range c.nodes() {
			if r.Start <= slot && slot <= r.End && r.Nodes[0].Addr == s.Addr {
				return s
			}
		}
	}
	c.t.Fatalf("redistest: no node serves slot %d", slot)
	return nil
}

// MoveSlot migrates a slot and its keys: OpenMigration, MoveKeys, CloseMigration.
func (c *Cluster) MoveSlot(slot int, from, to *Server) {
	c.t.Helper()
	c.OpenMigration(slot, from, to)
	c.MoveKeys(slot, from, to)
	c.CloseMigration(slot, from, to)
}

// OpenMigration marks a slot as importing and migrating.
func (c *Cluster) OpenMigration(slot int, from, to *Server) {
	c.t.Helper()
	to.do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID())
	from.do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID())
}

// MoveKeys moves the named keys of an open slot, or all of them if none is named.
func (c *Cluster) MoveKeys(slot int, from, to *Server, keys ...string) {
	c.t.Helper()
	if len(keys) == 0 {
		var err error
		keys, err = from.Client.ClusterGetKeysInSlot(ctx, slot, 1<<24).Result()
		must(c.t, err)
	}
	for batch := range slices.Chunk(keys, 1000) {
		args := []any{"MIGRATE", host, to.port, "", 0, patience.Milliseconds(), "KEYS"}
		for _, key := range batch {
			args = append(args, key)
		}
		from.do(args...)
	}
}

// CloseMigration gives an emptied slot to its new owner, and tells every primary.
func (c *Cluster) CloseMigration(slot int, from, to *Server) {
	c.t.Helper()
	id := to.ID()
	for _, s := range append([]*Server{to, from}, c.Primaries...) {
		s.do("CLUSTER", "SETSLOT", slot, "NODE", id)
	}
}
