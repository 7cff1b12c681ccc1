package action

import (
	"cmp"
	"slices"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// rankTrim is LTRIM, which keeps a range of ranks, or ZREMRANGEBYRANK, which removes one.
//
// Each step counts from the same end as the whole command does, so whatever is pushed or
// popped meanwhile, it removes only what the whole command would remove at that moment.
type rankTrim struct {
	kind        string
	start, stop expr.Number
}

// rankCursor is what is left of the command.
type rankCursor struct {
	start, stop int64
	goal        goal
	stride      stride
}

// RankTrim reads LTRIM for a list, or ZREMRANGEBYRANK for a zset.
func RankTrim(kind string) Parser {
	return func(scope *expr.Scope, v []string) (Action, error) {
		start, errStart := scope.Whole(&v[0])
		stop, errStop := scope.Whole(&v[1])
		return &rankTrim{kind, start, stop}, cmp.Or(errStart, errStop)
	}
}

func (a *rankTrim) Traits() Traits {
	start, startFixed := a.start.Fixed()
	stop, stopFixed := a.stop.Fixed()
	settles := start >= 0 && stop < 0 || start > stop && (start < 0) == (stop < 0)
	if a.kind == "list" {
		settles = start == 0 && stop >= -1 || start < 0 && stop == -1
	}
	return Traits{Trims: a.kind, Once: !settles || !startFixed || !stopFixed}
}

func (a *rankTrim) Decide(k fact.Reader, turn Turn) (d Decision) {
	at, begun := turn.Cursor.(rankCursor)
	if !begun {
		start, stop, known := bounds(k, a.start, a.stop)
		if !known {
			return Decision{Unknown: true}
		}
		at = rankCursor{start: int64(start), stop: int64(stop)}
	}
	n, ok := k.Unguarded().Length() // it only sizes the step
	start, stop := at.start, at.stop
	removed := a.removes(start, stop, n)
	command, step := "zremrangebyrank", zsetStep
	if a.kind == "list" {
		command, step = "ltrim", listStep
	}
	oppositeEnds := start < 0 && stop >= 0
	switch {
	case !ok || removed == 0:
		return Decision{}
	case removed > Step && oppositeEnds && !k.Forces(safeguard.Big):
		return Decision{Skip: safeguard.TooBig("the ranks count from opposite ends of a huge key")}
	}
	size := at.stride.size(turn.Recall)
	stepped := removed > size && !oppositeEnds
	if turn.Recall == RecallAll {
		// A record is of bounded size, whatever has been pushed since the last step, and of one end of a list.
		stepped = removed > size || a.kind == "list" && start != 0 && stop != -1
		at.goal = goal(max(at.goal.from(n), n-3*size))
		if oppositeEnds {
			at.start = max(0, n+start)
		}
	}
	next := at
	if stepped {
		start, stop, next = step(at, n, size)
		removed = a.removes(start, stop, n)
	}
	d.Edit = trim(removed, n, command, k.Name(), itoa(start), itoa(stop))
	switch turn.Recall {
	case RecallFew: // of the whole command, so that a preview of a big key shows where the cut is
		d.Inverse = &Removal{Kind: a.kind, Length: n, Elements: a.firstRemoved(k.Unguarded(), at, n, min(few, removed))}
	case RecallAll:
		a.recall(k.Unguarded(), &d, rankCursor{start: start, stop: stop, stride: at.stride}, n)
	}
	if stepped {
		next.goal, next.stride = goal(n-removed), at.stride.after(d.Inverse)
		d.Next = next
	}
	return d
}

// recall reads what the step's command removes from n elements.
func (a *rankTrim) recall(k fact.Reader, d *Decision, step rankCursor, n int64) {
	d.Inverse = &Removal{Kind: a.kind, Length: n}
	if a.kind == "list" {
		recallEnd(k, d, step)
		return
	}
	name, start, stop := k.Name(), itoa(step.start), itoa(step.stop)
	d.Inverse.Elements = elementsOf(step.stride.read(k, d.Edit.Elements, "zrange", name, start, stop, "withscores").Items, 2)
	d.Witness = &Witness{Stash: func(to string) []string { return []string{"zrangestore", to, name, start, stop} }}
}

// firstRemoved reads the lowest ranks that the command removes, as far as they are in one run.
func (a *rankTrim) firstRemoved(k fact.Reader, at rankCursor, n, count int64) []Element {
	command, first := "zrange", max(0, absolute(at.start, n))
	switch {
	case a.kind == "zset":
	case first == 0:
		command, first = "lrange", max(0, absolute(at.stop, n)+1)
	default:
		command, first, count = "lrange", 0, min(count, first)
	}
	// A user who may trim need not be allowed to read.
	found, _ := k.Ask(fact.Read{Args: []string{command, k.Name(), itoa(first), itoa(first + count - 1)}, Weight: few, Optional: true})
	return elementsOf(found.Items, 1)
}

// recallEnd reads the items that an LTRIM cuts off one end, with their neighbour.
func recallEnd(k fact.Reader, d *Decision, step rankCursor) {
	r, name := d.Inverse, k.Name()
	r.Tail = step.start == 0
	from, to := int64(0), step.start
	if r.Tail {
		from, to = step.stop, -1
	}
	r.Elements = elementsOf(step.stride.read(k, d.Edit.Elements, "lrange", name, itoa(from), itoa(to)).Items, 1)
	if !r.Tail {
		slices.Reverse(r.Elements)
	}
	if d.Edit.Empties {
		return
	}
	r.cutAt(r.Elements)
	// Only a cut that is given by how many to keep is sure to leave a neighbour.
	order, neighbour := "asc", step.stop
	if !r.Tail {
		order, neighbour = "desc", -step.start-1
	}
	if neighbour >= 0 {
		d.Witness = &Witness{Stash: func(to string) []string {
			return []string{"sort", name, "by", "nosort", order, "limit", itoa(neighbour), "-1", "store", to}
		}}
	}
}

// absolute counts a rank from the first of n elements.
func absolute(rank, n int64) int64 {
	if rank < 0 {
		return rank + n
	}
	return rank
}

// removes is how many of n elements the command would remove, as Redis counts ranks.
func (a *rankTrim) removes(start, stop, n int64) int64 {
	span := max(0, min(absolute(stop, n), n-1)-max(absolute(start, n), 0)+1)
	if a.kind == "list" {
		return n - span
	}
	return span
}

// listStep returns the range that the next LTRIM keeps. An end that is given by how many
// to keep goes first, because it counts from the other end, which must still be whole.
func listStep(at rankCursor, n, size int64) (from, to int64, next rankCursor) {
	start, stop := at.start, at.stop
	next = at
	switch {
	case stop >= 0 && n > stop+1:
		last := max(stop, at.goal.from(n)-1-size)
		if last == stop {
			next.stop = -1
		}
		return 0, last, next
	case start < 0 && n > -start:
		keep := max(-start, at.goal.from(n)-size)
		if keep == -start {
			next.start = 0
		}
		return -keep, -1, next
	case start > 0:
		drop := min(start, size)
		next.start, next.stop = min(start, n)-drop, min(stop, -1)
		return drop, -1, next
	}
	drop := min(-stop-1, size)
	next.start, next.stop = 0, max(stop, -n-1)+drop
	return 0, -drop - 1, next
}

// zsetStep returns the range that the next ZREMRANGEBYRANK removes.
func zsetStep(at rankCursor, n, size int64) (from, to int64, next rankCursor) {
	start, stop := at.start, at.stop
	next = at
	switch {
	case start >= 0 && stop < 0:
		return start, min(stop, start+size-at.goal.from(n)-1), next
	case start >= 0:
		next.stop = min(stop, n-1) - size
		return start, start + size - 1, next
	}
	next.start = max(start, -n) + size
	return stop - size + 1, stop, next
}
