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

// statusOf is the exit status that a reply calls for.
func statusOf(r command.Reply) exitStatus {
	switch state := engine.State(r.Get("state").Text); {
	case r.Usage:
		return exitUsage
	case r.Kind == command.KindError, state == engine.Failed, state == engine.Cancelled:
		return exitFailed
	case state == engine.Partial:
		return exitPartial
	}
	return exitDone
}

// printOutcome writes a reply or its error, and the line to run next, which starts with again.
func (s *sidecar) printOutcome(reply command.Reply, again []string) {
	if reply.Kind == command.KindError {
		defer printError(errorText(reply))
		if reply.Detail == nil {
			return
		}
		reply = *reply.Detail
	}
	job, _ := s.engine.Status(reply.Get("job").Text)
	if job.Form == rules.Report {
		printHeadline(os.Stdout, reply, false)
		printReport(os.Stdout, job.Groups)
		printWarnings(os.Stdout, reply)
		if words := suggestion(job.Command, job.Groups, s.engine.Protects); words != nil {
			fmt.Printf("To try on the worst group (it writes nothing):\n  %s\n", shellLine(slices.Concat(again, words)...))
		}
		return
	}
	printReply(os.Stdout, reply)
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
