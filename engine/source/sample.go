package source

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// Quota ends a sample when it has that many names that the rules select, or their bytes, or when the time is up.
type Quota struct {
	Names, Bytes int
	Time         time.Duration
}

// leastVisited keys are looked at however slow the server is.
const leastVisited = 200

// Sample gives some of a database's names, each as likely as any other. Unlike other sources it gives too few, so only a report may use it.
//
// SCAN goes in the order of a hash, so its first pages are a fair sample. In a cluster it may go slot by slot, and would then
// see all or none of the keys that share a hash tag. There the names come from RANDOMKEY.
type Sample struct {
	// Warn hears why the sample may be unfair.
	Warn func(sentence string)

	scan    *Scan // of every name: with a pattern, a page would not tell how many keys it stands for
	pass    *rules.Pass
	keys    int64 // in the database
	left    Quota
	begun   time.Time
	method  method
	size    pace.Sizer
	drawn   map[uint64]bool
	visited int
}

type method uint8

const (
	scanning method = iota
	seekingLife
	drawing
)

// NewSample is told how many keys the database has.
func NewSample(lane *pace.Lane, db int, pass *rules.Pass, keys int64, quota Quota, cluster bool) *Sample {
	s := &Sample{
		scan: NewScan(lane, db, &rules.Pass{Match: "*"}, &Hints{}), pass: pass, keys: keys, left: quota, begun: time.Now(),
		size: pace.Sizer{Keys: 100, Least: 1, Most: warmNames, Bytes: pageBytes, Proven: firstCount}, drawn: map[uint64]bool{},
	}
	if cluster {
		s.method = seekingLife
	}
	return s
}

// Size is how many names it has given, and how many they stand for. It must not be called before the last page.
func (s *Sample) Size() (drawn, of int64) {
	drawn = int64(len(s.drawn))
	return drawn, max(drawn, s.keys)
}

// Close keeps what has been drawn.
func (s *Sample) Close() { s.scan.Close() }

// Next gives names that it has not given before.
func (s *Sample) Next(ctx context.Context) (Page, error) {
	page, err := s.take(ctx)
	if err != nil {
		return page, err
	}
	page.Names = slices.DeleteFunc(page.Names, s.isRepeat)
	page.Work.Found = len(page.Names)
	for _, name := range page.Names {
		if s.pass.Selecting(name, 0) >= 0 {
			s.left.Names--
			s.left.Bytes -= len(name)
		}
	}
	if page.Last {
		s.keys = 0 // it has seen them all
	}
	s.visited += page.Work.Visited
	late := s.visited >= leastVisited && time.Since(s.begun) > s.left.Time
	page.Last = page.Last || late || s.left.Names <= 0 || s.left.Bytes <= 0
	return page, nil
}

func (s *Sample) isRepeat(name string) bool {
	hash := maphash.String(seed, name)
	repeat := s.drawn[hash]
	s.drawn[hash] = true
	return repeat
}

func (s *Sample) take(ctx context.Context) (Page, error) {
	if s.method == drawing {
		return s.draw(ctx)
	}
	page, err := s.scan.Next(ctx)
	// One RANDOMKEY deletes expired keys until it meets a live one, however long that takes. SCAN shows first that there are some.
	if s.method == seekingLife && len(page.Names) > 0 && !page.Last {
		s.method, page.Names = drawing, nil
	}
	return page, err
}

func (s *Sample) draw(ctx context.Context) (Page, error) {
	wire, node := s.scan.wire, s.scan.lane.Node
	if _, err := wire.Enter(ctx); err != nil {
		return Page{}, explain(err, "RANDOMKEY", node, s.scan.db)
	}
	defer wire.Leave()
	count := s.size.Size(0)
	for range count {
		wire.Put("randomkey")
	}
	page := Page{Work: Work{Visited: count}}
	for _, reply := range wire.Send(count) {
		switch {
		case upstream.Absent(reply.Err):
			s.Warn("RANDOMKEY is denied or missing, so the sample may come from only a few slots, and be wrong about names with a {hash tag}")
			s.method = scanning
			return Page{}, nil
		case reply.Null:
			return Page{Last: true}, nil
		case reply.Err != nil:
			return Page{}, explain(reply.Err, "RANDOMKEY", node, s.scan.db)
		}
		page.Names = append(page.Names, reply.Text)
	}
	wire.Resize(&s.size, count)
	return page, nil
}
