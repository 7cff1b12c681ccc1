package command

import (
	"errors"
	"time"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
)

// Counts are the fields of a status that count something.
func Counts(c *sweep.Counts) []Field {
	return []Field{
		{"scanned", Int(c.Scanned)}, {"matched", Int(c.Matched)}, {"changed", Int(c.Changed)},
		{"elements", Int(c.Elements)}, {"emptied", Int(c.Emptied)},
		{"missing_ttl", Int(c.MissingTTL)}, {"clamped_ttl", Int(c.ClampedTTL)},
		{"unknown", Int(c.Unknown)}, {"protected", Int(c.Protected)},
		{"skipped", Int(c.Skipped)}, {"errors", Int(c.Errors)},
	}
}

// jobSummary is the part of a status whose size does not depend on the data.
func jobSummary(s *engine.Status) []Field {
	const wholeStatus = 27
	fields := append(make([]Field, 0, wholeStatus),
		Field{"job", Bulk(s.ID)}, Field{"dry", Bool(s.Dry)}, Field{"state", Bulk(string(s.State))}, Field{"command", Bulk(s.Command)})
	fields = append(append(fields, Counts(&s.Counts)...), Field{"progress", Int(s.Progress)}, Field{"elapsed_ms", Int(s.Elapsed.Milliseconds())})
	if s.Err != nil {
		fields = append(fields, Field{"error", Bulk(s.Err.Error())})
	}
	return fields
}

func jobStatus(s engine.Status) Reply {
	fields := append(jobSummary(&s), Field{"sample", Strings(s.Sample)}, Field{"warnings", Strings(s.Warnings)})
	fields = append(fields, Field{"resumed", Bool(s.Resumed)}, Field{"replayed", Bool(s.Replayed)})
	fields = append(fields, Field{"source", textOrNull(s.Source)}, Field{"absent", Int(s.Absent)}, Field{"bytes", freedBytes(&s)})
	if s.Named {
		fields = append(fields, Field{"rules", ArrayOf(s.Rules, func(r sweep.RuleCounts) Reply {
			return Map(append([]Field{{"name", Bulk(r.Name)}, {"dry", Bool(s.Dry || r.Dry)}}, Counts(&r.Counts)...)...)
		})})
	}
	if !s.BackupMade.IsZero() {
		fields = append(fields, Field{"backup_made", timeOrNull(s.BackupMade.UTC())})
	}
	if s.Form == rules.Report {
		fields = append(fields, reportFields(&s.Report)...)
	}
	return Map(fields...)
}

func freedBytes(s *engine.Status) Reply {
	if !s.Weighed {
		return Null()
	}
	return Int(s.Bytes)
}

// jobResult is the answer to a client that waited.
func jobResult(s engine.Status) Reply {
	status := jobStatus(s)
	if err := s.Failure(); err != nil {
		failure := Fail(err)
		failure.Detail = &status
		return failure
	}
	return status
}

func jobRefusal(err error) Reply {
	if errors.As(err, &engine.UsageError{}) {
		return Usage(err)
	}
	if errors.As(err, &engine.DeniedError{}) {
		return Deniedf("%v", err)
	}
	return Fail(err)
}

func listedJob(s engine.Status) Reply {
	fields := jobSummary(&s)
	if s.State == "" { // only its backup remembers it, and not how it ended
		fields = []Field{{"job", Bulk(s.ID)}, {"dry", Bool(false)}, {"state", Null()}, {"command", Bulk(s.Command)}}
	}
	return Map(append(fields, Field{"user", Bulk(s.User)}, Field{"started", timeOrNull(s.Started.UTC())}, Field{"undo", Bool(s.Undoable)})...)
}

func listedRule(r engine.RuleStatus) Reply {
	return Map(append([]Field{
		{"name", Bulk(r.Name)}, {"command", Bulk(r.Command())}, {"args", Strings(r.Args)}, {"dry", Bool(r.DryRun)},
		{"schedule", textOrNull(r.Schedule)}, {"next_run", timeOrNull(r.Next)},
		{"last_run", timeOrNull(r.Last.Started)}, {"last_state", textOrNull(string(r.Last.State))}, {"last_job", textOrNull(r.Last.Job)},
	}, liveFields(&r)...)...)
}

func textOrNull(text string) Reply {
	if text == "" {
		return Null()
	}
	return Bulk(text)
}

func timeOrNull(t time.Time) Reply {
	if t.IsZero() {
		return Null()
	}
	return Bulk(t.Format(time.RFC3339))
}
