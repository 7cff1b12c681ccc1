package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
)

// State is how far a job has come.
type State string

// The states.
const (
	Running   State = "running"
	Paused    State = "paused" // by CLEAN.PAUSE, or because its client has gone
	Done      State = "done"
	Partial   State = "partial" // finished, but some keys were skipped
	Limited   State = "limited"
	Cancelled State = "cancelled"
	Failed    State = "failed"
)

// Ended reports whether the state is a final one.
func (s State) Ended() bool { return s != Running && s != Paused }

// Status is a job at one moment. Its slices are shared and must not be changed.
type Status struct {
	ID      string
	State   State
	Form    rules.Form
	Dry     bool
	Named   bool // it runs named rules
	Command string
	User    string
	Started time.Time
	Elapsed time.Duration
	Err     error // why it failed
	// BackupMade is, for an undo, when the job that it takes back started.
	BackupMade time.Time
	sweep.Status
}

// Failure names a failed job, how much it changed and the cause. For any other job it is nil.
func (s *Status) Failure() error {
	switch {
	case s.State != Failed:
		return nil
	case s.Dry || s.Changed == 0:
		return fmt.Errorf("job %s failed with 0 keys changed: %w", s.ID, s.Err)
	}
	return fmt.Errorf("job %s failed with %d of %d matched keys changed: %w", s.ID, s.Changed, s.Matched, s.Err)
}

func (s *Status) warn(sentence string) { s.Warnings = append(slices.Clip(s.Warnings), sentence) }

// Status returns a job that is running or among the last MaxHistory.
func (e *Engine) Status(id string) (Status, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j := e.jobs[id]; j != nil {
		return j.snapshot(), true
	}
	return Status{}, false
}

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
		if total += old.bulk; total > historyBytes && old.bulk > 0 && old.clients == 0 && old != j {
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
