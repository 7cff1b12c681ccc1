package engine

import "slices"

// Jobs returns the jobs under way and then those that have ended, each newest first.
func (e *Engine) Jobs() []Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []Status
	for _, j := range slices.Backward(slices.Concat(e.ended, e.running)) {
		all = append(all, j.snapshot())
	}
	return all
}

// historyBytes bounds the parts of ended jobs whose size is up to clients and their data.
const historyBytes = 16 << 20

// remember adds an ended job to the history, at the expense of the oldest.
func (e *Engine) remember(j *job) {
	j.bulk = j.status.bulk()
	e.ended = append(e.ended, j)
	if len(e.ended) > MaxHistory {
		e.forget(e.ended[0])
	}
	total := 0
	for _, old := range slices.Backward(e.ended) {
		total += old.bulk
		if total > historyBytes && old.bulk > 0 && old.clients == 0 && old != j {
			old.status.shrink()
			old.bulk = 0
		}
	}
}

func (e *Engine) forget(j *job) {
	delete(e.jobs, j.status.ID)
	e.ended = slices.DeleteFunc(e.ended, func(o *job) bool { return o == j })
}

// bulk estimates the bytes that shrink frees.
func (s *Status) bulk() int {
	const perText, perRow = 32, 256
	n := len(s.Command) + perRow*len(s.Groups)
	for _, texts := range [][]string{s.Sample, s.Warnings} {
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
	s.Command, s.Sample, s.Groups, s.Rules = abridge(s.Command), nil, nil, nil
	s.Warnings = []string{"only the totals of this job are left; newer jobs needed the room"}
}
