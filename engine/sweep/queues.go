package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
)

// queues hold a worker's keys between steps, and take new ones from the pages.
type queues struct {
	unwatched, watched []*item
	rests              rests

	lane     *pace.Lane
	pages    <-chan source.Page
	page     source.Page
	taken    int // of its names
	route    *route
	progress *progress
}

func (q *queues) len() int { return len(q.unwatched) + len(q.watched) }

// crowded reports whether the keys hold so much between their steps that they should take on no more.
func (q *queues) crowded() bool {
	bytes := q.rests.bytes
	for _, queue := range [][]*item{q.unwatched, q.watched} {
		for _, it := range queue {
			bytes += it.Progress.Bytes()
		}
	}
	return bytes > 2*restBytes/q.lane.Crowding()
}

// push forgets what was read, because it will be stale by the key's next step. A trim fails by itself on another type.
func (q *queues) push(it *item) {
	it.Forget(it.rule.Trims() && q.route.pass.Type != "")
	if it.state.phase == watched {
		q.watched = append(q.watched, it)
	} else {
		q.unwatched = append(q.unwatched, it)
	}
}

// fill tops up one queue to that many keys. It waits only if there is nothing else to do, and leaves the queues empty only at the end.
func (q *queues) fill(ctx context.Context, watchFirst bool, keys int) error {
	for {
		err := q.topUp(ctx, watchFirst, keys)
		if err != nil || q.len() > 0 || q.rests.empty() {
			return err
		}
		if !upstream.Await(ctx, nil, q.rests.untilDue()) {
			return context.Cause(ctx)
		}
	}
}

func (q *queues) topUp(ctx context.Context, watchFirst bool, keys int) error {
	queue, enough := &q.unwatched, &q.route.limits.enough
	for q.len() < keys {
		it := q.rests.wake()
		if it == nil {
			break
		}
		if it.rule.Trims() {
			it.Type = q.route.pass.Type
		}
		q.push(it)
	}
	if watchFirst {
		// Keys left in the other queue would wait, and pile up, for as long as there are new ones.
		q.watched, q.unwatched = append(q.watched, q.unwatched...), q.unwatched[:0]
		queue = &q.watched
	}
	if enough.Load() {
		notBegun := func(it *item) bool { return it.forJob.claim < reserved }
		q.unwatched, q.watched = slices.DeleteFunc(q.unwatched, notBegun), slices.DeleteFunc(q.watched, notBegun)
	}
	bytes := 0
	for _, it := range *queue {
		bytes += it.bytes()
	}
	if q.rests.full(q.lane.Crowding()) {
		return nil
	}
	for len(*queue) < keys && bytes < stepBytes {
		if q.taken == len(q.page.Names) || enough.Load() {
			more, err := q.nextPage(ctx)
			if !more {
				return err
			}
			continue
		}
		if it := q.route.admit(&q.page, q.taken); it != nil {
			*queue = append(*queue, it)
			bytes += it.bytes()
		}
		q.taken++
	}
	return nil
}

func (q *queues) nextPage(ctx context.Context) (more bool, err error) {
	q.progress.visited.Add(int64(q.page.Work.Visited))
	q.page, q.taken = source.Page{}, 0
	if q.len() > 0 {
		select {
		case q.page, more = <-q.pages:
		default:
		}
		return more, nil
	}
	var due <-chan time.Time
	if !q.rests.empty() {
		due = time.After(q.rests.untilDue())
	}
	select {
	case q.page, more = <-q.pages:
		return more, nil
	case <-due:
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// takeBatch moves as many keys as may go together from the front of a queue to batch.
func takeBatch(batch []*item, queue *[]*item, most int, oneSlot bool) []*item {
	n := 0
	for _, it := range *queue {
		if it.state.company > 0 {
			most = min(most, it.state.company)
		}
		if n >= most || oneSlot && n > 0 && upstream.Slot(it.Name) != upstream.Slot((*queue)[0].Name) {
			break
		}
		n++
	}
	batch = append(batch[:0], (*queue)[:n]...)
	*queue = slices.Delete(*queue, 0, n)
	return batch
}

// parkAll sets aside the keys that were begun, for whichever pass meets them next.
func (q *queues) parkAll() {
	for !q.rests.empty() {
		it, _ := q.rests.take()
		it.state = it.state.after(keyEvent{kind: unreachable})
		q.route.park(it)
	}
	for _, it := range slices.Concat(q.unwatched, q.watched) {
		it.state = it.state.after(keyEvent{kind: unreachable})
		q.route.park(it)
	}
}
