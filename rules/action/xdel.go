package action

import (
	"cmp"
	"slices"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
)

// streamEntries is a stream. An entry never changes, so its id stands for it.
type streamEntries struct {
	groups consumers
}

// StreamDelete reads XDEL.
func StreamDelete(scope *expr.Scope, v []string) (Action, error) {
	filter, err := scope.Filter(&v[0], expr.EntryID)
	return &elementTrim{"stream", &streamEntries{}, filter}, err
}

// page reads no more entries than the stream had at first, so that a fast writer cannot keep it going for ever.
func (*streamEntries) page(k fact.Reader, at position, _ Turn) (p page) {
	if at.cursor == "" {
		at.length, _ = k.Length()
	}
	count := at.size.count()
	reply, _ := k.Read(4*count, "xrange", k.Name(), cmp.Or(at.cursor, "-"), "+", "count", itoa(count))
	p.elements = entriesOf(reply.Items)
	if int64(len(p.elements)) == count && count < at.length {
		last, _ := parseStreamID(p.elements[count-1].Name)
		p.next = &position{cursor: last.next().String(), size: at.size.after(reply), length: at.length - count}
	}
	return p
}

func (*streamEntries) mostRemoved(suspects []string, _ int64, _ Turn) int { return len(suspects) }

func (*streamEntries) reread(k fact.Reader, ids []string, _ Turn) (elements []Element, indexes []int) {
	reply, _ := k.Read(Step, "xrange", k.Name(), ids[0], ids[len(ids)-1])
	for _, entry := range entriesOf(reply.Items) {
		index := slices.Index(ids, entry.Name)
		if index >= 0 {
			elements, indexes = append(elements, entry), append(indexes, index)
		}
	}
	return elements, indexes
}

func (s *streamEntries) remove(k fact.Reader, entries []Element, length int64, turn Turn) (d Decision) {
	for _, group := range s.groups.list(k) {
		needs := group.needs(k, entries)
		before := len(entries)
		entries = slices.DeleteFunc(entries, needs)
		if len(entries) < before {
			d.Skip = group.holdsBack()
		}
		if len(entries) == 0 {
			return d
		}
	}
	d.Inverse = &Removal{Kind: "stream", Length: length, Inside: true, Elements: entries}
	d.Edit = d.Inverse.byName("xdel", k.Name())
	d.Edit.Empties, d.Edit.OnlyNamed = false, turn.Recall != RecallAll
	if turn.Recall == RecallAll {
		d.Witness = &Witness{Read: []string{"xrange", k.Name(), entries[0].Name, entries[len(entries)-1].Name}}
	}
	return d
}
