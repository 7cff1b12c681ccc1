package rules

import "strconv"

// Step is the most elements that one write aims to remove: well under a millisecond of the server's time.
const Step = 1000

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// trim sets the edit to a command that removes some of the key's length elements.
func (k *Key) trim(elements, length int64, args ...string) {
	k.Edit = Edit{Op: OpTrim, Args: args, Elements: elements, Empties: elements >= length, Rests: k.Edit.Rests}
}

// again makes the key come round for another step, and returns what that step starts from.
func (k *Key) again() *Progress {
	k.More, k.next = true, new(*k.Progress)
	return k.next
}

// walked is the length to step down from. It never rises, so a fast writer cannot keep a trim going for ever.
func (k *Key) walked(length int64) int64 {
	if k.Progress.length > 0 {
		return min(length, k.Progress.length)
	}
	return length
}

// rankTrim is LTRIM, which keeps a range of ranks, or ZREMRANGEBYRANK, which removes one.
//
// Each step counts from the same end as the whole command does, so whatever is pushed or
// popped meanwhile, it removes only what the whole command would remove at that moment.
type rankTrim struct {
	kind        string
	start, stop *number
}

func parseRankTrim(kind string) func(*parser, []string) error {
	return func(p *parser, v []string) (err error) {
		a := &rankTrim{kind: kind}
		p.action = a
		if a.start, err = p.number(&v[0], true); err == nil {
			a.stop, err = p.number(&v[1], true)
		}
		return err
	}
}

func (a *rankTrim) traits() traits {
	start, stop := a.start.value, a.stop.value
	settles := start >= 0 && stop < 0 || start > stop && (start < 0) == (stop < 0)
	if a.kind == "list" {
		settles = start == 0 && stop >= -1 || start < 0 && stop == -1
	}
	return traits{trims: a.kind, once: !settles || a.start.expr != nil || a.stop.expr != nil}
}

func (a *rankTrim) decide(j *Judge, k *Key) {
	start, stop := k.Progress.start, k.Progress.stop
	if k.Progress.Steps == 0 {
		from, to, ok := j.bounds(a.start, a.stop)
		if !ok {
			return
		}
		start, stop = int64(from), int64(to)
	}
	n, ok := j.length()
	if !ok {
		return
	}
	name, removed := "zremrangebyrank", span(start, stop, n)
	if a.kind == "list" {
		name, removed = "ltrim", n-removed
	}
	switch {
	case removed == 0:
		return
	case removed <= Step:
	case start < 0 && stop >= 0:
		if j.tooBig("the ranks count from opposite ends of a huge key") {
			return
		}
	case a.kind == "list":
		start, stop = listStep(k, start, stop, n)
		removed = n - span(start, stop, n)
	default:
		start, stop = zsetStep(k, start, stop, n)
		removed = span(start, stop, n)
	}
	if k.More {
		k.next.length = n - removed
	}
	k.trim(removed, n, name, k.Name, itoa(start), itoa(stop))
}

// span is how many of n elements lie from start to stop, as Redis counts ranks.
func span(start, stop, n int64) int64 {
	if start < 0 {
		start += n
	}
	if stop < 0 {
		stop += n
	}
	return max(0, min(stop, n-1)-max(start, 0)+1)
}

// listStep returns the range that the next LTRIM keeps. An end that is given by how many
// to keep goes first, because it counts from the other end, which must still be whole.
func listStep(k *Key, start, stop, n int64) (int64, int64) {
	next := k.again()
	next.start, next.stop = start, stop
	switch {
	case stop >= 0 && n > stop+1:
		last := max(stop, k.walked(n)-1-Step)
		if last == stop {
			next.stop = -1
		}
		return 0, last
	case start < 0 && n > -start:
		keep := max(-start, k.walked(n)-Step)
		if keep == -start {
			next.start = 0
		}
		return -keep, -1
	case start > 0:
		drop := min(start, Step)
		next.start, next.stop = min(start, n)-drop, min(stop, -1)
		return drop, -1
	}
	drop := min(-stop-1, Step)
	next.start, next.stop = 0, max(stop, -n-1)+drop
	return 0, -drop - 1
}

// zsetStep returns the range that the next ZREMRANGEBYRANK removes.
func zsetStep(k *Key, start, stop, n int64) (int64, int64) {
	next := k.again()
	next.start, next.stop = start, stop
	switch {
	case start >= 0 && stop < 0:
		return start, min(stop, start+Step-k.walked(n)-1)
	case start >= 0:
		next.stop = min(stop, n-1) - Step
		return start, start + Step - 1
	}
	next.start = max(start, -n) + Step
	return stop - Step + 1, stop
}

// listRemove is LREM. The server walks the list for it, so a long list has no short step.
type listRemove struct {
	count *number
	value string
}

const longList = 20_000

func parseListRemove(p *parser, v []string) (err error) {
	v[1] = p.fill(v[1], literal)
	a := &listRemove{value: v[1]}
	p.action = a
	a.count, err = p.number(&v[0], true)
	return err
}

func (a *listRemove) traits() traits {
	return traits{trims: "list", once: a.count.expr != nil || a.count.value != 0}
}

func (a *listRemove) decide(j *Judge, k *Key) {
	count, left := k.Progress.start, k.Progress.stop
	n, ok := j.length()
	if !ok || n == 0 {
		return
	}
	if k.Progress.Steps == 0 {
		value, _, ok := j.bounds(a.count, a.count)
		if !ok || n > longList && j.tooBig("LREM would walk a list of over 20,000 elements") {
			return
		}
		count = int64(value)
		found, ok := j.read(n/10, "lpos", k.Name, a.value, "count", itoa(max(count, -count)))
		if left = int64(len(found.Items)); !ok || left == 0 {
			return
		}
	}
	removed := min(left, Step)
	if left > Step {
		next := k.again()
		next.start, next.stop = count, left-removed
	}
	if count < 0 {
		count = -removed
	} else if count > 0 || k.More {
		count = removed
	}
	k.trim(removed, n, "lrem", k.Name, itoa(count), a.value)
}
