package sweep

import (
	"context"
	"sync"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// pass is one shard's way through one database: a source that feeds pages to a few workers.
// A fault loses none of its state, so running it again goes on with the same cursor and the same queues.
type pass struct {
	job      *job
	server   *server
	lane     *pace.Lane
	progress *progress
	db       int
	rules    rules.Pass
	stops    []stop
	hints    source.Hints
	sample   *sample // nil unless its names are one

	source  source.Source // nil once it has no more pages
	unsent  *source.Page
	pages   chan source.Page
	workers []*worker
}

// newPass chooses the source. again means that the shard has been through the database before.
func newPass(ctx context.Context, job *job, server *server, lane *pace.Lane, progress *progress, db int, again bool) *pass {
	p := &pass{job: job, server: server, lane: lane, progress: progress, db: db, rules: job.plan.Pass(db), pages: make(chan source.Page, 1)}
	p.stops = newStops(job.plan, &p.rules, job.limits)
	p.hints.OneSlot.Store(server.topology.Cluster)
	size := server.info.Keyspace[db]
	switch {
	case job.undo != nil:
		p.source = &source.Backup{Undo: job.undo, DB: db, Node: server.node, Topology: server.topology, As: job.plan.As, Again: again}
	case job.plan.List != nil:
		p.source = p.listSource()
	case job.config.Written != nil:
		written := &source.Written{Names: job.config.Written, Lane: lane, DB: db, Topology: server.topology}
		written.Confirm = anyRule(job.plan, (*rules.Rule).Deletes)
		p.source = p.gathered(written)
	case p.rules.Names != nil:
		p.source = source.NewKeys(lane, db, source.Given(p.rules.Names), p.rules.Type, server.topology)
	case p.rules.OnlyPersistent && size.Keys > 0 && size.Keys == size.WithTTL:
		job.ledger.explain("every key already has a TTL, so there was nothing to scan for")
	default:
		p.source = p.gathered(p.search(ctx))
	}
	return p
}

// search finds names by their patterns: in a sample if that will do, in the index if it can, and otherwise by a scan.
func (p *pass) search(ctx context.Context) source.Source {
	sample := p.sampleSource()
	if sample != nil {
		return sample
	}
	job, info := p.job, p.server.info
	scan := source.NewScan(p.lane, p.db, &p.rules, &p.hints)
	scan.AskSize = info.Keyspace == nil
	scan.DropRepeats = job.plan.CountsExactly()
	if info.CursorIsKey {
		scan.HoldsLast = true
		return scan
	}
	shared := job.venues.Share(scan, info)
	if job.config.Index == nil {
		return shared
	}
	seen := upstream.Sighting{Node: p.server.node, Info: info, Mark: p.server.mark}
	catalog := job.config.Index.Open(ctx, seen, p.db, p.rules.Prefixes())
	if catalog == nil {
		return shared
	}
	return source.NewIndexed(catalog, shared, p.lane, p.db, &p.rules, &p.hints)
}

func (p *pass) gathered(from source.Source) source.Source {
	// Most of the keys under such a WATCH are named by elements, and the room is needed for those that rest.
	if !p.server.topology.Cluster && anyRule(p.job.plan, (*rules.Rule).LooksTwice) {
		return from
	}
	return &source.Gatherer{From: from, Hints: &p.hints, Sharers: p.lane.Shards}
}

// crew is how many workers keep the server busy. It takes more where each spends its time waiting for the disk or the network.
func (p *pass) crew() int {
	const allWorkers = 24 // of all shards, unless there are more shards than that. Each holds a batch in memory
	wanted := 3
	switch {
	case p.job.config.Written != nil: // several such jobs overlap
		return 1
	case len(p.workers) == 0 && p.unsent.Last:
		return 1
	case p.hints.Watched.Load() && (p.job.backup != nil || !p.lane.Nearby()):
		wanted = 8
	case !p.lane.Nearby():
		wanted = 4
	}
	return max(1, min(wanted, allWorkers/p.lane.Shards()))
}

// run returns once every goroutine has stopped. The first error stops the others between steps, and a final one stops the job.
func (p *pass) run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	do := func(work func(context.Context) error) {
		defer p.job.survive()
		err := work(ctx)
		if upstream.Final(err) {
			p.job.abort(err)
		}
		if err != nil {
			stop(err)
		}
	}
	var group sync.WaitGroup
	started := 0
	startWorkers := func(n int) {
		for ; started < n; started++ {
			if started == len(p.workers) {
				p.workers = append(p.workers, newWorker(p))
			}
			w := p.workers[started]
			group.Go(func() { do(w.run) })
		}
	}
	startWorkers(len(p.workers))
	do(func(ctx context.Context) error { return p.feed(ctx, startWorkers) })
	group.Wait()
	return context.Cause(ctx)
}

func (p *pass) feed(ctx context.Context, startWorkers func(n int)) error {
	if p.source == nil {
		return nil
	}
	defer p.source.Close()
	for {
		if p.unsent == nil {
			page, err := p.source.Next(ctx)
			if err != nil {
				return err
			}
			p.unsent = &page
			p.progress.steps.Add(1)
			p.progress.total.Add(int64(page.Work.Discovered))
			p.job.ledger.found(p.db, p.rules.Rules, page.Work)
		}
		if len(p.unsent.Names) == 0 {
			p.progress.visited.Add(int64(p.unsent.Work.Visited))
		} else {
			startWorkers(p.crew())
			select {
			case p.pages <- *p.unsent:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		last := p.unsent.Last
		p.unsent = nil
		if last || p.job.limits.enough.Load() {
			p.source = nil
			close(p.pages)
			return nil
		}
	}
}

// abandon sets aside the keys that were begun. There may be no pass.
func (p *pass) abandon() {
	if p == nil {
		return
	}
	for _, w := range p.workers {
		w.queues.parkAll()
	}
}
