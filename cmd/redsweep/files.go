package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/keylist"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules/text"
)

// fileFlags are the flags of exec that name a file, each with the commands that heed it.
var fileFlags = []struct {
	name     string
	commands []string
}{
	{"keys", []string{"CLEAN.RUN", "CLEAN.DRY", "ENFORCE.TTL", "CLEAN.REPORT"}},
	{"plan", []string{"CLEAN.DRY", "CLEAN.RUN", "ENFORCE.TTL"}},
}

// checkFileFlags refuses a file that would be ignored, since the command would then do more than was meant.
func checkFileFlags(flags *pflag.FlagSet, command string) error {
	for _, takes := range fileFlags {
		flag := flags.Lookup(takes.name)
		switch {
		case !flag.Changed:
		case flag.Value.String() == "":
			return fmt.Errorf("--%s is empty", flag.Name)
		case !slices.Contains(takes.commands, strings.ToUpper(command)):
			return fmt.Errorf("--%s FILE must be followed by one of %s", flag.Name, strings.Join(takes.commands, ", "))
		}
	}
	if flags.Lookup("plan").Value.String() == "-" {
		return errors.New("--plan needs a file, so that half a plan is never seen")
	}
	return nil
}

// readFile reads a list or a plan to its end. The path "-" is standard input.
func readFile(ctx context.Context, path string, read func(io.Reader) (*keylist.Spool, error)) (*keylist.Spool, error) {
	name, file := "standard input", os.Stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		name, file = text.Brief(path), opened
	}
	var names *keylist.Spool
	ended := make(chan error, 1)
	go func() {
		var err error
		names, err = read(file)
		ended <- err
	}()
	var err error
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	switch {
	// Ctrl-C also ends the program that feeds a pipe, and what came before that is not the whole list.
	case ctx.Err() != nil:
		printError("interrupted while reading " + name + "; nothing was changed")
		return nil, exitFailed
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return names, nil
}

// savePlan saves the plan of a dry run that came to its end. Any other outcome becomes an error that says so.
func (o *outcome) savePlan(draft *keylist.Draft) {
	var err error
	switch o.job.State {
	case "":
		return
	case engine.Done, engine.Limited, engine.Partial:
		err = draft.Save()
	default:
		err = cmp.Or(o.job.Failure(), errors.New("the dry run was cancelled"))
	}
	if err != nil {
		status := cmp.Or(o.reply.Detail, new(o.reply))
		o.reply = command.Failf("no plan was written: %v", err)
		o.reply.Detail = status
	}
}

func printPlanHint(flags *pflag.FlagSet, keys int64) {
	line := append(execLine(flags), flags.Lookup("plan").Value.String())
	line[1] = "apply"
	fmt.Printf("No key was changed. Keys in the plan: %s. Review it, and then:\n  %s\n", humanize.Comma(keys), shellLine(line...))
}
