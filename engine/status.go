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
