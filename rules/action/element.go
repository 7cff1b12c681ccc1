package action

import (
	"time"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// SecondLook is how long something must stay absent before its absence selects anything. Applications write in two commands.
const SecondLook = time.Second

// mostConfirmed bounds the other keys under one WATCH, which takes time by the square of their number.
const mostConfirmed = 100

// collection is how an elementTrim reads and edits one type of key. Its reads need no guard: the filter guards what it uses of them.
type collection interface {
	// page reads on from a position, which is zero at first.
	page(k fact.Reader, at position, turn Turn) page
	// reread returns those of the elements that are still there, as they are now, each with its index among them.
	reread(k fact.Reader, names []string, turn Turn) (elements []Element, indexes []int)
	// remove is given elements of one page, in their order.
	remove(k fact.Reader, elements []Element, length int64, turn Turn) Decision
	// mostRemoved is how many suspects a step may take.
	mostRemoved(suspects []string, length int64, turn Turn) int
}

// position is a place in a collection. Each type uses the fields that it needs.
type position struct {
	cursor string
	size   pageSize
	// For a list, index is that of the next item, and length and anchor are its length and the digests of the last items, as last seen.
	// For a stream, length is how many entries are still to be read.
	index, length int64
	anchor        []uint64
}

type page struct {
	elements []Element
	next     *position // nil after the last
	lost     bool      // the position, so the collection must be read again
	skip     safeguard.Skip
}

// elementTrim removes the elements for which a filter is true. Each step reads a page, or takes the second look at some suspects.
type elementTrim struct {
	kind       string
	collection collection
	filter     *expr.Filter
}

type elementCursor struct {
	next     *position // nil once every page has been read
	suspects suspects
	length   int64
	left     *safeguard.Skip // why some elements stay
	restarts int32
	stage    elementStage
	evidence evidence
	unjudged bool
}

type elementStage uint8

const (
	reading    elementStage = iota
	confirming              // the oldest suspects
	draining                // all of them
)

// evidence is what a collection has shown of the filter's being right about its elements.
type evidence uint8

const (
	noEvidence  evidence = iota
	passedOver           // it has none, and some elements were left for want of it
	onlyOrphans          // and those were selected by an absence
	trusted
)

func (a *elementTrim) Traits() Traits {
	return Traits{Trims: a.kind, Pages: true, Once: a.filter.MovesWithTrim(), LooksTwice: a.filter.Calls() != 0}
}

func (a *elementTrim) Decide(k fact.Reader, turn Turn) (d Decision) {
	at, begun := turn.Cursor.(elementCursor)
	if !begun {
		at.next = &position{}
		if a.filter.Calls() == 0 || k.Forces(safeguard.Orphans) || turn.Trial {
			at.evidence = trusted
		}
	}
	// After the first step, the length comes along with the other reads.
	length, known := k.Unguarded().Length()
	switch {
	case known && length == 0, !known && !begun:
		return Decision{Unjudged: at.unjudged}
	case known:
		at.length = length
	}
	switch {
	case at.stage == reading:
		d = a.read(k, &at, turn)
	case at.suspects.due() <= turn.Now: // a key that has moved comes back before its rest is over
		d = a.confirm(k, &at, turn)
	}
	if d.Skip.Why != "" {
		at.left = new(d.Skip)
	}
	if at.left != nil {
		d.Skip = *at.left
	}
	d.Unjudged = at.unjudged
	if !k.Stopped() && (at.next != nil || !at.suspects.empty()) {
		d.Then = a.chooseNext(&at, turn)
		d.Next = at
	}
	return d
}

// shifts reports whether a removal would move the place from which the reading goes on.
func (a *elementTrim) shifts() bool { return a.kind == "list" }

// read judges one page. What it selects goes at once, or becomes a suspect.
func (a *elementTrim) read(k fact.Reader, at *elementCursor, turn Turn) Decision {
	page := a.collection.page(k.Unguarded(), *at.next, turn)
	if k.Waiting() {
		return Decision{}
	}
	if page.lost {
		return at.restart()
	}
	chosen, marks := a.choose(k, page.elements, at)
	if k.Stopped() {
		return Decision{}
	}
	first := at.next.size == 0
	at.next = page.next
	switch {
	case turn.Trial:
	case at.evidence != trusted && !a.weigh(k.Looks(), at, len(chosen), first):
		if at.next == nil && at.evidence == onlyOrphans {
			return Decision{Skip: safeguard.AllOrphans}
		}
	case len(chosen) == 0:
	case a.filter.Calls() != 0:
		at.suspects = at.suspects.with(chosen, marks, turn.Now+SecondLook)
	case a.shifts():
		at.suspects = at.suspects.with(chosen, marks, turn.Now)
	default:
		d := a.collection.remove(k.Unguarded(), chosen, at.length, turn)
		if page.skip.Why != "" {
			d.Skip = page.skip
		}
		return d
	}
	return Decision{Skip: page.skip}
}

// weigh reports whether this page's choice may stand. None does before a lookup has found something, as a
// mistyped name makes an orphan of every element. What was passed over until then is read again.
func (a *elementTrim) weigh(looks fact.Looks, at *elementCursor, chosen int, first bool) bool {
	before := at.evidence
	switch {
	case looks.Found&a.filter.Calls() != 0:
		at.evidence = trusted
	case looks.Blamed&a.filter.Calls() != 0:
		at.evidence = onlyOrphans
	case chosen > 0:
		at.evidence = max(at.evidence, passedOver)
	}
	if at.evidence == passedOver && at.next == nil {
		at.evidence = trusted
	}
	if at.evidence == trusted && !first && before != noEvidence {
		at.next = &position{}
		return false
	}
	return at.evidence == trusted
}

// restart reads the collection again, as long as there is hope.
func (at *elementCursor) restart() Decision {
	const most = 100
	at.next, at.suspects = &position{}, suspects{}
	at.restarts++
	if at.restarts <= most {
		return Decision{}
	}
	at.next = nil
	return Decision{Skip: safeguard.Skip{Why: "the application moved its items faster than they could be read"}}
}

// choose tests every element though some await a lookup, so that one round trip serves them all.
func (a *elementTrim) choose(k fact.Reader, elements []Element, at *elementCursor) (chosen []Element, marks []uint32) {
	for i := range elements {
		yes, known := a.test(k, elements, i)
		switch {
		case k.Blocked():
			return nil, nil
		case k.Waiting():
		case yes:
			chosen = append(chosen, elements[i])
			marks = append(marks, a.mark(&elements[i], k.Absence()))
		case !known:
			at.unjudged = true
		}
	}
	return chosen, marks
}

func (a *elementTrim) test(k fact.Reader, elements []Element, i int) (yes, known bool) {
	e := &elements[i]
	return a.filter.Test(k, expr.Element{Row: 1 + i, Name: e.Name, Detail: e.Value, Fields: e.Fields})
}

// confirm removes those of the oldest suspects that are as they were, and lack the same as at the first look.
func (a *elementTrim) confirm(k fact.Reader, at *elementCursor, turn Turn) Decision {
	names, marks := at.suspects.oldest(max(1, mostConfirmed/max(1, a.filter.Calls().Len())))
	names = names[:a.collection.mostRemoved(names, at.length, turn)]
	elements, indexes := a.collection.reread(k.Unguarded(), names, turn)
	var confirmed []Element
	for i := range elements {
		yes, known := a.test(k, elements, i)
		at.unjudged = at.unjudged || !known
		if yes && a.mark(&elements[i], k.Absence()) == marks[indexes[i]] {
			confirmed = append(confirmed, elements[i])
		}
	}
	at.suspects = at.suspects.without(len(names))
	if k.Stopped() || len(confirmed) == 0 {
		return Decision{}
	}
	return a.collection.remove(k.Unguarded(), confirmed, at.length, turn)
}

// chooseNext reads on while the suspects wait, unless they take too much room.
func (a *elementTrim) chooseNext(at *elementCursor, turn Turn) Then {
	switch {
	case at.suspects.empty():
		at.stage = reading
	case at.stage == draining, at.next == nil:
		at.stage = draining
	case a.shifts() && turn.Crowded && at.suspects.bytes > pageBytes:
		at.stage = draining
		if !turn.Dry {
			at.next = &position{}
		}
	case !a.shifts() && (turn.Crowded || at.suspects.due() <= turn.Now):
		at.stage = confirming
	default:
		at.stage = reading
	}
	then := Then{Holds: at.suspects.bytes}
	if at.stage != reading {
		then.Wait = at.suspects.due() - turn.Now
		then.Watched = a.filter.Calls() != 0 && !turn.Dry
	}
	return then
}
