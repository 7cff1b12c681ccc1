// Package aset keeps sorted sets that are split by a hash of the member into pieces,
// which lie evenly over a cluster's slots.
package aset

import (
	"context"
	"fmt"
	"sync"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/text"
)

// The defaults and limits of a set.
const (
	DefaultPieces = 16
	MaxPieces     = 1024
	MaxCopies     = 16
	MaxName       = 512      // bytes; every piece's key repeats it
	MaxReply      = 100_000  // members in one POP or RANGE
	MaxReplyBytes = 12 << 20 // in one POP or RANGE, as Member.size counts them

	maxOffset = 1_000_000
	maxCached = 1 << 16 // pieces, over all cached layouts
	step      = 256     // members in one command
)

// Name is a set's name, in its database.
type Name struct {
	DB   int
	Name string
}

// Sets are the sharded sorted sets of one upstream.
type Sets struct {
	batcher *upstream.Batcher
	// pages is the memory for reading pieces. Its holders wait only for the upstream, never for a client.
	pages *budget.Pool

	mu        sync.Mutex
	layouts   map[Name]*Layout
	cached    int
	consumers map[Name][]*consumer // a name is here while a goroutine pops for it
}

// New returns the sets of the batcher's upstream.
func New(b *upstream.Batcher) *Sets {
	return &Sets{batcher: b, pages: budget.New(pagesBytes, pagesPatience), layouts: map[Name]*Layout{}, consumers: map[Name][]*consumer{}}
}

// Name checks a name, and finds the database that its client means.
func (s *Sets) Name(name string, db int, selected bool) (Name, error) {
	if len(name) > MaxName {
		return Name{}, fmt.Errorf("a set's name is at most %d bytes", MaxName)
	}
	db, err := s.batcher.Database(db, selected)
	return Name{db, name}, err
}

// Create makes a set. It is no error if the same set exists.
func (s *Sets) Create(n Name, pieces, copies int) error {
	l, err := s.establish(n, pieces, copies)
	if err == nil && (len(l.Keys) != pieces || l.Copies != copies) {
		err = fmt.Errorf("the set %s exists with PIECES %d WRITEPOLICY %d; to change that, make a new set", text.Brief(n.Name), len(l.Keys), l.Copies)
	}
	return err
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

// count is onEach for reads, which wait their turn.
func (s *Sets) count(ctx context.Context, l *Layout, fill func(r *upstream.Request)) ([][]upstream.Value, error) {
	room := s.pages.Share(0)
	if err := room.Wait(ctx, len(l.Keys)*requestBytes); err != nil {
		return nil, err
	}
	defer room.Release()
	return s.onEach(l, fill)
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
	all, err := s.count(context.Background(), l, func(r *upstream.Request) { r.Add("ZCARD", r.Key) })
	if err != nil {
		return Info{}, err
	}
	info := Info{Layout: l}
	for _, replies := range all {
		info.Members += replies[0].Int
		info.Sizes = append(info.Sizes, replies[0].Int)
	}
	return info, nil
}

// Drop removes a set, and reports whether it existed. The pieces go before the layout, so that a
// failure leaves a set that can be dropped again, and once more after it, for what was added meanwhile.
func (s *Sets) Drop(n Name) (bool, error) {
	l, err := s.load(n)
	if l == nil {
		return false, err
	}
	err = s.unlink(l)
	if err == nil {
		r := &upstream.Request{DB: n.DB, Key: l.key, Write: true}
		l, err = s.ask(n, r.Add("GETDEL", r.Key))
		if l != nil {
			s.forget(n)
			err = s.unlink(l)
		}
	}
	if err != nil {
		return true, fmt.Errorf("the set is only partly dropped: %w", err)
	}
	return true, nil
}

func (s *Sets) unlink(l *Layout) error {
	_, err := s.onEach(l, func(r *upstream.Request) { r.Add("UNLINK", r.Key).Write = true })
	return err
}
