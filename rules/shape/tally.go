// Package shape groups key names into families, for CLEAN.REPORT, in bounded memory.
//
// Names are held until there are enough to learn patterns from (learn.go). The patterns stand in a list, and a key is
// counted under the first one that it matches (list.go). So a group is always one pattern less some earlier ones:
// a poor guess can make a poor row, but never a wrong count or selection.
package shape

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// MaxName is the length at which the names of the biggest keys are cut.
	MaxName = 1024

	maxHeld      = 1 << 15
	maxHeldBytes = 8 << 20
	maxRows      = 1000 // over all databases. Top may add as many to each, which a command's words can still hold
	biggestKeys  = 10
)

// Key is what is known of one key.
type Key struct {
	Name, Type string
	DB         int
	Bytes      int64 // -1 if unknown
	NoTTL      bool
	TTL        int64  // in milliseconds, unless NoTTL
	Queue      string // the framework whose queue it belongs to, or ""
	// Unseen is how many more keys it stands for, as one of a sample.
	Unseen int64
}

// Tally counts keys. It is not safe for concurrent use.
type Tally struct {
	lists     map[int]*list // by database
	held      []Key         // not yet in any row
	heldBytes int
	mostHeld  int
	total     Group
	biggest   []Key
}

// New returns an empty Tally.
func New() *Tally {
	return &Tally{lists: map[int]*list{}, mostHeld: maxHeld, total: noKeys}
}

// Add counts one key. It keeps its Type and Queue, and at most a copy of its Name.
func (t *Tally) Add(k Key) {
	t.total.count(&k)
	t.rank(k)
	if t.lists[k.DB] == nil {
		t.lists[k.DB] = &list{}
	}
	if t.lists[k.DB].countIfUsual(&k) {
		return
	}
	k.Name = strings.Clone(k.Name)
	t.held = append(t.held, k)
	t.heldBytes += len(k.Name)
	if len(t.held) >= t.mostHeld || t.heldBytes >= maxHeldBytes {
		t.makeRoom()
	}
}

func (t *Tally) rank(k Key) {
	at := len(t.biggest)
	for at > 0 && k.Bytes > t.biggest[at-1].Bytes {
		at--
	}
	if at < biggestKeys && k.Bytes >= 0 {
		k.Name = cut(k.Name)
		t.biggest = slices.Insert(t.biggest, at, k)
		t.biggest = t.biggest[:min(len(t.biggest), biggestKeys)]
	}
}

func cut(name string) string { return strings.Clone(name[:min(len(name), MaxName)]) }

// makeRoom gives rows to the larger families. The smallest stay held, since more names may yet show their shape.
func (t *Tally) makeRoom() {
	var leaving []family
	var kept []Key
	t.heldBytes = 0
	for _, f := range slices.Backward(learn(t.held)) {
		if len(f.keys) >= few || len(kept) > t.mostHeld/4 || t.heldBytes+f.nameBytes > maxHeldBytes/4 {
			leaving = append(leaving, f)
			continue
		}
		t.heldBytes += f.nameBytes
		for _, k := range f.keys {
			kept = append(kept, *k)
		}
	}
	slices.Reverse(leaving)
	room := maxRows
	for _, l := range t.lists {
		room -= len(l.rows)
	}
	for _, db := range slices.Sorted(maps.Keys(t.lists)) {
		room -= t.lists[db].admit(db, leaving, room)
	}
	clear(t.held)
	t.held = append(t.held[:0], kept...)
}

// Total sums up every key, of all databases. It has no pattern.
func (t *Tally) Total() Group { return t.total.sorted() }

// Biggest returns the ten biggest keys of known size, biggest first.
func (t *Tally) Biggest() []Key { return slices.Clone(t.biggest) }

// Top returns the n biggest groups, by bytes and then by keys, and then a Rest group for each database
// that has keys left. A group of which a sample has too few keys to tell its size is among the rest. It changes nothing.
func (t *Tally) Top(n int) []Group {
	families := learn(t.held)
	var groups []Group
	for db, l := range t.lists {
		l = l.clone()
		l.admit(db, families, maxRows)
		groups = append(groups, l.groups(db)...)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Keys, a.Keys), cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.DB, b.DB))
	})
	var top []Group
	rests := map[int]*Group{}
	for _, g := range groups {
		if !g.Rest && len(top) < n && g.Keys > g.KeysMargin() {
			top = append(top, g)
			continue
		}
		if rests[g.DB] == nil {
			rests[g.DB] = &Group{Rest: true, DB: g.DB, Bytes: -1, BiggestBytes: -1}
		}
		rests[g.DB].add(&g)
	}
	for _, db := range slices.Sorted(maps.Keys(rests)) {
		top = append(top, rests[db].sorted())
	}
	return top
}
