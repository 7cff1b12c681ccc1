package action

import (
	"cmp"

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
	case removed > Step && !oppositeEnds:
		start, stop, at = step(at, n)
		removed = a.removes(start, stop, n)
		at.goal = goal(n - removed)
		d.Next = at
	}
	d.Edit = trim(removed, n, command, k.Name(), itoa(start), itoa(stop))
	return d
}

// removes is how many of n elements the command would remove, as Redis counts ranks.
func (a *rankTrim) removes(start, stop, n int64) int64 {
	if start < 0 {
		start += n
	}
	if stop < 0 {
		stop += n
	}
	span := max(0, min(stop, n-1)-max(start, 0)+1)
	if a.kind == "list" {
		return n - span
	}
	return span
}

// listStep returns the range that the next LTRIM keeps. An end that is given by how many
// to keep goes first, because it counts from the other end, which must still be whole.
func listStep(at rankCursor, n int64) (from, to int64, next rankCursor) {
	start, stop := at.start, at.stop
	next = at
	switch {
	case stop >= 0 && n > stop+1:
		last := max(stop, at.goal.from(n)-1-Step)
		if last == stop {
			next.stop = -1
		}
		return 0, last, next
	case start < 0 && n > -start:
		keep := max(-start, at.goal.from(n)-Step)
		if keep == -start {
			next.start = 0
		}
		return -keep, -1, next
	case start > 0:
		drop := min(start, Step)
		next.start, next.stop = min(start, n)-drop, min(stop, -1)
		return drop, -1, next
	}
	drop := min(-stop-1, Step)
	next.start, next.stop = 0, max(stop, -n-1)+drop
	return 0, -drop - 1, next
}

// zsetStep returns the range that the next ZREMRANGEBYRANK removes.
func zsetStep(at rankCursor, n int64) (from, to int64, next rankCursor) {
	start, stop := at.start, at.stop
	next = at
	switch {
	case start >= 0 && stop < 0:
		return start, min(stop, start+Step-at.goal.from(n)-1), next
	case start >= 0:
		next.stop = min(stop, n-1) - Step
		return start, start + Step - 1, next
	}
	next.start = max(start, -n) + Step
	return stop - Step + 1, stop, next
}
