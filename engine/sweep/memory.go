package sweep

import (
	"sync"
	"sync/atomic"

	"github.com/redsweep/redsweep/engine/seen"
)

// memory is what a sweep remembers of single keys, so that it applies no write twice
// when SCAN repeats a key or a slot moves. A repeatable plan leaves it all but empty.
type memory struct {
	// changes counts the restarts and failovers that the sweep has started again for.
	changes   atomic.Int64
	anyParked atomic.Bool
	mu        sync.Mutex
	met       seen.Set
	parked    map[place]*item
}

type place struct {
	db   int
	name string
}

// markMet remembers that the key has met the rule, and reports whether that is the first time.
func (m *memory) markMet(at place, rule int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.met.Add(seen.Of(at.db, at.name, rule))
}

func (m *memory) park(it *item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.parked == nil {
		m.parked = map[place]*item{}
	}
	m.parked[it.place()] = it
	m.anyParked.Store(true)
}

// recall returns the key's parked item, or nil.
func (m *memory) recall(at place) *item {
	if !m.anyParked.Load() {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	it := m.parked[at]
	delete(m.parked, at)
	return it
}

// partlyEdited names the parked keys that have been changed.
func (m *memory) partlyEdited() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at, it := range m.parked {
		if it.forJob.counted&changed != 0 {
			names = append(names, at.name)
		}
	}
	return names
}
