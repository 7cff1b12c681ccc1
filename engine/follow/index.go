package follow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

var errFull = errors.New("the names take more than index_memory")

// Index keeps the names under some prefixes, in the database of the upstream's URL.
type Index struct {
	watch  watch[*catalog]
	nodes  *pace.Nodes
	limit  int64
	bytes  atomic.Int64
	builds atomic.Int64
	full   chan struct{}
	off    atomic.Bool
}

// NewIndex does no I/O. Its scans take their turns with the sweeps that share nodes.
func NewIndex(up *upstream.Upstream, nodes *pace.Nodes, prefixes rules.Prefixes, limit int64, log *slog.Logger) *Index {
	x := &Index{nodes: nodes, limit: limit, full: make(chan struct{})}
	x.watch = watch[*catalog]{upstream: up, prefixes: prefixes, log: log.With("for", "index"), newListener: func() *catalog { return newCatalog(x) }}
	return x
}

// Run keeps the index until ctx ends, or it outgrows its memory.
func (x *Index) Run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		select {
		case <-ctx.Done():
		case <-x.full:
			x.watch.log.Warn("the index is off", "reason", x.Status().Why)
		}
	}()
	x.watch.run(ctx)
}

// Off reports whether it has outgrown its memory.
func (x *Index) Off() bool { return x.off.Load() }

// grow reports whether there is still room.
func (x *Index) grow(bytes int64) bool {
	if x.bytes.Add(bytes) > x.limit && !x.off.Swap(true) {
		close(x.full)
	}
	return !x.Off()
}

// Open returns nil unless it has every name under the prefixes that existed when a primary was seen.
func (x *Index) Open(ctx context.Context, seen upstream.Sighting, db int, prefixes rules.Prefixes) source.Catalog {
	if db != x.watch.upstream.DB() || !x.watch.prefixes.Covers(prefixes) {
		return nil
	}
	p := x.watch.at(seen.Node)
	if p.feed == nil || !p.listener.built.Load() || p.feed.vouch(ctx, seen) != nil {
		return nil
	}
	return p.listener
}

// IndexState says whether sweeps can use the index.
type IndexState string

// The states.
const (
	Off      IndexState = "off"
	Building IndexState = "building"
	Ready    IndexState = "ready"
)

// IndexStatus is an index at one moment.
type IndexStatus struct {
	State IndexState
	// Why is why it is off, or is being built again. It may be nil.
	Why          error
	Prefixes     rules.Prefixes
	DB           int
	Names, Bytes int64
	Builds       int64 // that were finished, over all primaries
}

// Status may be called at any time.
func (x *Index) Status() IndexStatus {
	s := IndexStatus{State: Off, Prefixes: x.watch.prefixes, DB: x.watch.upstream.DB(), Builds: x.builds.Load()}
	if x.Off() {
		s.Why = fmt.Errorf("%w, which is %s; raise that or narrow the prefixes, and reload", errFull, humanize.Bytes(uint64(x.limit)))
		return s
	}
	standing, catalogs := x.watch.standing()
	ready := standing.Hearing
	for _, c := range catalogs {
		ready = ready && c.built.Load()
		s.Names += c.len()
	}
	s.Bytes = x.bytes.Load()
	switch {
	case ready:
		s.State = Ready
	case standing.Shut:
		s.Why = standing.Why
	default:
		s.State, s.Why = Building, standing.Why
	}
	return s
}
