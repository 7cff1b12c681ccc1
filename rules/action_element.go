package rules

import "slices"

// compactMost is how many elements a small collection may return at once, whatever the COUNT.
const compactMost = 128

// elementKind is a collection whose elements are judged one by one.
type elementKind struct {
	kind, scan, remove string
	// names are the expression's words for an element and, if it has one, for what goes with it.
	names []string
}

var (
	hashElements = &elementKind{"hash", "hscan", "hdel", []string{"field", "value"}}
	setElements  = &elementKind{"set", "sscan", "srem", []string{"member"}}
	zsetElements = &elementKind{"zset", "zscan", "zrem", []string{"member", "score"}}
)

type element struct{ name, detail string }

// elementTrim is HDEL, SREM or ZREM: one page of the collection in each step.
type elementTrim struct {
	*elementKind
	test *expression
}

func parseElements(kind *elementKind) func(*parser, []string) error {
	return func(p *parser, v []string) (err error) {
		a := &elementTrim{elementKind: kind}
		p.action = a
		a.test, err = p.filter(&v[0], kind)
		return err
	}
}

func (a *elementTrim) traits() traits {
	return traits{trims: a.kind, pages: true, once: a.test.names&(FactLength|FactSize) != 0}
}

func (a *elementTrim) decide(j *Judge, k *Key) {
	k.Unjudged = k.Progress.unknown
	n, ok := j.length()
	if !ok || n == 0 {
		return
	}
	cursor := k.Progress.from
	if cursor == "" {
		cursor = "0"
	}
	page, ok := j.read(min(k.Length, max(compactMost, k.pageSize()))*int64(2*len(a.names)), a.scan, k.Name, cursor, "count", itoa(k.pageSize()))
	if !ok {
		return
	}
	args, to := []string{a.remove, k.Name}, page.at(0).Text
	elements := filterFieldsLast(k, page.at(1), to == "0")
	k.used = 0
	for i := 0; i < len(elements.Items); i += len(a.names) {
		j.element = element{elements.Items[i].Text, elements.at(i + 1).Text}
		yes, known := j.test(a.test)
		if k.Want != 0 || k.Skip.Why != "" {
			return
		}
		if yes && known {
			args = append(args, j.element.name)
		}
		k.Unjudged = k.Unjudged || !known
	}
	// A name that is removed is the name that was judged; anything else about it may have changed.
	k.Edit.Rests, k.filterUsed = k.used, k.filterUsed|k.used
	k.used = k.filterUsed
	if len(args) > 2 {
		k.trim(int64(len(args)-2), n, args...)
	}
	switch to {
	case "0", "":
	case cursor:
		k.Skip.Why = "the server kept returning the same cursor for it"
	default:
		next := k.again()
		next.from, next.unknown, next.page = to, k.Unjudged, k.nextPage(page)
	}
}

// filterFieldsLast moves the fields that hget has read to the last page, because every step needs them.
func filterFieldsLast(k *Key, page Reply, last bool) Reply {
	for _, read := range k.Reads {
		if read.Args[0] != "hget" || !read.Done || read.Reply.Null {
			continue
		}
		var others []Reply
		for pair := range slices.Chunk(page.Items, 2) {
			if pair[0].Text != read.Args[2] {
				others = append(others, pair...)
			}
		}
		if page.Items = others; last {
			page.Items = append(page.Items, Reply{Text: read.Args[2]}, read.Reply)
		}
	}
	return page
}
