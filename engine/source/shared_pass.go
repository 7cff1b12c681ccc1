package source

import (
	"context"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	// The members' inboxes hold about allInboxes bytes of names together, and each at least leastInbox.
	allInboxes, leastInbox = 4 << 20, 16 << 10
	nameOverhead           = 24
	// A member may keep its pass waiting for half of the time, and for lagGrace more.
	lagGrace = 50 * time.Millisecond
)

// sharedPass makes one scan, and deals its names out to the members.
type sharedPass struct {
	venue   *venue
	members []*Shared
	union   *rules.Union
	scan    *Scan
	start   time.Time
}

func newSharedPass(v *venue, members []*Shared) *sharedPass {
	passes := make([]*rules.Pass, len(members))
	for i, s := range members {
		passes[i] = s.scan.pass
	}
	p := &sharedPass{venue: v, members: members, union: rules.NewUnion(passes), start: time.Now()}
	first := members[0].scan
	p.scan = NewScan(first.lane.Common(), first.db, &p.union.Pass, &Hints{})
	p.scan.DropRepeats = slices.ContainsFunc(members, func(s *Shared) bool { return s.scan.DropRepeats })
	return p
}

// run ends with every member finished, or on its own. After a fault each meets that by itself, and recovers as any sweep does.
func (p *sharedPass) run() {
	defer p.scan.Close()
	for p.awaitMembers() {
		page, err := p.scan.Next(context.Background())
		if err != nil {
			break
		}
		p.deal(&page)
		if page.Last {
			return
		}
	}
	p.venue.mu.Lock()
	defer p.venue.mu.Unlock()
	for _, s := range p.members {
		if s.stage == joined {
			s.goAlone()
		}
	}
}

func (p *sharedPass) deal(page *Page) {
	p.venue.mu.Lock()
	defer p.venue.mu.Unlock()
	for _, name := range page.Names {
		p.union.Each(name, func(at int) {
			if s := p.members[at]; s.stage == joined {
				s.inbox.Names = append(s.inbox.Names, name)
				s.inboxBytes += len(name) + nameOverhead
			}
		})
	}
	for _, s := range p.members {
		if s.stage != joined {
			continue
		}
		in := &s.inbox
		if in.Work.Scans == 0 {
			in.Kind, in.Seen = page.Kind, page.Seen
		}
		in.Last = page.Last
		in.Work.Found = len(in.Names)
		in.Work.Scans++
		in.Work.Visited += page.Work.Visited
		s.scan.cursor = p.scan.cursor
		if in.Last || len(in.Names) >= worthNames || s.inboxBytes >= leastInbox {
			upstream.Signal(s.wake)
		}
	}
}

// awaitMembers returns when every member has room for another page, and reports whether there are still several.
// One that lags, is held or has been given a LOAD leaves with its cursor.
func (p *sharedPass) awaitMembers() bool {
	v := p.venue
	v.mu.Lock()
	defer v.mu.Unlock()
	room, staying := max(leastInbox, min(pageBytes, allInboxes/len(p.members))), 0
	for _, s := range p.members {
		for s.stage == joined && s.inboxBytes >= room && s.delayed < lagGrace+time.Since(p.start)/2 {
			start := time.Now()
			v.mu.Unlock()
			upstream.Await(context.Background(), v.drained, lagGrace/10)
			v.mu.Lock()
			s.delayed += time.Since(start)
		}
		switch {
		case s.stage != joined:
		case s.inboxBytes >= room || s.scan.lane.OwnPace():
			s.goAlone()
		default:
			staying++
		}
	}
	return staying > 1
}
