package source

import (
	"context"
	"strconv"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	// The first page is small, because nothing says how long the names are.
	firstCount, maxCount = 10, 5000
	// warmNames is a page whose keys are still in the server's processor cache when their commands come.
	// Twice as many cost a third more time a key.
	warmNames = 500
)

// Scan takes pages from SCAN.
type Scan struct {
	// AskSize has it find out how many keys there are.
	AskSize bool
	// DropRepeats leaves out the names of the page before, which SCAN repeats when the server's
	// table shrinks. Under a LIMIT, a repeat would take the place of another key.
	DropRepeats bool
	// HoldsLast gives each page's last name with the next page, so that its key is still there when the scan goes on.
	HoldsLast bool

	lane   *pace.Lane
	wire   *pace.Wire
	db     int
	pass   *rules.Pass
	hints  *Hints
	cursor string
	dense  bool // the last page held most of the keys that it looked at
	size   pace.Sizer
	recent map[string]bool
	held   []string
}

// NewScan starts at the beginning.
func NewScan(lane *pace.Lane, db int, pass *rules.Pass, hints *Hints) *Scan {
	size := pace.Sizer{Keys: 200, Least: 20, Most: maxCount, Bytes: pageBytes, Proven: firstCount}
	return &Scan{lane: lane, wire: lane.Wire(db), db: db, pass: pass, hints: hints, cursor: "0", size: size, recent: map[string]bool{}}
}

// Close keeps the cursor.
func (s *Scan) Close() { s.wire.Disconnect() }

// Next sends one SCAN.
func (s *Scan) Next(ctx context.Context) (Page, error) {
	if _, err := s.wire.Enter(ctx); err != nil {
		return Page{}, explain(err, "SCAN", s.lane.Node, s.db)
	}
	defer s.wire.Leave()
	count := s.size.Size(s.pass.PageMax)
	s.wire.Put(s.command(count, s.pass.Type)...)
	likely := s.likelyType()
	if likely != "" {
		s.wire.Put(s.command(count, likely)...)
	}
	if s.AskSize {
		s.wire.Put("dbsize")
	}
	replies := s.wire.Send(0)
	if err := replies[0].Err; err != nil {
		return Page{}, explain(err, "SCAN", s.lane.Node, s.db)
	}
	scan := replies[0].Items
	if len(scan) != 2 || scan[0].Text == "" || scan[1].Kind != '*' {
		return Page{}, upstream.Finalf("%s answered SCAN with something else than a page", s.lane.Node.Addr)
	}
	s.cursor = scan[0].Text
	found := len(scan[1].Items)
	page := Page{Names: s.names(scan[1].Items), Kind: s.pass.Type, Seen: time.Now(), Last: s.cursor == "0"}
	page.Work = Work{Found: found, Scans: 1, Visited: max(count, found)}
	if likely != "" && len(replies[1].Items) == 2 {
		page.Kind, page.Typed = likely, among(page.Names, replies[1].Items[1].Items)
	}
	if s.AskSize {
		page.Work.Discovered, s.AskSize = int(replies[len(replies)-1].Int), false
	}
	s.dense = 2*found > count
	s.size.Most = maxCount
	if s.lane.Nearby() {
		s.size.Most = min(maxCount, float64(warmNames*count)/float64(max(1, found)))
	}
	s.wire.Resize(&s.size, count)
	return page, nil
}

// likelyType is a type to ask for the same page again with. While its keys are in the
// server's processor cache, that costs a fraction of a TYPE command for each.
func (s *Scan) likelyType() string {
	likely := s.hints.Type.Load()
	if likely == nil || s.pass.Type != "" || !s.dense || s.HoldsLast || s.hints.Watched.Load() {
		return ""
	}
	return *likely
}

// among marks the names that a second page has too. They come in the same order unless
// the server's table has changed in between, and then those that are left go unmarked.
func among(names []string, second []upstream.Value) []bool {
	marks := make([]bool, len(names))
	for i, name := range names {
		marks[i] = len(second) > 0 && second[0].Text == name
		if marks[i] {
			second = second[1:]
		}
	}
	return marks
}

func (s *Scan) command(count int, kind string) []string {
	words := []string{"scan", s.cursor, "count", strconv.Itoa(count)}
	if s.pass.Match != "*" {
		words = append(words, "match", s.pass.Match)
	}
	if kind != "" {
		words = append(words, "type", kind)
	}
	return words
}

func (s *Scan) names(found []upstream.Value) []string {
	names := make([]string, 0, len(found))
	for i := range found {
		if !s.DropRepeats || !s.recent[found[i].Text] {
			names = append(names, found[i].Text)
		}
	}
	if s.DropRepeats && len(found) > 0 {
		clear(s.recent)
		for i := range found {
			s.recent[found[i].Text] = true
		}
	}
	if s.HoldsLast {
		names, s.held = append(s.held, names...), nil
		if s.cursor != "0" && len(names) > 0 {
			last := len(names) - 1
			names, s.held = names[:last], []string{names[last]}
		}
	}
	return names
}
