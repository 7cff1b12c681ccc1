package redistest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MasterName is the name under which a Sentinel watches its primary.
const MasterName = "main"

// Sentinel is a primary, its replica and one sentinel that watches them.
type Sentinel struct {
	Primary, Replica, Sentinel *Server
}

// StartSentinel starts all three. The extra arguments go to the primary and the replica.
func StartSentinel(t T, extraArgs ...string) *Sentinel {
	t.Helper()
	primary := Start(t, extraArgs...)
	replica := primary.Replica(t, extraArgs...)
	conf := fmt.Sprintf("sentinel monitor %[1]s %s %d 1\nsentinel down-after-milliseconds %[1]s 2000\n", MasterName, host, primary.port)
	s := &Sentinel{primary, replica, (&Server{t: t, sentinel: conf}).start()}
	Eventually(t, "the sentinel finds the replica", func() bool {
		return strings.Contains(s.Sentinel.Client.Do(ctx, "SENTINEL", "REPLICAS", MasterName).String(), "master-link-status ok")
	})
	return s
}

// URL names the sentinel and the primary that it watches.
func (s *Sentinel) URL() string { return s.Sentinel.URL() + "?master_name=" + MasterName }

// Failover has the sentinel promote the replica, demotes the old primary,
// which must be running, and swaps the Primary and Replica fields.
func (s *Sentinel) Failover() {
	t, c := s.Sentinel.t, s.Sentinel.Client
	t.Helper()
	Eventually(t, "the sentinel starts a failover", func() bool { return c.Do(ctx, "SENTINEL", "FAILOVER", MasterName).Err() == nil })
	Eventually(t, "the sentinel names the new primary", func() bool {
		addr, _ := c.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
		return slices.Contains(addr, strconv.Itoa(s.Replica.port))
	})
	s.Primary, s.Replica = s.Replica, s.Primary
	// The sentinel would do the same, but only after ten seconds.
	s.Replica.do("REPLICAOF", host, s.Primary.port)
	s.Replica.do("CLIENT", "KILL", "TYPE", "normal")
	s.Replica.awaitSync(s.Primary)
}
