package action

import (
	"cmp"
	"slices"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
)

// compactMost is how many elements a small collection may return at once, whatever the COUNT.
const compactMost = 128

// scanned is a hash, a set or a sorted set.
type scanned struct {
	kind, scan, removal string
	width               int // how many items of a page make one element
}

// lookCommands read several elements of a collection by their names.
var lookCommands = map[string]string{"set": "smismember", "zset": "zmscore", "hash": "hmget"}

// ElementTrim reads the action that scans a kind of collection and removes some elements.
// The names are the expression's words for an element and, if it has one, for what goes with it.
func ElementTrim(kind, scan, remove string, names ...string) Parser {
	return func(scope *expr.Scope, v []string) (Action, error) {
		filter, err := scope.Filter(&v[0], names...)
		return &elementTrim{kind, &scanned{kind, scan, remove, len(names)}, filter}, err
	}
}

func (s *scanned) page(k fact.Reader, at position, _ Turn) (p page) {
	elements := max(compactMost, at.size.count())
	if length, known := k.Length(); known {
		elements = min(length, elements)
	}
	cursor := cmp.Or(at.cursor, "0")
	reply, _ := k.Read(elements*int64(2*s.width), s.scan, k.Name(), cursor, "count", itoa(at.size.count()))
	if k.Blocked() {
		return p
	}
	next := reply.At(0).Text
	p.elements = elementsOf(filterFieldsLast(k, reply.At(1), next == "0").Items, s.width)
	switch next {
	case "0", "":
	case cursor:
		p.skip.Why = "the server kept returning the same cursor for it"
	default:
		p.next = &position{cursor: next, size: at.size.after(reply)}
	}
	return p
}

// filterFieldsLast moves the fields that WHERE or the filter has read to the last page, because every step needs them.
func filterFieldsLast(k fact.Reader, page fact.Reply, last bool) fact.Reply {
	for _, field := range k.FieldsRead() {
		var items []fact.Reply
		for pair := range slices.Chunk(page.Items, 2) {
			if pair[0].Text != field {
				items = append(items, pair...)
			}
		}
		if last {
			value, _ := k.Read(2, "hget", k.Name(), field)
			items = append(items, fact.Reply{Text: field}, value)
		}
		page.Items = items
	}
	return page
}

func (*scanned) mostRemoved(suspects []string, _ int64, _ Turn) int { return len(suspects) }

// reread asks a set only for BACKUP, which must not record a member that has gone meanwhile.
func (s *scanned) reread(k fact.Reader, names []string, turn Turn) (elements []Element, indexes []int) {
	if s.kind == "set" && turn.Recall != RecallAll {
		return named(names)
	}
	current, _ := k.Read(int64(len(names)), append([]string{lookCommands[s.kind], k.Name()}, names...)...)
	for i, name := range names {
		now := current.At(i)
		if !now.Null && (s.kind != "set" || now.Affirms()) {
			elements, indexes = append(elements, Element{Name: name, Value: now.Text}), append(indexes, i)
		}
	}
	return elements, indexes
}

// named is reread for elements that are nothing but their names.
func named(names []string) (elements []Element, indexes []int) {
	elements, indexes = make([]Element, len(names)), make([]int, len(names))
	for i, name := range names {
		elements[i].Name, indexes[i] = name, i
	}
	return elements, indexes
}

func (s *scanned) remove(k fact.Reader, elements []Element, length int64, turn Turn) Decision {
	removal := &Removal{Kind: s.kind, Length: length, Elements: elements}
	d := Decision{Edit: removal.byName(s.removal, k.Name()), Inverse: removal}
	switch {
	case turn.Recall != RecallAll:
		d.Edit.OnlyNamed = true
	case s.kind == "set": // a member is its name, so nothing unrecorded can go with it
		d.Witness = &Witness{Read: append([]string{"smismember", k.Name()}, namesOf(elements)...)}
	case s.kind == "hash" && k.Can().FieldTTLs:
		readDeadlines(k, elements)
	}
	return d
}

func readDeadlines(k fact.Reader, fields []Element) {
	const longAgo = 1 // for a field that has just expired
	args := append([]string{"hpexpiretime", k.Name(), "fields", itoa(int64(len(fields)))}, namesOf(fields)...)
	deadlines, _ := k.Read(int64(len(fields)), args...)
	for i := range fields {
		deadline := deadlines.At(i).Int
		if deadline != fact.NoTTL {
			fields[i].Deadline = max(longAgo, deadline)
		}
	}
}
