// Package shape groups key names by their shape, for CLEAN.REPORT, in bounded
// memory. Parts that are variable by their spelling are masked as each name
// arrives (mask.go); parts that only turn out to have very many values are
// folded when the table is full and when it is read (fold.go).
package shape

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// MaxName is the length at which Group.Biggest is cut.
const MaxName = 1024

// Key is what is known of one key.
type Key struct {
	Name, Type string
	Bytes      int64 // -1 if unknown
	NoTTL      bool
	Queue      string // the framework whose queue it belongs to, or ""
}

// Group sums up the keys of one shape.
type Group struct {
	Pattern      string // a Redis glob that matches all of them, and perhaps others; empty for Rest
	Rest         bool
	Keys         int64
	Bytes        int64 // of those whose size is known; -1 if none's is
	NoTTL        int64
	Types        []TypeCount // commonest first
	Biggest      string      // empty if no size is known
	BiggestBytes int64
	Queue        string // set if any of them is a queue key
	// Exact means that of the keys counted, Pattern less Except matches these and no others, and that none is a queue key.
	Exact  bool
	Except []string
}

// TypeCount is how many keys of a group have one type.
type TypeCount struct {
	Type string
	Keys int64
}

const (
	maxEntries = 1 << 14
	maxText    = 3 << 20
)

type kind struct{ typ, queue string }

// entry counts the keys of one shape and kind.
type entry struct {
	shape, biggest            []byte
	kind                      int
	keys, noTTL, bytes, worst int64 // worst is the size of biggest
	order                     uint64
	spelling                  spelling
}

// table is a hash table that never allocates after it is made.
type table struct {
	entries []entry
	slots   []uint16 // an index into entries, plus one
	text    []byte
}

// Tally counts keys. It is not safe for concurrent use.
type Tally struct {
	live, spare table
	kinds       []kind
	folder      folder
	sorted      []*entry
	shape, name []byte
}

// New returns an empty Tally.
func New() *Tally {
	t := &Tally{folder: folder{scores: map[uint64]int{}}}
	t.live.reset()
	return t
}

// Add counts one key and keeps none of its strings.
func (t *Tally) Add(k Key) {
	if len(t.live.entries) == maxEntries || len(t.live.text) > maxText-2*MaxName {
		t.compact()
	}
	id := slices.Index(t.kinds, kind{k.Type, k.Queue})
	if id < 0 {
		id, t.kinds = len(t.kinds), append(t.kinds, kind{strings.Clone(k.Type), strings.Clone(k.Queue)})
	}
	t.shape = mask(t.shape[:0], k.Name)
	t.name = append(t.name[:0], k.Name[:min(len(k.Name), MaxName)]...)
	e := entry{shape: t.shape, biggest: t.name, kind: id, keys: 1, bytes: max(k.Bytes, 0), worst: max(k.Bytes, -1), spelling: spellingOf(k.Name)}
	if k.NoTTL {
		e.noTTL = 1
	}
	t.live.add(&e)
}

func (t *table) reset() {
	if t.slots == nil {
		*t = table{make([]entry, 0, maxEntries), make([]uint16, 2*maxEntries), make([]byte, 0, maxText)}
	}
	t.entries, t.text = t.entries[:0], t.text[:0]
	clear(t.slots)
}

func (t *table) add(e *entry) {
	for h := xxhash.Sum64(e.shape) + uint64(e.kind); ; h++ {
		slot := &t.slots[h%(2*maxEntries)]
		if *slot == 0 {
			t.entries = append(t.entries, entry{shape: t.keep(e.shape), kind: e.kind, worst: -1})
			*slot = uint16(len(t.entries))
		}
		if to := &t.entries[*slot-1]; to.kind == e.kind && bytes.Equal(to.shape, e.shape) {
			if to.add(e) {
				to.biggest = t.keep(e.biggest)
			}
			return
		}
	}
}

func (t *table) keep(s []byte) []byte {
	t.text = append(t.text, s...)
	return t.text[len(t.text)-len(s):]
}

