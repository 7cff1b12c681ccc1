package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
)

// outcome is what came of a command.
type outcome struct {
	reply command.Reply
	job   engine.Status // zero if it started none
}

func (o outcome) exitStatus() exitStatus {
	switch {
	case o.reply.Usage:
		return exitUsage
	case o.reply.Kind == command.KindError, o.job.State == engine.Cancelled:
		return exitFailed
	case o.job.State == engine.Partial:
		return exitPartial
	}
	return exitDone
}

func (o outcome) printError() {
	if o.reply.Kind == command.KindError {
		printError(errorText(o.reply))
	}
}

// printOutcome writes a reply or its error, and the line to run next, which starts with again.
func (s *sidecar) printOutcome(out outcome, again []string) {
	defer out.printError()
	job := out.job
	if job.ID == "" {
		if out.reply.Kind != command.KindError {
			printReply(out.reply)
		}
		return
	}
	if job.Form == rules.Report {
		s.printHeadline(job)
		printReport(job, again)
		return
	}
	s.printJob(job)
	backup, found := s.engine.BackupOf(&job)
	if found && !backup.Undone {
		lead := "To take it back"
		if len(job.Rules) > 1 {
			lead = "To take back what the rules with backup changed"
		}
		fmt.Printf("%s:\n  %s\n", lead, shellLine(slices.Concat(again, []string{"CLEAN.UNDO", backup.Name})...))
	}
}

func errorText(reply command.Reply) string { return hideLogin(strings.TrimPrefix(reply.Text, "ERR ")) }

// flatten makes an error a map. That of a failed job is its status with one more field, so that a script finds state in one place.
func flatten(reply command.Reply) command.Reply {
	if reply.Kind != command.KindError {
		return reply
	}
	var fields []command.Field
	if reply.Detail != nil {
		fields = slices.DeleteFunc(slices.Clone(reply.Detail.Fields), func(f command.Field) bool { return f.Name == "error" })
	}
	return command.Map(append(fields, command.Field{Name: "error", Value: command.Bulk(errorText(reply))})...)
}

func printJSON(value any) error {
	if err := json.NewEncoder(os.Stdout).Encode(value); err != nil {
		printError(err.Error())
		return exitFailed
	}
	return nil
}
