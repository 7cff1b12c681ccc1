package sweep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// stepWeight is about how many elements one round trip may have the server handle, over all its keys.
const stepWeight = 2 * action.Step

// typeLife is how long after SCAN has given a key its type need not be read again.
const typeLife = 5 * time.Millisecond

// chain is the most guarded steps in one turn.
const chain = 8

// worker takes keys through the pipeline, a batch in each step, on its own connection.
type worker struct {
	*pass
	wire     wire
	judge    rules.Judge
	strategy strategy
	tally    tally

	mixed bool // some rules are dry_run and some are not
	// solo means that reading a key spoils its idle time, so it gets one try, alone under WATCH.
	solo bool

	page             page
	open, watched    []*item // queues: to be judged freely, and under WATCH
	free             []*item
	size, guarded    sizer
	rest             time.Duration // that RATE asks for before the next step
	budget           byteBudget
	heavy            bool // the last step was
	rounds           int  // of reads, in the last guarded step that wrote
	room             room
	neighboursRead   time.Time
	warnedOfEviction bool

	// Of the current step.
	batch, writes     []*item
	watching, inMulti bool
	deferred          int
	fault             error
	fetches, remote   []fetch
	pending           pending
}

func newWorker(p *pass) *worker {
	w := &worker{pass: p, wire: wire{pass: p}, solo: p.spoilsIdle()}
	w.size = sizer{now: 50, least: 1, most: 1000}
	// WATCH takes time by the square of the number of keys, which only a long round trip or a disk sync repays.
	if w.guarded = (sizer{now: 25, least: 1, most: 128}); p.nearby() && p.backup != nil {
		w.guarded.most = 80
	} else if p.nearby() {
		w.guarded.most = 48
	}
	w.judge = rules.Judge{Can: p.can, Dry: p.plan.Dry, Trial: p.trial, MayTouch: !p.plan.Dry && !p.uses(fact.Idle), BackupKeep: p.config.BackupKeep}
	w.budget = byteBudget{keys: int(w.size.now), growth: 4}
	if p.anyRule((*rules.Rule).ReadsContent) {
		w.budget.keys = 1
	}
	w.rounds = 1
	w.mixed = p.anyRule(func(r *rules.Rule) bool { return !r.DryRun })
	w.tally.rules = make([]Counts, len(p.Rules))
	return w
}

func (w *worker) run(ctx context.Context) error {
	defer w.wire.close()
	defer w.ledger.take(w.pass, &w.tally)
	for {
		if err := w.fill(ctx); err != nil || len(w.open)+len(w.watched) == 0 {
			return err
		}
		if w.rest > 0 {
			if err := w.gate.wait(ctx, WaitRate, w.rest); err != nil {
				return err
			}
			w.rest = 0
		}
		if err := w.turn(ctx); err != nil {
			return err
		}
		w.steps.Add(1)
		if w.trial {
			w.noteSampled()
		}
		w.ledger.take(w.pass, &w.tally)
		w.strategy.revise(w)
	}
}

// noteSampled ends a trial once it has seen some keys of every rule.
func (w *worker) noteSampled() {
	for at, counts := range w.tally.rules {
		if counts.Matched > 0 {
			w.sampled[w.Rules[at]].Store(true)
		}
	}
	for i := range w.sampled {
		if !w.sampled[i].Load() {
			return
		}
	}
	w.enough.Store(true)
}

// fill tops up a queue from the pages. It waits for a page only if there is nothing else to do.
func (w *worker) fill(ctx context.Context) error {
	queue, size := &w.open, w.size.get(w.PageMax)
	if w.strategy.watchFirst {
		// Keys left in the other queue would wait, and pile up, for as long as there are new ones.
		w.watched, w.open = append(w.watched, w.open...), w.open[:0]
		queue, size = &w.watched, chain*w.guarded.get(w.PageMax)
	}
	if w.enough.Load() {
		unbegun := func(it *item) bool { return !it.job.reserved }
		w.open, w.watched = slices.DeleteFunc(w.open, unbegun), slices.DeleteFunc(w.watched, unbegun)
	}
	visited, held := 0, 0
	for _, it := range *queue {
		held += it.bytes()
	}
	defer func() { w.visited.Add(int64(visited)) }()
	for len(*queue) < size && held < stepBytes {
		if len(w.page.names) == 0 || w.enough.Load() {
			w.visited.Add(int64(visited))
			visited = 0
			if more, err := w.nextPage(ctx); !more {
				return err
			}
			continue
		}
		var record *record
		if w.page.records != nil {
			record, w.page.records = w.page.records[0], w.page.records[1:]
		}
		if it := w.admit(w.page.names[0], record); it != nil {
			*queue, held = append(*queue, it), held+it.bytes()
		}
		w.page.names[0] = ""
		share := w.page.visited / len(w.page.names)
		visited, w.page.visited, w.page.names = visited+share, w.page.visited-share, w.page.names[1:]
	}
	return nil
}

