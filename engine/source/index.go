package source

import (
	"context"
	"slices"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// Catalog holds, in order, every name that existed on a primary when it was opened. It may hold more.
type Catalog interface {
	// Walk visits the names from one on, until visit returns false. It reports whether the catalog still stands.
	Walk(from string, visit func(name []byte) bool) bool
}

// walkMost is how many names a page looks at, while the catalog takes in no writes.
const walkMost = 10_000

// Indexed takes names from a catalog, and gives only those that the server confirms. So a user
// learns nothing of dead names, or those of another database. What it cannot vouch for, it scans for.
type Indexed struct {
	catalog  Catalog // nil once the scan has taken over
	scan     Source
	lane     *pace.Lane
	wire     *pace.Wire
	db       int
	pass     *rules.Pass
	hints    *Hints
	size     pace.Sizer
	prefixes rules.Prefixes // that are left
	from     string         // every name below it has been given
}

// NewIndexed falls back on scan.
func NewIndexed(catalog Catalog, scan Source, lane *pace.Lane, db int, pass *rules.Pass, hints *Hints) *Indexed {
	return &Indexed{
		catalog: catalog, scan: scan, lane: lane, wire: lane.Wire(db), db: db, pass: pass, hints: hints, prefixes: pass.Prefixes(),
		size: pace.Sizer{Keys: 200, Least: 20, Most: warmNames, Bytes: pageBytes, Proven: warmNames},
	}
}

// Close keeps the place.
func (x *Indexed) Close() { x.scan.Close() }

// Next confirms the next few names.
func (x *Indexed) Next(ctx context.Context) (Page, error) {
	if x.catalog != nil {
		page, stands, err := x.confirmNext(ctx)
		if stands || err != nil {
			return page, err
		}
		x.catalog = nil
	}
	page, err := x.scan.Next(ctx)
	if x.from != "" {
		page.Names = slices.DeleteFunc(page.Names, func(name string) bool { return name < x.from })
		page.Kind, page.Typed, page.Work.Found = "", nil, len(page.Names)
	}
	return page, err
}

func (x *Indexed) confirmNext(ctx context.Context) (page Page, stands bool, err error) {
	names, next, stands := x.collect()
	if !stands || ctx.Err() != nil {
		return page, false, context.Cause(ctx)
	}
	if len(names) > 0 {
		answers, err := Exist(ctx, x.wire, names, x.hints.OneSlot.Load())
		x.wire.Resize(&x.size, len(names))
		if upstream.Absent(err) || slices.Contains(answers, Untold) {
			return page, false, nil
		}
		if err != nil {
			return page, false, explain(err, "EXISTS", x.lane.Node, x.db)
		}
		page.Names = leaveAbsent(names, answers)
	}
	if next == "" {
		x.prefixes = x.prefixes[1:]
	}
	if len(names) > 0 {
		x.from = names[len(names)-1] + "\x00"
	}
	x.from = max(x.from, next)
	page.Last = len(x.prefixes) == 0
	page.Work = Work{Found: len(page.Names), Visited: len(names), Indexed: true}
	return page, true, nil
}

// collect returns some names of the first prefix, and the one to go on from, or "" if it has no more.
func (x *Indexed) collect() (names []string, next string, stands bool) {
	prefix, most := x.prefixes[0], x.size.Size(x.pass.PageMax)
	walked, bytes := 0, 0
	stands = x.catalog.Walk(max(x.from, prefix), func(text []byte) bool {
		if len(text) < len(prefix) || string(text[:len(prefix)]) != prefix {
			return false
		}
		name := string(text)
		if len(names) == most || bytes > pageBytes || walked == walkMost {
			next = name
			return false
		}
		walked++
		if x.pass.Selecting(name, 0) >= 0 {
			names = append(names, name)
			bytes += len(name)
		}
		return true
	})
	return names, next, stands
}

func leaveAbsent(names []string, answers []Presence) []string {
	left := make([]string, 0, len(names))
	for i, name := range names {
		if answers[i] != Absent {
			left = append(left, name)
		}
	}
	return left
}
