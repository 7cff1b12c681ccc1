package engine

import (
	"errors"
	"slices"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/rules"
)

var errNoStateDir = errors.New("backups need a folder; give redsweep one with --state-dir")

// Identity tells jobs apart over all processes. An ID can be used again, so it takes the start too.
type Identity struct {
	id      string
	started int64
}

// Identity is the same for every status of one job.
func (s *Status) Identity() Identity { return Identity{s.ID, s.Started.UnixMilli()} }

// jobOf is what a backup remembers of the job that made it. Its State is empty.
func jobOf(b journal.Entry) *Status {
	return &Status{ID: b.Header.Job, Command: b.Header.Command, User: b.Header.User, Started: b.Header.Created}
}

// backups lists those of every process that shares the folder, newest first.
func (e *Engine) backups() ([]journal.Entry, error) {
	if e.store == nil {
		return nil, nil
	}
	all, err := e.store.List()
	return slices.DeleteFunc(all, func(b journal.Entry) bool { return b.Err != nil }), err
}

// BackupOf returns the backup that a job made, if it can be read.
func (e *Engine) BackupOf(s *Status) (journal.Entry, bool) {
	if e.store == nil {
		return journal.Entry{}, false
	}
	runs, _ := e.store.Runs(s.ID)
	for _, b := range runs {
		if b.Err == nil && jobOf(b).Identity() == s.Identity() {
			return b, true
		}
	}
	return journal.Entry{}, false
}

// History is Jobs, and then those that only a backup remembers. One that never ended has no State or counts.
// CLEAN.UNDO takes back those that are Undoable, by the ID that they have here.
func (e *Engine) History() ([]Status, error) {
	backups, err := e.backups()
	if err != nil {
		return nil, err
	}
	jobs := e.Jobs()
	index := map[Identity]int{}
	for i := range jobs {
		index[jobs[i].Identity()] = i
	}
	for _, b := range backups {
		s := jobOf(b)
		i, known := index[s.Identity()]
		switch {
		case b.Undone:
		case known && b.Name == s.ID:
			jobs[i].Undoable = jobs[i].State.Ended()
		default:
			s.ID, s.Undoable = b.Name, true
			s.recallEnding(b)
			jobs = append(jobs, *s)
		}
	}
	return jobs, nil
}

// Show returns a page of a backup's keys, and the cursor of the next, or 0. With no patterns it takes every key.
func (e *Engine) Show(id string, cursor int64, names rules.Globs) ([]journal.Key, int64, error) {
	if e.store == nil {
		return nil, 0, errNoStateDir
	}
	return e.store.Show(id, cursor, func(key string) bool { return names == nil || names.Match(key) })
}

// Forget removes a backup, or all of them if the id is "*". With patterns it removes only what they hold of those keys.
func (e *Engine) Forget(user, id string, names rules.Globs) (journal.Forgotten, error) {
	if e.store == nil {
		return journal.Forgotten{}, errNoStateDir
	}
	var only journal.Names
	if names != nil {
		only = names
	}
	done, err := e.store.Forget(id, only)
	// The patterns stay out of the log, which would keep what is to be forgotten.
	e.config.Log.Info("backups forgotten", "user", user, "job", abridge(id), "backups", done.Backups, "records", done.Records, "error", err)
	return done, err
}

// freedByUndo is false where a second run would repeat a write that the backup leaves out.
func freedByUndo(plan *rules.Plan) bool {
	unrecorded := slices.ContainsFunc(plan.Rules, func(r *rules.Rule) bool { return !r.Backup && !r.DryRun })
	return plan.Backup && !plan.Dry && (!unrecorded || plan.Rerun() == rules.Harmless)
}

// freeIfUndone frees the ID of a job that is fully undone. Another process may have done that, so the folder is asked.
func (e *Engine) freeIfUndone(id string) {
	handle, err := e.Find(id, "")
	if err != nil || !handle.j.freedByUndo {
		return
	}
	s := handle.Status()
	backup, _ := e.BackupOf(&s)
	e.mu.Lock()
	defer e.mu.Unlock()
	whole := backup.Header.Command != journal.ForgottenCommand // what was forgotten has not been put back
	if backup.Undone && whole && s.State.Ended() && e.jobs[id] == handle.j {
		e.forget(handle.j)
	}
}

func (e *Engine) prune() {
	if e.store == nil {
		return
	}
	if err := e.store.Prune(e.config.BackupKeep); err != nil {
		e.config.Log.Warn("cannot remove old backups", "error", err)
	}
}
