package aset

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// Layout is what the first writer fixed. It never changes: a set that is dropped and
// made again has another id, and so other keys, and a write by an old layout cannot reach it.
type Layout struct {
	Name
	Copies int
	Keys   []string // of the pieces

	key, text string // where it is stored, and as what
	// longest is a guess at the length of the next members to be read, by which pages are sized.
	longest atomic.Int64
	probed  sync.Once
}

func (n Name) layoutKey() string { return rules.OwnPrefix + "v1:aset:" + n.Name }

// tags holds, for each slot, the least number whose digits hash to it.
var tags = sync.OnceValue(func() *[upstream.Slots]int32 {
	var tags [upstream.Slots]int32
	for n, found := 1, 0; found < len(tags); n++ {
		if slot := upstream.Slot(strconv.Itoa(n)); tags[slot] == 0 {
			tags[slot] = int32(n)
			found++
		}
	}
	return &tags
})

const layoutForm = "id=%s pieces=%d copies=%d"

func parseLayout(n Name, written string) (*Layout, error) {
	l := &Layout{Name: n, key: n.layoutKey(), text: written}
	var id string
	var pieces int
	_, err := fmt.Sscanf(written, layoutForm, &id, &pieces, &l.Copies)
	if err != nil || written != fmt.Sprintf(layoutForm, id, pieces, l.Copies) || pieces < 1 || pieces > MaxPieces {
		return nil, fmt.Errorf("%s holds %s, which is not a set's layout; restore or delete that key", text.Brief(l.key), text.Brief(written))
	}
	first := int(xxhash.Sum64String(n.Name) % upstream.Slots)
	for i := range pieces {
		tag := tags()[(first+i*upstream.Slots/pieces)%upstream.Slots]
		l.Keys = append(l.Keys, fmt.Sprintf("%sv1:piece:{%d}:%s:%d:%s", rules.OwnPrefix, tag, id, i, n.Name))
	}
	return l, nil
}

func (l *Layout) pieceOf(member string) int {
	return int(xxhash.Sum64String(member) % uint64(len(l.Keys)))
}

func (l *Layout) read(piece int) *upstream.Request {
	return &upstream.Request{DB: l.DB, Key: l.Keys[piece]}
}

func (l *Layout) write(piece, members int) *upstream.Request {
	return &upstream.Request{DB: l.DB, Key: l.Keys[piece], Write: true, Copies: l.Copies, Weight: members}
}

// layout waits for a request whose last reply is a stored layout. A set that does not exist has none.
// known is the caller's guess, or nil.
func (s *Sets) layout(n Name, r *upstream.Request, known *Layout) (*Layout, error) {
	replies, err := r.Wait()
	if err != nil && !errors.Is(err, upstream.ErrUnconfirmed) {
		return nil, err
	}
	stored := replies[len(replies)-1]
	if known != nil && known.text == stored.Text {
		return known, nil
	}
	if stored.Null {
		s.forget(n)
		return nil, nil
	}
	l, err := parseLayout(n, stored.Text)
	if err != nil {
		s.forget(n)
		return nil, err
	}
	return s.remember(l), nil
}

func (s *Sets) ask(n Name, r *upstream.Request) (*Layout, error) {
	s.batcher.Send(r)
	return s.layout(n, r, s.recall(n))
}

func (s *Sets) load(n Name) (*Layout, error) {
	r := &upstream.Request{DB: n.DB, Key: n.layoutKey()}
	return s.ask(n, r.Add("GET", r.Key))
}

// establish returns the set's layout, which is this one if it had none.
func (s *Sets) establish(n Name, pieces, copies int) (*Layout, error) {
	r := &upstream.Request{DB: n.DB, Key: n.layoutKey(), Write: true, Copies: copies}
	l, err := s.ask(n, r.Add("SET", r.Key, fmt.Sprintf(layoutForm, rand.Text()[:12], pieces, copies), "NX").Add("GET", r.Key))
	if l == nil && err == nil {
		err = errors.New("the upstream did not keep the set's layout")
	}
	return l, err
}

// recall returns the cached layout, which may be old, or nil.
func (s *Sets) recall(n Name) *Layout {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.layouts[n]
}

// remember returns the one copy of a layout, so that all its readers share a guess.
func (s *Sets) remember(l *Layout) *Layout {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.layouts[l.Name]
	if known != nil && known.text == l.text {
		return known
	}
	s.cached += len(l.Keys)
	if s.cached > maxCached {
		clear(s.layouts)
		s.cached = len(l.Keys)
	}
	s.layouts[l.Name] = l
	return l
}

func (s *Sets) forget(n Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.layouts, n)
}
