package redistest

import (
	"fmt"
	"slices"
	"strings"
)

// MasterName is the name under which a Sentinel watches its primary.
const MasterName = "main"

// Sentinel is a primary, its replicas and the sentinels that watch them.
type Sentinel struct {
	// Replica and Sentinel are the first of Replicas and of Sentinels.
	Primary, Replica, Sentinel *Server
	Replicas, Sentinels        []*Server
}

// StartSentinel starts one of each. The extra arguments go to the primary and the replica.
func StartSentinel(t T, extraArgs ...string) *Sentinel {
	t.Helper()
	return StartSentinels(t, 1, 1, extraArgs...)
}

// StartSentinels is StartSentinel with more of them. Sentinels take two seconds
// to find each other, so tests that start several should be parallel.
func StartSentinels(t T, sentinels, replicas int, extraArgs ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: Start(t, extraArgs...)}
	for range replicas {
		s.Replicas = append(s.Replicas, s.Primary.Replica(t, extraArgs...))
	}
	conf := fmt.Sprintf("sentinel monitor %[1]s %s %d %d\nsentinel down-after-milliseconds %[1]s 2000\n", MasterName, host, s.Primary.port, sentinels/2+1)
	for range sentinels {
		s.Sentinels = append(s.Sentinels, (&Server{t: t, sentinel: conf}).start())
	}
	s.Replica, s.Sentinel = s.Replicas[0], s.Sentinels[0]
	for _, sentinel := range s.Sentinels {
		Eventually(t, "the sentinel finds the replicas and the other sentinels", func() bool {
			found := sentinel.Client.Do(ctx, "SENTINEL", "REPLICAS", MasterName).String()
			others, _ := sentinel.Client.Do(ctx, "SENTINEL", "SENTINELS", MasterName).Slice()
			return strings.Count(found, "master-link-status ok") == replicas && len(others) == sentinels-1
		})
	}
	return s
}

// URL names the first sentinel and the primary that it watches.
func (s *Sentinel) URL() string { return s.Sentinel.URL() + "?master_name=" + MasterName }

// Promote has the first sentinel promote a replica, and returns as soon as it names that one.
// The old primary becomes the Replica field, but takes writes for ten seconds more.
func (s *Sentinel) Promote() {
	t, c := s.Sentinel.t, s.Sentinel.Client
	t.Helper()
	Eventually(t, "the sentinel starts a failover", func() bool { return c.Do(ctx, "SENTINEL", "FAILOVER", MasterName).Err() == nil })
	var promoted int
	Eventually(t, "the sentinel names the new primary", func() bool {
		addr, _ := c.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
		promoted = slices.IndexFunc(s.Replicas, func(r *Server) bool { return r.Addr == strings.Join(addr, ":") })
		return promoted >= 0
	})
	old := s.Primary
	s.Primary, s.Replica = s.Replicas[promoted], old
	s.Replicas = slices.Concat([]*Server{old}, s.Replicas[:promoted], s.Replicas[promoted+1:])
}

// Failover is Promote, and then demotes the old primary, which must be running.
func (s *Sentinel) Failover() {
	s.Sentinel.t.Helper()
	s.Promote()
	s.Replica.do("REPLICAOF", host, s.Primary.port)
	s.Replica.do("CLIENT", "KILL", "TYPE", "normal")
	s.Replica.awaitSync(s.Primary)
}
