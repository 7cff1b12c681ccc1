package aset

import (
	"context"
	"errors"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// The server does not tell a member's length without sending it, so pages
// are sized by the members that were last read or added.
const (
	pagesBytes    = 8 << 20 // of all reads together
	pagesPatience = 15 * time.Second
	roundBytes    = 1 << 20 // of one round, over all pieces
	leastPage     = 2       // a page overlaps the one before

	firstLength = 2 << 10 // the least that is assumed of a set that has not been read
	usualLength = 32      // assumed of a member and its score, to make room for a reply

	// The memory that each of these takes beside its text.
	requestBytes = 1 << 10
	readBytes    = 256 // a member in a page
	memberBytes  = 48  // a member in a reply
)

// errOutgrown ends a read that needs more room than it can get without waiting.
var errOutgrown = errors.New("the members are longer than expected, and other clients hold the memory; try again")

// probe makes the first guess, from the lowest member of each piece, once for all readers.
func (s *Sets) probe(l *Layout) {
	l.probed.Do(func() {
		// On a failure the read that follows reports the cause.
		heads, _ := s.count(context.Background(), l, func(r *upstream.Request) { r.Add("ZRANGE", r.Key, "0", "0") })
		longest := firstLength
		for _, replies := range heads {
			if len(replies) > 0 {
				longest = max(longest, longestIn(replies[0].Items))
			}
		}
		l.learn(longest)
	})
}

// expect raises the guess for members that are being added.
func (l *Layout) expect(members []Member) {
	for _, m := range members {
		if n := int64(len(m.Name)); n > l.longest.Load() {
			l.longest.Store(n)
		}
	}
}

// learn takes the longest member of a round as the guess. That falls by steps, so that pages grow by steps.
func (l *Layout) learn(longest int) { l.longest.Store(max(int64(longest), l.longest.Load()/8)) }

func longestIn(page []upstream.Value) (longest int) {
	for i := range page {
		longest = max(longest, len(page[i].Text))
	}
	return longest
}

// rowBytes is the memory for one member of every piece. A pop sends its name back.
func (l *Layout) rowBytes() int { return len(l.Keys) * (readBytes + 2*int(l.longest.Load())) }

// plan returns the longest page, of up to most members, that keeps a round small, and that round's memory.
func (l *Layout) plan(most int64) (page int64, bytes int) {
	row := l.rowBytes()
	page = max(min(most, int64(roundBytes/row)), leastPage)
	return page, len(l.Keys)*requestBytes + int(page)*row
}
