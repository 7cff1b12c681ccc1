package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/engine/ratelimit"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules/format"
)

// sidecar is the whole command table on one upstream, with or without a server before it.
type sidecar struct {
	up      *upstream.Upstream
	batcher *upstream.Batcher
	engine  *engine.Engine
	table   *command.Table
	review  engine.Review
}

// newSidecar contacts nobody. adjust, if not nil, has the last word on the engine's configuration.
func (c *config) newSidecar(named format.Server, chosen []format.Rule, adjust func(*engine.Config)) (*sidecar, error) {
	reach, err := c.reach(named)
	if err != nil {
		return nil, err
	}
	s := &sidecar{}
	s.up, err = upstream.Open(reach)
	if err != nil {
		return nil, err
	}
	setup := engine.Config{
		Upstream: s.up, StateDir: c.StateDir, BackupKeep: c.BackupKeep, Rules: c.ruleset(chosen),
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	if adjust != nil {
		adjust(&setup)
	}
	s.review = setup.Review
	s.engine, err = engine.New(setup)
	if err != nil {
		return nil, err
	}
	var users []command.User
	for _, u := range c.Users {
		user := command.User{Name: u.Name, Password: u.Password}
		for _, word := range u.Allow {
			user.Allow = append(user.Allow, command.Access(word))
		}
		users = append(users, user)
	}
	if len(users) == 0 {
		users = command.UpstreamUsers(s.up.Credentials())
		for i := range users {
			users[i].Rotated = s.up.Password
		}
	}
	s.batcher = upstream.NewBatcher(s.up)
	s.table, err = command.NewTable(users, command.CleanRows(s.engine),
		command.RateRows(ratelimit.New(s.batcher, s.engine.Protects)), command.ASetRows(aset.New(s.batcher)))
	if err != nil {
		return nil, err
	}
	s.table.Version, s.table.Log = programVersion(), setup.Log
	return s, nil
}

func (s *sidecar) close() {
	s.batcher.Close()
	s.up.Close()
}

// do runs a sidecar's only command to its end. When ctx ends, its job is cancelled and answers with the counts so far.
func (s *sidecar) do(ctx context.Context, showProgress bool, words ...string) outcome {
	defer context.AfterFunc(ctx, s.engine.Interrupt)()
	answer := make(chan outcome)
	session := command.LocalSession(s.up.DB())
	session.OneShot, session.Selected = true, s.up.NamesDB()
	defer s.offerEstimate().Stop()
	go func() {
		out := outcome{reply: s.table.Do(context.Background(), session, words...)}
		if jobs := s.engine.Jobs(); len(jobs) > 0 {
			out.job = jobs[0]
		}
		answer <- out
	}()
	if !showProgress || !term.IsTerminal(int(os.Stderr.Fd())) {
		return <-answer
	}
	bar := progressbar.NewOptions(100, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(20),
		progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetPredictTime(false), progressbar.OptionUseANSICodes(true))
	defer func() { _ = bar.Clear() }()
	for {
		select {
		case out := <-answer:
			return out
		case <-time.After(150 * time.Millisecond):
		}
		for _, job := range s.engine.Jobs() {
			counts := "scanned " + humanize.Comma(job.Scanned) + ", changed " + humanize.Comma(job.Changed)
			if job.Dry {
				counts = "scanned " + humanize.Comma(job.Scanned) + ", matched " + humanize.Comma(job.Matched)
			}
			bar.Describe(counts)
			_ = bar.Set(min(job.Progress, 99))
		}
	}
}
