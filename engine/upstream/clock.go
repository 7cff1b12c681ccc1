package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrNoClock means that the servers answer, but tell their time through neither TIME nor INFO.
var ErrNoClock = errors.New("the upstream does not tell its time")

// Now is the earliest clock of the reachable primaries, so that no key looks older than it is on its own server.
// If none can be reached it tries again until patience runs out.
func (u *Upstream) Now(ctx context.Context, patience time.Duration) (time.Time, error) {
	topology, err := u.Refresh(ctx)
	if err != nil {
		return time.Time{}, err
	}
	var now time.Time
	err = Retry(ctx, patience, func() (bool, error) {
		if err != nil {
			latest, _ := u.Refresh(ctx) // a failover may have named another primary
			topology = cmp.Or(latest, topology)
		}
		now, err = earliestClock(ctx, topology.Primaries)
		return !errors.Is(err, ErrNoClock) && Passing(err), err
	})
	return now, err
}

func earliestClock(ctx context.Context, nodes []*Node) (time.Time, error) {
	times := make([]time.Time, len(nodes))
	errs := make([]error, len(nodes))
	var group sync.WaitGroup
	for i, node := range nodes {
		group.Go(func() { times[i], errs[i] = node.clock(ctx) })
	}
	group.Wait()
	times = slices.DeleteFunc(times, time.Time.IsZero)
	switch {
	case len(times) > 0:
		return slices.MinFunc(times, time.Time.Compare), nil
	case slices.Contains(errs, ErrNoClock):
		return time.Time{}, ErrNoClock
	}
	return time.Time{}, fmt.Errorf("upstream %s: cannot read its time: %w", nodes[0].Addr, errs[0])
}

// clock returns the zero time with an error.
func (n *Node) clock(ctx context.Context) (time.Time, error) {
	conn, err := n.lease(ctx, kind{}, time.Now().Add(n.options.DialTimeout))
	if err != nil {
		return time.Time{}, err
	}
	defer conn.Release()
	now, err := Time(new(conn.Do("time")))
	if err == nil || Passing(err) {
		return now, err
	}
	reply := conn.Do("info", "server")
	if reply.Err != nil && !Absent(reply.Err) {
		return time.Time{}, reply.Err
	}
	micros := parseInfo(reply.Text).micros
	if micros == 0 {
		return time.Time{}, ErrNoClock
	}
	return time.UnixMicro(micros), nil
}
