package action

import (
	"slices"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
)

// compactMost is how many elements a small collection may return at once, whatever the COUNT.
const compactMost = 128

// elementTrim is HDEL, SREM or ZREM: one page of the collection in each step.
type elementTrim struct {
	kind, scan, remove string
	width              int // how many items of a page make one element
	filter             *expr.Filter
}

type elementCursor struct {
	scan     string
	page     pageSize
	unjudged bool
}

// ElementTrim reads the action that scans a kind of collection and removes some elements.
// The names are the expression's words for an element and, if it has one, for what goes with it.
func ElementTrim(kind, scan, remove string, names ...string) Parser {
	return func(scope *expr.Scope, v []string) (Action, error) {
		filter, err := scope.Filter(&v[0], names...)
		return &elementTrim{kind, scan, remove, len(names), filter}, err
	}
}

func (a *elementTrim) Traits() Traits {
	return Traits{Trims: a.kind, Pages: true, Once: a.filter.MovesWithTrim()}
}

func (a *elementTrim) Decide(k fact.Reader, turn Turn) Decision {
	at, begun := turn.Cursor.(elementCursor)
	if !begun {
		at.scan = "0"
	}
	d := Decision{Unjudged: at.unjudged}
	paging := k.Unguarded() // the page gives names; the filter guards whatever else it reads of them
	n, ok := paging.Length()
	if !ok || n == 0 {
		return d
	}
	weight := min(n, max(compactMost, at.page.count())) * int64(2*a.width)
	page, ok := paging.Read(weight, a.scan, k.Name(), at.scan, "count", itoa(at.page.count()))
	if !ok {
		return d
	}
	removal, next := &Removal{Kind: a.kind, Length: n}, page.At(0).Text
	elements := filterFieldsLast(paging, page.At(1), next == "0")
	for i := 0; i < len(elements.Items); i += a.width {
		element := expr.Element{Name: elements.At(i).Text}
		if a.width > 1 {
			element.Detail = elements.At(i + 1).Text
		}
		yes, known := a.filter.Test(k, element)
		if k.Stopped() {
			return d
		}
		if yes {
			removal.Elements = append(removal.Elements, Element{Name: element.Name, Value: element.Detail})
		}
		d.Unjudged = d.Unjudged || !known
	}
	if len(removal.Elements) > 0 {
		d.Edit, d.Inverse = removal.byName(a.remove, k.Name()), removal
	}
	if d.Inverse != nil && turn.Recall == RecallAll {
		a.complete(paging, &d)
	}
	switch next {
	case "0", "":
	case at.scan:
		d.Skip.Why = "the server kept returning the same cursor for it"
	default:
		d.Next = elementCursor{next, at.page.after(page), d.Unjudged}
	}
	return d
}

// complete adds what BACKUP needs beyond the page. A member of a set is its name, so nothing unrecorded can go with it.
func (a *elementTrim) complete(k fact.Reader, d *Decision) {
	fields := d.Inverse.Elements
	switch {
	case a.kind == "set":
		d.Witness = &Witness{Read: append([]string{"smismember", k.Name()}, namesOf(fields)...)}
	case a.kind == "hash" && k.Can().FieldTTLs:
		args := append([]string{"hpexpiretime", k.Name(), "fields", itoa(int64(len(fields)))}, namesOf(fields)...)
		deadlines, _ := k.Read(int64(len(fields)), args...)
		for i := range fields {
			const longAgo = 1 // for a field that has just expired
			if deadline := deadlines.At(i).Int; deadline != fact.NoTTL {
				fields[i].Deadline = max(longAgo, deadline)
			}
		}
	}
}

// filterFieldsLast moves the fields that hget has read to the last page, because every step needs them.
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