func (w *worker) nextPage(ctx context.Context) (more bool, err error) {
	if len(w.open)+len(w.watched) > 0 {
		select {
		case w.page, more = <-w.pages:
		default:
		}
		return more, nil
	}
	select {
	case w.page, more = <-w.pages:
		return more, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// turn takes one batch through the gate and one step. Guarded batches are small, so several
// go in one turn, and the writes of each share a round trip with the reads of the next.
func (w *worker) turn(ctx context.Context) error {
	turn, err := w.enter(ctx, &w.wire)
	if err != nil {
		return err
	}
	defer turn.leave()
	if w.heavy {
		w.target.heavy <- struct{}{}
		defer func() { <-w.target.heavy }()
	}
	release, err := w.lookForRoom(turn.info)
	defer release()
	if err != nil {
		return err
	}
	w.refreshJudge(turn.info)
	queue, size := &w.open, &w.size
	if w.judge.Guarded = len(w.watched) > 0; w.judge.Guarded {
		queue, size = &w.watched, &w.guarded
	}
	w.fault = nil
	for steps, more := 1, true; more; steps++ {
		n := w.batchSize(*queue, min(size.get(w.PageMax), w.budget.keys))
		w.batch = append(w.batch[:0], (*queue)[:n]...)
		*queue = slices.Delete(*queue, 0, n)
		w.writes, w.deferred = w.writes[:0], 0

		w.step()

		more = w.judge.Guarded && len(*queue) > 0 && steps < chain && w.fault == nil && w.rest == 0 &&
			!w.enough.Load() && ctx.Err() == nil && w.gate.held() == nil
		w.budget.learn(n, w.wire.moved, stepBytes)
		w.heavy, w.wire.moved = w.wire.moved > heavyBytes, 0
		more = more && !w.heavy
		if !more {
			w.send()
		}
		if turn.teach(size, n); w.deferred > 0 {
			size.now = max(1, float64(n-w.deferred))
		}
	}
	if w.fault != nil {
		w.wire.Close() // it may be left in MULTI, under WATCH, or out of step
	}
	return w.fault
}

// refreshJudge keeps what the judge knows beyond one key from growing old.
func (w *worker) refreshJudge(info upstream.Info) {
	w.judge.Can.FieldTTLs = info.Keyspace[w.db].WithFieldTTLs > 0 || w.features.Has(upstream.FieldTTLs)
	if time.Since(w.neighboursRead) > time.Second {
		w.judge.ForgetNeighbours()
		w.neighboursRead = time.Now()
	}
}

// batchSize is how many keys from the front of the queue may go together.
func (w *worker) batchSize(queue []*item, most int) int {
	slot := -1
	if w.judge.Guarded && w.oneSlot.Load() {
		slot = upstream.Slot(queue[0].Name)
	}
	for n, it := range queue {
		if it.crowd > 0 {
			most = min(most, it.crowd)
		}
		if n >= most || slot >= 0 && upstream.Slot(it.Name) != slot {
			return n
		}
	}
	return len(queue)
}

// step judges and fetches in turn until every key of the batch is decided, then commits.
// Each key leaves it finished, parked or back in a queue.
func (w *worker) step() {
	// SCAN's word on the type is good for no longer than a read of it would be, and never under WATCH. A trim fails by itself on another type.
	oldest, expected := time.Now().Add(-typeLife), w.rounds
	for _, it := range w.batch {
		if w.Type != "" && (w.judge.Guarded || it.scanned.Before(oldest)) && !w.rule(it).Trims() {
			it.Forget(false)
		}
		expected = max(expected, it.rounds)
	}
	var writeWeight, readBytes int64
	first, round := w.batch[0], 0
	for active := w.batch; len(active) > 0; {
		var readWeight int64
		waiting := active[:0]
		for _, it := range active {
			switch verdict := w.decide(it, &writeWeight); {
			case verdict != rules.Waiting:
			case w.inMulti:
				it.rounds = round + 1
				w.requeue(it)
			case w.solo && !w.judge.Guarded && it.Want&fact.Touching != 0:
				w.guard(it)
			case it != first && readBytes+fetchBytes(it) > 2*stepBytes:
				w.putOff(it)
			case w.fits(it, &readWeight, fetchWeight(it)):
				waiting, readBytes = append(waiting, it), readBytes+fetchBytes(it)
			}
		}
		if len(waiting) > 0 {
			round++
		}
		// A key that is alone for its idle time gets no second try, so its last round is not guessed.
		active = w.fetch(waiting, w.judge.Guarded && round == expected && !w.solo)
	}
	if w.watching && len(w.writes) > 0 {
		w.rounds = round
	}
	w.commit()
}

// decide takes the key through its rules until it needs a fact. Any other verdict means that it has been passed on.
func (w *worker) decide(it *item, weight *int64) rules.Verdict {
	for {
		if w.protects(it.Name, it.Saved) {
			w.spare(it)
			return rules.Rejected
		}
		r := w.rule(it)
		verdict := rules.Rejected
		if !w.trial || !w.sampled[w.index(it)].Load() {
			verdict = w.judge.Decide(r, &it.Key)
		}
		if verdict == rules.Selected && it.Dump != "" && it.Saved == nil {
			w.checkRestorable(it)
		}
		writes := verdict == rules.Selected && it.Edit.Op != action.OpNone
		needsGuard := writes && !w.plan.Dry && !r.DryRun && it.Edit.NeedsGuard(w.can)
		if writes && w.refusesGuards && !r.DryRun && it.Edit.NeedsGuard(w.can) {
			w.ledger.lose(0, errors.New("the real run would fail: "+needsMulti))
		}
		it.guarded = it.guarded || needsGuard && w.watching
		switch {
		case verdict == rules.Waiting:
			return verdict
		case w.trial && it.Skip.Guard == safeguard.Units:
			w.fault = w.fatal(errors.New("refused, for " + text.Brief(it.Name) + ": " + it.Skip.Why))
			return verdict
		case needsGuard && !w.watching:
			w.guard(it)
			return verdict
		case writes || verdict == rules.Selected && !r.Writes():
			if writes && !(w.fits(it, weight, editWeight(it)) && w.hasRoom(it)) {
				return verdict
			}
			if !w.reserve(it) {
				if w.nextRule(it, false) {
					continue
				}
				return verdict
			}
			if !w.pay(it) {
				w.putOff(it)
				return verdict
			}
			if writes {
				w.writes = append(w.writes, it)
				return verdict
			}
		case verdict == rules.Selected && it.More:
			w.advance(it)
			return verdict
		}
		w.count(it, verdict)
		if !w.nextRule(it, false) {
			return verdict
		}
	}
}

// checkRestorable keeps BACKUP from accepting a value that the server would not take back.
func (w *worker) checkRestorable(it *item) {
	const why = "the server would not take a RESTORE of its size; raise proto-max-bulk-len and client-query-buffer-limit"
	switch op := it.Edit.Op; {
	case op != action.OpUnlink && op != action.OpExpireAt || w.canRestore(it):
	case op == action.OpUnlink:
		it.Edit, it.Skip = action.Edit{}, safeguard.Skip{Why: "BACKUP could not be undone, because " + why}
	default:
		it.Dump, it.Note = "", action.ValueNotKept(why)
	}
}

// guard has the key read again under WATCH. RATE is paid first, so that it is not put off after that reading.
func (w *worker) guard(it *item) {
	if !w.pay(it) {
		w.putOff(it)
		return
	}
	if it.guarded = true; w.solo {
		it.crowd = 1
	}
	w.requeue(it)
}

// fits adds weight to what a round trip has taken on, or puts the key off. The first key always fits.
func (w *worker) fits(it *item, taken *int64, weight int64) bool {
	if *taken > 0 && *taken+weight > stepWeight {
		w.putOff(it)
		return false
	}
	*taken += weight
	return true
}

func (w *worker) putOff(it *item) {
	w.deferred++
	w.requeue(it)
}

// advance sends a big key round for its next step.
func (w *worker) advance(it *item) {
	it.Advance()
	it.tries, it.guarded, it.crowd = 0, false, 0 // what the first step rested on does not bind the next
	w.requeue(it)
}

// requeue forgets what was read, because it will be stale by the key's next step.
func (w *worker) requeue(it *item) {
	it.Forget(w.Type != "" && w.rule(it).Trims())
	if it.guarded {
		w.watched = append(w.watched, it)
	} else {
		w.open = append(w.open, it)
	}
}
