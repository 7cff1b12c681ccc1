package sweep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/rules"
)

// page is names to judge. In an undo each has its record.
type page struct {
	names   []string
	records []*record
	// scanned is when SCAN gave them, if that was lately.
	scanned time.Time
	// visited is about how many keys were looked at to find them, for the progress.
	visited int
}

// source yields a pass's pages. After an error, next goes on from the same place.
type source interface {
	next(ctx context.Context) (p page, last bool, err error)
	close()
}

// pass is one shard's way through one database. A fault loses none of its state,
// so running it again goes on with the same cursor and the same queues.
type pass struct {
	*shard
	rules.Pass
	db       int
	source   source
	pages    chan page
	unsent   *page
	drained  bool // the source has no more pages
	missing  bool // the server has no such database
	workers  []*worker
	hire     func()      // brings them up to the crew
	guarding atomic.Bool // many keys have needed WATCH
	line     sync.Mutex  // see worker.exchange
}

func newPass(sh *shard, db int) *pass {
	p := &pass{shard: sh, Pass: sh.plan.Pass(db), db: db, pages: make(chan page, 1)}
	if sh.undo != nil {
		p.source = newReplay(p)
	} else {
		p.source = &gatherer{pass: p, from: newScanner(p)}
	}
	if size := sh.info.Keyspace[db]; p.OnlyPersistent && size.Keys > 0 && size.Keys == size.WithTTL {
		sh.ledger.explain("every key already has a TTL, so there was nothing to scan for")
		p.drained = true
	}
	return p
}

// crew is how many workers keep the server busy. It takes more where each spends its time waiting for the disk or the network.
func (p *pass) crew() int {
	switch {
	case p.guarding.Load() && (p.backup != nil || !p.nearby()):
		return 8
	case !p.nearby():
		return 4
	}
	return 3
}

// run returns once every goroutine has stopped. The first error stops the others between steps.
func (p *pass) run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var group sync.WaitGroup
	do := func(work func(context.Context) error) {
		p.protect(func() {
			if err := work(ctx); err != nil {
				stop(err)
			}
		})
	}
	for _, w := range p.workers {
		group.Go(func() { do(w.run) })
	}
	p.hire = func() {
		for len(p.workers) < p.crew() {
			w := newWorker(p)
			p.workers = append(p.workers, w)
			group.Go(func() { do(w.run) })
		}
	}
	do(p.feed)
	group.Wait()
	return context.Cause(ctx)
}

func (p *pass) feed(ctx context.Context) error {
	defer p.source.close()
	for !p.drained || p.unsent != nil {
		if p.unsent == nil {
			next, last, err := p.source.next(ctx)
			if err != nil {
				return err
			}
			p.unsent, p.drained = &next, last
		}
		if len(p.unsent.names) > 0 {
			p.hire()
			select {
			case p.pages <- *p.unsent:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		} else {
			p.visited.Add(int64(p.unsent.visited))
		}
		p.unsent = nil
		if p.drained = p.drained || p.enough.Load(); p.drained {
			close(p.pages)
		}
	}
	return nil
}

// abandon sets aside the keys that were begun, for whichever pass meets them next.
func (p *pass) abandon() {
	for _, w := range p.workers {
		for _, it := range append(w.open, w.watched...) {
			w.park(it)
		}
	}
}