// add sums o into e, and reports whether o has the bigger key.
func (e *entry) add(o *entry) bool {
	bigger := o.worst > e.worst
	e.keys, e.noTTL, e.bytes, e.worst = e.keys+o.keys, e.noTTL+o.noTTL, e.bytes+o.bytes, max(e.worst, o.worst)
	e.spelling.add(&o.spelling)
	return bigger
}

// compact frees at least half of the table. Where folding is not enough, the
// shapes with the fewest keys lose their ends.
func (t *Tally) compact() {
	t.sorted = t.sorted[:0]
	for i := range t.live.entries {
		t.sorted = append(t.sorted, &t.live.entries[i])
	}
	t.folder.fold(t.sorted, 0)
	t.merge()
	for few := int64(1); len(t.live.entries) > maxEntries/2 || len(t.live.text) > maxText/2; few += 1 + few/2 {
		for i := range t.live.entries {
			if e := &t.live.entries[i]; e.keys <= few && len(e.shape) > 0 {
				n := len(e.shape) * 2 / 3
				for n > 0 && kinds[e.shape[n-1]]&separator == 0 {
					n--
				}
				e.shape = wildcard(e.shape[:n])
			}
		}
		t.merge()
	}
}

// merge joins the entries whose shapes have become the same.
func (t *Tally) merge() {
	t.spare.reset()
	for i := range t.live.entries {
		t.spare.add(&t.live.entries[i])
	}
	t.live, t.spare = t.spare, t.live
}

// Top returns the n biggest groups, by bytes and then by keys, and one Rest
// group if keys are left. Names with no stable word are always in Rest: a
// pattern such as * or *:* would match far more than them. Top changes nothing.
func (t *Tally) Top(n int) []Group {
	es := make([]*entry, len(t.live.entries))
	for i, e := range t.live.entries {
		e.shape = bytes.Clone(e.shape)
		es[i] = &e
	}
	(&folder{scores: map[uint64]int{}}).fold(es, 0)

	byPattern := map[string][]*entry{}
	var rest []*entry
	for _, e := range es {
		if !slices.ContainsFunc(e.shape, func(c byte) bool { return c > learned && kinds[c]&separator == 0 }) {
			rest = append(rest, e)
			continue
		}
		pattern := glob(e.shape)
		byPattern[pattern] = append(byPattern[pattern], e)
	}
	groups := make([]Group, 0, len(byPattern))
	for pattern, es := range byPattern {
		groups = append(groups, t.group(pattern, es))
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Keys, a.Keys), cmp.Compare(a.Pattern, b.Pattern))
	})
	n = min(max(n, 0), len(groups))
	for _, g := range groups[n:] {
		rest = append(rest, byPattern[g.Pattern]...)
	}
	top := slices.Clone(groups[:n])
	for i := range min(n, maxIsolated) {
		top[i].Except, top[i].Exact = t.isolate(byPattern[top[i].Pattern], es)
	}
	if len(rest) > 0 {
		top = append(top, t.group("", rest))
	}
	return top
}

func (t *Tally) group(pattern string, es []*entry) Group {
	g := Group{Pattern: pattern, Rest: pattern == ""}
	sum := entry{worst: -1}
	types := map[string]int64{}
	for _, e := range es {
		if sum.add(e) {
			sum.biggest = e.biggest
		}
		types[t.kinds[e.kind].typ] += e.keys
		g.Queue = max(g.Queue, t.kinds[e.kind].queue)
	}
	g.Keys, g.NoTTL, g.Bytes, g.Biggest, g.BiggestBytes = sum.keys, sum.noTTL, sum.bytes, string(sum.biggest), sum.worst
	if sum.worst < 0 {
		g.Bytes = -1
	}
	for _, typ := range slices.Sorted(maps.Keys(types)) {
		g.Types = append(g.Types, TypeCount{typ, types[typ]})
	}
	slices.SortStableFunc(g.Types, func(a, b TypeCount) int { return cmp.Compare(b.Keys, a.Keys) })
	return g
}
