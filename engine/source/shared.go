package source

import (
	"context"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// A member of a shared pass is given its names once it has so many, or after so long. Small pages would cost a round trip for every few keys.
const (
	worthNames = 200
	worthTime  = 100 * time.Millisecond
)

// Shared is a Scan that goes with the scans of other sweeps for as long as it can, and then goes on alone from the same cursor.
type Shared struct {
	scan  *Scan
	venue *venue
	wake  chan struct{}

	// The venue's lock guards the rest.
	stage      stage
	inbox      Page
	inboxBytes int
	delayed    time.Duration // how long it has kept its pass waiting
}

type stage uint8

const (
	unjoined stage = iota
	joined         // it waits for a pass, or is in one
	alone
	closed // after it had left cursor 0
)

// Next waits for the names that a shared pass finds, or sends one SCAN.
func (s *Shared) Next(ctx context.Context) (Page, error) {
	s.venue.enter(s)
	for {
		page, stage := s.take()
		switch {
		case page.Work.Scans > 0:
			return page, nil
		case stage == alone:
			s.venue.noteScan()
			return s.scan.Next(ctx)
		case !upstream.Await(ctx, s.wake, worthTime):
			return Page{}, context.Cause(ctx)
		}
	}
}

// take empties the inbox, unless too little has come since the last time.
func (s *Shared) take() (Page, stage) {
	v := s.venue
	v.mu.Lock()
	defer v.mu.Unlock()
	young := len(s.inbox.Names) < worthNames && s.inboxBytes < leastInbox && time.Since(s.inbox.Seen) < worthTime
	if s.stage == joined && young && !s.inbox.Last {
		return Page{}, s.stage
	}
	page := s.inbox
	s.inbox, s.inboxBytes = Page{}, 0
	upstream.Signal(v.drained)
	return page, s.stage
}

// Close leaves the pass, and keeps the cursor and the names that it has been given.
func (s *Shared) Close() {
	s.scan.Close()
	v := s.venue
	v.mu.Lock()
	defer v.mu.Unlock()
	if s.stage == alone {
		v.lone--
	}
	waiting := slices.Index(v.waiting, s)
	if waiting >= 0 {
		v.waiting, s.stage = slices.Delete(v.waiting, waiting, waiting+1), unjoined
	} else if s.stage != unjoined {
		s.stage = closed
	}
	upstream.Signal(v.drained)
}

// goAlone needs the venue's lock.
func (s *Shared) goAlone() {
	s.stage = alone
	s.venue.lone++
	s.venue.lastScan = time.Now()
	upstream.Signal(s.wake)
}
