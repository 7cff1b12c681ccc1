package engine

import (
	"encoding/json"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/sweep"
)

// ending is how a job with BACKUP ended, for later processes. It has no error or warning, since those name keys that may have to be forgotten.
type ending struct {
	State    State
	Counts   sweep.Counts
	Progress int
	Elapsed  time.Duration
}

func (e *Engine) storeEnding(j *job, s *Status) {
	if !j.backsUp {
		return
	}
	backup, found := e.BackupOf(s)
	if !found {
		return
	}
	data, err := json.Marshal(ending{s.State, s.Counts, s.Progress, s.Elapsed})
	if err == nil {
		err = backup.WriteEnding(data)
	}
	if err != nil {
		e.jobLog.about(j).Warn("cannot store how the job ended", "cause", err)
	}
}

// recallEnding leaves the status as it is if the job is still running, was killed, or ran under an earlier release.
func (s *Status) recallEnding(backup journal.Entry) {
	var end ending
	data, err := backup.ReadEnding()
	if err == nil && json.Unmarshal(data, &end) == nil {
		s.State, s.Counts, s.Progress, s.Elapsed = end.State, end.Counts, end.Progress, end.Elapsed
	}
}
