package engine

import (
	"slices"

	"github.com/redsweep/redsweep/rules/shape"
)

// Jobs returns the jobs under way and then those that have ended, each newest first.
func (e *Engine) Jobs() []Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []Status
	for _, j := range slices.Backward(append(e.history.all(), e.running...)) {
		all = append(all, j.snapshot())
	}
	return all
}

// jobKind is a job's line in the history. A flood of one kind pushes out no other.
type jobKind uint8

const (
	plainJob jobKind = iota
	namedJob         // its client chose the ID
	ownJob           // a schedule's, or a live rule's full sweep
	liveJob          // for some keys that were written
)

var historyLengths = [...]int{plainJob: MaxHistory, namedJob: MaxHistory, ownJob: MaxHistory, liveJob: 10}

// historyBytes bounds the parts of ended jobs whose size is up to clients and their data.
const historyBytes = 16 << 20

// history is the jobs that have ended.
type history struct {
	lines [len(historyLengths)][]*job // each oldest first
	added int64
	bulk  int
}

// all has the oldest first.
func (h *history) all() []*job {
	all := slices.Concat(h.lines[:]...)
	slices.SortFunc(all, func(a, b *job) int { return int(a.ordinal - b.ordinal) })
	return all
}

// remember adds an ended job to the history, at the expense of the oldest.
func (e *Engine) remember(j *job) {
	h := &e.history
	h.added++
	j.ordinal, j.bulk = h.added, j.status.bulk()
	h.bulk += j.bulk
	line := &h.lines[j.kind]
	*line = append(*line, j)
	if len(*line) > historyLengths[j.kind] {
		e.forget((*line)[0])
	}
	if h.bulk <= historyBytes {
		return
	}
	for _, old := range h.all() {
		if h.bulk > historyBytes && old.bulk > 0 && old.clients == 0 && old != j {
			old.status.shrink()
			h.bulk -= old.bulk
			old.bulk = 0
		}
	}
}

func (e *Engine) forget(j *job) {
	delete(e.jobs, j.status.ID)
	line := &e.history.lines[j.kind]
	if at := slices.Index(*line, j); at >= 0 {
		*line = slices.Delete(*line, at, at+1)
		e.history.bulk -= j.bulk
	}
}

// bulk estimates the bytes that shrink frees.
func (s *Status) bulk() int {
	const perText, perRow = 32, 256
	n := len(s.Command) + (perRow+shape.MaxName)*(len(s.Groups)+len(s.Biggest))
	lists := [][]string{s.Sample, s.Warnings}
	for _, g := range s.Groups {
		lists = append(lists, g.Except, g.Select)
	}
	for _, texts := range lists {
		for _, text := range texts {
			n += perText + len(text)
		}
	}
	for _, r := range s.Rules {
		n += perRow * (1 + len(r.ByDB))
	}
	return n
}

func (s *Status) shrink() {
	s.Command, s.Sample, s.Rules = abridge(s.Command), nil, nil
	s.Groups, s.Biggest, s.Leak, s.Advice = nil, nil, nil, nil
	s.Warnings = []string{"only the totals of this job are left; newer jobs needed the room"}
}
