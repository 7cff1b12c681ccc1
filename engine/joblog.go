package engine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Jobs are logged one by one until they come faster than this. The rest are summed up every summaryEvery.
const (
	loggedPerSecond, loggedAtOnce = 2, 200
	summaryEvery                  = 10 * time.Second
	// longJob is always worth a line.
	longJob = 5 * time.Second
)

// jobLog keeps an application that sends thousands of jobs a second from flooding the log.
type jobLog struct {
	log             *slog.Logger
	starts, trouble *rate.Limiter

	mu                    sync.Mutex
	summary               *time.Timer // nil while there is nothing to sum up
	jobs, failed, changed int64
}

func newJobLog(log *slog.Logger) *jobLog {
	return &jobLog{log: log, starts: rate.NewLimiter(loggedPerSecond, loggedAtOnce), trouble: rate.NewLimiter(loggedPerSecond, loggedAtOnce)}
}

// about is for the job's own goroutine, which alone changes its command.
func (l *jobLog) about(j *job) *slog.Logger {
	log := l.log.With("job", j.status.ID, "user", j.status.User, "client", j.client, "command", abridge(j.status.Command))
	if j.rules != nil {
		return log.With("rules", j.rules)
	}
	return log
}

func (l *jobLog) started(j *job) {
	j.logged = j.kind == ownJob || j.kind != liveJob && l.starts.Allow()
	if j.logged {
		l.about(j).Info("job started")
	}
}

func (l *jobLog) ended(j *job, s *Status, err error) {
	worthALine := j.logged || j.kind != liveJob && s.Elapsed > longJob || s.State == Failed && l.trouble.Allow()
	if !worthALine {
		if j.kind != liveJob {
			l.add(s)
		}
		return
	}
	log, level := l.about(j), slog.LevelInfo
	if err != nil {
		level, log = slog.LevelWarn, log.With("error", err)
	}
	log.Log(context.Background(), level, "job ended", "state", s.State, "dry", s.Dry,
		"scanned", s.Scanned, "matched", s.Matched, "changed", s.Changed, "elements", s.Elements, "emptied", s.Emptied,
		"missing_ttl", s.MissingTTL, "clamped_ttl", s.ClampedTTL, "unknown", s.Unknown, "protected", s.Protected,
		"skipped", s.Skipped, "errors", s.Errors, "elapsed_ms", s.Elapsed.Milliseconds())
}

func (l *jobLog) add(s *Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs++
	if !s.Dry {
		l.changed += s.Changed
	}
	if s.State == Failed {
		l.failed++
	}
	if l.summary == nil {
		l.summary = time.AfterFunc(summaryEvery, l.sumUp)
	}
}

func (l *jobLog) sumUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.summary == nil {
		return
	}
	l.summary.Stop()
	l.log.Info("more jobs ended, too fast for a line each", "jobs", l.jobs, "failed", l.failed, "changed", l.changed)
	l.summary, l.jobs, l.failed, l.changed = nil, 0, 0, 0
}
