package source

import (
	"sync"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	// keyTime is about what a server takes to scan past one key.
	keyTime = 600 * time.Nanosecond
	// Sweeps that arrive less than a window apart have come together.
	leastWindow, mostWindow = time.Millisecond, 5 * time.Millisecond
	// A lone scan that has taken no step for stillTime is held or slow, and not worth waiting for.
	stillTime = 25 * time.Millisecond
)

// Venues are where the sweeps of one upstream meet, to share their scans. The zero value is ready for use.
type Venues struct {
	mu  sync.Mutex
	all map[place]*venue
}

type place struct {
	node *upstream.Node
	db   int
}

// Share lets a scan that has not begun go with others. info is the sweep's look at the server.
func (vs *Venues) Share(scan *Scan, info upstream.Info) Source {
	keys := info.Keyspace[scan.db].Keys
	// Without a run id, nothing shows that two sweeps have examined the same process.
	if info.RunID == "" || keys == 0 || scan.pass.PageMax > 0 {
		return scan
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	at := place{scan.lane.Node, scan.db}
	if vs.all == nil {
		vs.all = map[place]*venue{}
	}
	v := vs.all[at]
	if v == nil || v.runID != info.RunID {
		v = &venue{runID: info.RunID, drained: make(chan struct{}, 1)}
		vs.all[at] = v
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.scanTime = time.Duration(keys) * keyTime
	return &Shared{scan: scan, venue: v, wake: make(chan struct{}, 1)}
}

// venue is one database of one server process. It runs one shared pass at a time, since a sweep can join only at cursor 0.
type venue struct {
	runID   string
	drained chan struct{} // a member has made room in its inbox

	mu          sync.Mutex
	scanTime    time.Duration // a guess, for the whole database
	waiting     []*Shared
	lastArrival time.Time
	dispatching bool
	lone        int // scans that are under way alone
	lastScan    time.Time
}

// enter has a sweep wait for company, unless it is the only one and its scan is too short for that.
func (v *venue) enter(s *Shared) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case s.stage == joined || s.stage == alone:
	case s.stage == closed || s.scan.lane.OwnPace() || !v.dispatching && !v.someoneScans() && v.window() < leastWindow:
		s.goAlone()
	default:
		s.stage, v.waiting, v.lastArrival = joined, append(v.waiting, s), time.Now()
		if !v.dispatching {
			v.dispatching = true
			go v.dispatch()
		}
	}
}

// window costs a scan at most a hundredth of its time.
func (v *venue) window() time.Duration { return min(v.scanTime/100, mostWindow) }

func (v *venue) someoneScans() bool { return v.lone > 0 && time.Since(v.lastScan) < stillTime }

func (v *venue) noteScan() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastScan = time.Now()
}

func (v *venue) dispatch() {
	for members := v.gather(); members != nil; members = v.gather() {
		newSharedPass(v, members).run()
	}
}

// gather returns the members of the next pass, or nil when nobody is left to wait for one.
//
// It waits while sweeps keep arriving, and while lone scans keep the server busy, which a pass would only take turns with.
func (v *venue) gather() []*Shared {
	v.mu.Lock()
	defer v.mu.Unlock()
	for start := time.Now(); len(v.waiting) > 0; {
		waited := time.Since(start)
		arriving := time.Since(v.lastArrival) < v.window() && waited < v.scanTime/4
		occupied := v.someoneScans() && waited < v.scanTime*time.Duration(v.lone)
		if !arriving && !occupied {
			break
		}
		v.mu.Unlock()
		time.Sleep(leastWindow)
		v.mu.Lock()
	}
	members := v.waiting
	v.waiting = nil
	if len(members) > 1 {
		return members
	}
	for _, s := range members {
		s.goAlone()
	}
	v.dispatching = false
	return nil
}
