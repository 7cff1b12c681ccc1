package sweep

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// memory is what a sweep remembers of single keys, so that it applies no write twice
// when SCAN repeats a key or a shard starts over. Most plans leave it empty.
type memory struct {
	any atomic.Bool
	mu  sync.Mutex
	// seen holds hashes, as bytes because that halves the map. Two keys of ten
	// million share one in about 400,000 sweeps, and the second is then left alone.
	seen   map[[8]byte]struct{}
	parked map[place]*item
}

type place struct {
	db   int
	name string
}

// everyRule in place of a rule's index stands for the whole plan.
const everyRule = -1

var seed = maphash.MakeSeed()

func fingerprint(at place, rule int) (sum [8]byte) {
	mix := uint64(at.db)<<32 | uint64(rule+1)
	binary.LittleEndian.PutUint64(sum[:], maphash.String(seed, at.name)+mix*0x9e3779b97f4a7c15)
	return sum
}

// first reports whether the key meets the rule for the first time, and remembers that it has.
func (m *memory) first(at place, rule int) bool {
	sum := fingerprint(at, rule)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seen == nil {
		m.seen = map[[8]byte]struct{}{}
	}
	before := len(m.seen)
	m.seen[sum] = struct{}{}
	return len(m.seen) > before
}

func (m *memory) park(it *item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.parked == nil {
		m.parked = map[place]*item{}
	}
	m.parked[it.place()] = it
	m.any.Store(true)
}

// recall returns the key's parked item, or nil.
func (m *memory) recall(at place) *item {
	if !m.any.Load() {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	it := m.parked[at]
	delete(m.parked, at)
	return it
}
