package action

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

const (
	// anchorItems mark the end of a page. The next one is read from before them, to find them again wherever pops and pushes have moved them.
	anchorItems = 8
	// stepWalk is about how many items the LREMs of one step may walk past.
	stepWalk = 2 * longList
)

// listItems is a list. Items are removed by their values, so none but those that were judged can go, however the list moves.
type listItems struct{}

// ListDelete reads LDEL.
func ListDelete(scope *expr.Scope, v []string) (Action, error) {
	filter, err := scope.Filter(&v[0], "value")
	return &elementTrim{"list", listItems{}, filter}, err
}

func (listItems) page(k fact.Reader, at position, turn Turn) (p page) {
	length, known := k.Length()
	if known && length > longList && !k.Forces(safeguard.Big) {
		return page{skip: safeguard.TooBig("LDEL would walk a list of over 20,000 items")}
	}
	count := at.size.count()
	overlap := min(at.index, int64(len(at.anchor))+count)
	from, span := at.index-overlap, overlap+count
	reply, _ := k.Read(span, "lrange", k.Name(), itoa(from), itoa(from+span-1))
	if k.Blocked() {
		return p
	}
	window := elementsOf(reply.Items, 1)
	digests := make([]uint64, len(window))
	for i := range window {
		digests[i] = xxhash.Sum64String(window[i].Name)
	}
	start, found := at.resume(digests, int(overlap), length, turn.Dry)
	if !found && from > 0 {
		return page{lost: true}
	}
	p.elements = window[start:]
	if int64(len(window)) == span {
		p.next = &position{
			size:  at.size.resized(reply.Bytes()*count/span, 400),
			index: from + span, length: length, anchor: digests[max(0, len(digests)-anchorItems):],
		}
	}
	return p
}

// resume finds the first item of a window that has not been read yet, which would be the expected one if the list had not moved.
// Where equal items leave a doubt it goes back, as it is safe to read an item twice.
func (at position) resume(window []uint64, expected int, length int64, dry bool) (start int, found bool) {
	var ends []int
	for end := len(at.anchor); end <= len(window) && at.anchor != nil; end++ {
		if slices.Equal(window[end-len(at.anchor):end], at.anchor) {
			ends = append(ends, end)
		}
	}
	switch {
	case len(ends) == 0:
		return 0, false
	case len(ends) == 1:
		return ends[0], true
	case dry && length == at.length && slices.Contains(ends, expected):
		return expected, true // it would count them twice
	}
	return 0, at.length-length <= int64(expected)
}

// mostRemoved counts values, each of which takes an LREM. On a busy list, BACKUP can witness only one.
func (listItems) mostRemoved(suspects []string, length int64, turn Turn) int {
	most := int(max(1, stepWalk/max(1, length)))
	if turn.Busy && turn.Recall == RecallAll {
		most = 1
	}
	values := map[string]bool{}
	for i, value := range suspects {
		values[value] = true
		if len(values) > most {
			return i
		}
	}
	return len(suspects)
}

// reread asks only for BACKUP, which must not record an item that has been popped meanwhile.
func (listItems) reread(k fact.Reader, values []string, turn Turn) (elements []Element, indexes []int) {
	if turn.Recall != RecallAll {
		return named(values)
	}
	length, _ := k.Length()
	order, counts := countValues(values)
	for _, value := range order {
		there, _ := k.Read(1+length/itemsPerWeight, findItems(k.Name(), value, counts[value])...)
		counts[value] = int64(len(there.Items))
	}
	for i, value := range values {
		if counts[value] > 0 {
			counts[value]--
			elements, indexes = append(elements, Element{Name: value}), append(indexes, i)
		}
	}
	return elements, indexes
}

func countValues(values []string) (order []string, counts map[string]int64) {
	counts = map[string]int64{}
	for _, value := range values {
		if counts[value] == 0 {
			order = append(order, value)
		}
		counts[value]++
	}
	return order, counts
}

func (listItems) remove(k fact.Reader, items []Element, length int64, turn Turn) (d Decision) {
	order, counts := countValues(namesOf(items))
	var commands [][]string
	for _, value := range order {
		commands = append(commands, []string{"lrem", k.Name(), itoa(counts[value]), value})
	}
	last := len(commands) - 1
	// Items that were read twice may outnumber the list.
	d.Edit = trim(min(int64(len(items)), length), length, commands[last]...)
	d.Edit.Ahead, d.Edit.AheadCounts = commands[:last], last > 0
	d.Edit.Walks = int64(len(commands)) * length / itemsPerWeight
	d.Edit.OnlyNamed = turn.Recall != RecallAll
	d.Inverse = &Removal{Kind: "list", Length: length, Inside: true, Elements: items}
	if turn.Recall == RecallAll {
		slices.Reverse(items) // they return on the head
		d.Witness = &Witness{Read: findItems(k.Name(), order[0], counts[order[0]])}
	}
	return d
}
