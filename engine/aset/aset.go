// Package aset keeps sorted sets that are split by a hash of the member into pieces,
// which lie evenly over a cluster's slots.
package aset

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// The defaults and limits of a set.
const (
	DefaultPieces = 16
	MaxPieces     = 1024
	MaxCopies     = 16
	MaxName       = 512     // bytes; every piece's key repeats it
	MaxReply      = 100_000 // members in one POP or RANGE
	MaxOffset     = 1_000_000

	maxCached = 1 << 16 // pieces, over all cached layouts
	step      = 256     // members in one command
)

// Name is a set's name, in its database.
type Name struct {
	DB   int
	Name string
}

// Layout is what the first writer fixed. It never changes: a set that is dropped and
// made again has another id, and so other keys, and a write by an old layout cannot reach it.
type Layout struct {
	Name
	Copies int
	Keys   []string // of the pieces

	key, text string // where it is stored, and as what
}

// Sets are the sharded sorted sets of one upstream.
type Sets struct {
	batcher *upstream.Batcher

	mu        sync.Mutex
	layouts   map[Name]*Layout
	cached    int
	consumers map[Name][]*consumer // a name is here while a goroutine pops for it
}

// New returns the sets of the batcher's upstream.
func New(b *upstream.Batcher) *Sets {
	return &Sets{batcher: b, layouts: map[Name]*Layout{}, consumers: map[Name][]*consumer{}}
}

// Name checks a name, and finds the database that its client means.
func (s *Sets) Name(name string, db int, selected bool) (Name, error) {
	if len(name) > MaxName {
		return Name{}, fmt.Errorf("a set's name is at most %d bytes", MaxName)
	}
	db, err := s.batcher.Database(db, selected)
	return Name{db, name}, err
}

// record starts a request on the key that holds the set's layout.
func (n Name) record(command string) *upstream.Request {
	r := &upstream.Request{DB: n.DB, Key: rules.OwnPrefix + "v1:aset:" + n.Name, Write: command != "GET"}
	if command != "" {
		r.Add(command, r.Key)
	}
	return r
}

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

// layout waits for a request whose last reply is a stored layout. A set that does not exist has none.
func (s *Sets) layout(n Name, r *upstream.Request) (*Layout, error) {
	replies, err := r.Wait()
	if err != nil && !errors.Is(err, upstream.ErrUnconfirmed) {
		return nil, err
	}
	stored := replies[len(replies)-1]
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.layouts[n]; l != nil && l.text == stored.Text {
		return l, nil
	}
	if delete(s.layouts, n); stored.Null {
		return nil, nil
	}
	l := &Layout{Name: n, key: r.Key, text: stored.Text}
	var id string
	var pieces int
	_, err = fmt.Sscanf(l.text, layoutForm, &id, &pieces, &l.Copies)
	if err != nil || l.text != fmt.Sprintf(layoutForm, id, pieces, l.Copies) || pieces < 1 || pieces > MaxPieces {
		return nil, fmt.Errorf("%s holds %s, which is not a set's layout; restore or delete that key", rules.Brief(r.Key), rules.Brief(l.text))
	}
	first := int(xxhash.Sum64String(n.Name) % upstream.Slots)
	for i := range pieces {
		tag := tags()[(first+i*upstream.Slots/pieces)%upstream.Slots]
		l.Keys = append(l.Keys, fmt.Sprintf("%sv1:piece:{%d}:%s:%d:%s", rules.OwnPrefix, tag, id, i, n.Name))
	}
	if s.cached += pieces; s.cached > maxCached {
		clear(s.layouts)
		s.cached = pieces
	}
	s.layouts[n] = l
	return l, nil
}

func (s *Sets) ask(n Name, r *upstream.Request) (*Layout, error) {
	s.batcher.Send(r)
	return s.layout(n, r)
}

func (s *Sets) load(n Name) (*Layout, error) { return s.ask(n, n.record("GET")) }

// establish returns the set's layout, which is this one if it had none.
func (s *Sets) establish(n Name, pieces, copies int) (*Layout, error) {
	r := n.record("")
	r.Copies = copies
	l, err := s.ask(n, r.Add("SET", r.Key, fmt.Sprintf(layoutForm, rand.Text()[:12], pieces, copies), "NX").Add("GET", r.Key))
	if l == nil && err == nil {
		err = errors.New("the upstream did not keep the set's layout")
	}
	return l, err
}

// Create makes a set. It is no error if the same set exists.
func (s *Sets) Create(n Name, pieces, copies int) error {
	l, err := s.establish(n, pieces, copies)
	if err == nil && (len(l.Keys) != pieces || l.Copies != copies) {
		err = fmt.Errorf("the set %s exists with PIECES %d WRITEPOLICY %d; to change that, make a new set", rules.Brief(n.Name), len(l.Keys), l.Copies)
	}
	return err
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

// onEach gives every piece a request, and returns the replies to all of them or an error.
func (s *Sets) onEach(l *Layout, fill func(r *upstream.Request)) ([][]upstream.Value, error) {
	requests := make([]*upstream.Request, len(l.Keys))
	for i := range requests {
		requests[i] = l.read(i)
		fill(requests[i])
	}
	s.batcher.Send(requests...)
	all := make([][]upstream.Value, len(requests))
	failed, _ := waitAll(requests, func(i int, replies []upstream.Value) { all[i] = replies })
	return all, failed
}

// Info is a set's layout, which is nil if it does not exist, and its size.
type Info struct {
	*Layout
	Members int64
	Sizes   []int64 // of the pieces
}

// Info reads the size of every piece.
func (s *Sets) Info(n Name) (Info, error) {
	l, err := s.load(n)
	if l == nil {
		return Info{}, err
	}
	all, err := s.onEach(l, func(r *upstream.Request) { r.Add("ZCARD", r.Key) })
	if err != nil {
		return Info{}, err
	}
	info := Info{Layout: l}
	for _, replies := range all {
		info.Members, info.Sizes = info.Members+replies[0].Int, append(info.Sizes, replies[0].Int)
	}
	return info, nil
}

// Drop removes a set, and reports whether it existed. The pieces go before the layout, so that a
// failure leaves a set that can be dropped again, and once more after it, for what was added meanwhile.
func (s *Sets) Drop(n Name) (bool, error) {
	var existed bool
	for _, command := range []string{"GET", "GETDEL"} {
		l, err := s.ask(n, n.record(command))
		if l == nil {
			return existed, err
		}
		if existed = true; command == "GETDEL" {
			s.forget(n)
		}
		if err := s.unlink(l); err != nil {
			return true, fmt.Errorf("the set is only partly dropped: %w", err)
		}
	}
	return true, nil
}

func (s *Sets) forget(n Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.layouts, n)
}

func (s *Sets) unlink(l *Layout) error {
	_, err := s.onEach(l, func(r *upstream.Request) { r.Add("UNLINK", r.Key).Write = true })
	return err
}
