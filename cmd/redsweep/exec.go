package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] COMMAND [ARG ...]",
		Short: "Run one command, with no server",
		Long: `Run one command, with no server. Flags come before the command. CLEAN.HELP lists the commands.

Ctrl-C stops the job between steps and prints the counts so far; a second one quits at once.
With --json, text that is not UTF-8 is written as {"base64": "..."}.`,
		Example: `  redsweep exec CLEAN.REPORT
  redsweep exec CLEAN.DRY MATCH 'session:*' WHERE 'persistent && idle > 30*day' DEL
  redsweep exec CLEAN.RUN MATCH 'feed:*' LTRIM 0 999
  redsweep exec --json ENFORCE.TTL MATCH 'cache:*' DEFAULT 1d MAX 30d JITTER 1h BACKUP
  redsweep exec CLEAN.HELP CLEAN.RUN`,
		RunE: execute,
	}
	cmd.Flags().SetInterspersed(false) // LTRIM 1 -1
	cmd.Flags().Bool("json", false, "print the reply as JSON")
	cmd.Flags().String("rules", "", rulesUsage)
	return cmd
}

func execute(cmd *cobra.Command, words []string) error {
	if err := checkWords(cmd.Flags(), words); err != nil {
		return err
	}
	c, err := source{flags: cmd.Flags()}.load()
	if err != nil {
		return err
	}
	named, err := c.onlyServer()
	if err != nil {
		return err
	}
	s, err := c.newSidecar(named, c.rules, nil)
	if err != nil {
		return err
	}
	defer s.close()
	reply := s.do(cmd.Context(), true, words...)
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return errors.Join(printJSON(flatten(reply)), statusOf(reply))
	}
	s.printOutcome(reply, execLine(cmd.Flags()))
	if statusOf(reply) != exitFailed && reply.Get("dry").Int == 1 && reply.Get("changed").Int > 0 {
		fmt.Println("Nothing was written.", dryHint(words))
	}
	return statusOf(reply)
}

// checkWords refuses what cannot work without a server, and a flag that would be taken for data.
func checkWords(flags *pflag.FlagSet, words []string) error {
	if len(words) == 0 {
		return errors.New("exec needs a command; redsweep exec CLEAN.HELP lists them")
	}
	for _, word := range words {
		name, _, _ := strings.Cut(word, "=")
		if name, ok := strings.CutPrefix(name, "--"); ok && flags.Lookup(name) != nil {
			return fmt.Errorf("put --%s before the command, as in redsweep exec --json CLEAN.JOBS", name)
		}
	}
	if request := parseSweep(words); request != nil && request.Async {
		return errors.New("ASYNC needs redsweep serve: a job cannot outlive exec")
	}
	return nil
}

// parseSweep returns nil unless the words are a well-formed command that starts a job.
func parseSweep(words []string) *rules.Request {
	form, ok := map[string]rules.Form{
		"CLEAN.DRY": rules.Clean, "CLEAN.RUN": rules.Clean, "ENFORCE.TTL": rules.Enforce, "CLEAN.REPORT": rules.Report, "CLEAN.UNDO": rules.Undo,
	}[strings.ToUpper(words[0])]
	if words = words[1:]; !ok || len(words) == 0 {
		return nil
	}
	if form == rules.Undo {
		words = words[1:]
	}
	request, _ := rules.Parse(form, words, rules.Env{Now: time.Now()})
	return request
}

func dryHint(words []string) string {
	if strings.EqualFold(words[0], "CLEAN.DRY") {
		return "To apply it, write CLEAN.RUN in place of CLEAN.DRY."
	}
	if request := parseSweep(words); request != nil && request.Dry {
		return "To apply it, leave out DRY."
	}
	return "The rule has dry_run in its file."
}

// execLine is how a later exec reaches the same server with the same settings.
func execLine(flags *pflag.FlagSet) []string {
	line := []string{"redsweep", "exec"}
	for _, name := range []string{"upstream", "config", "rules", "state-dir"} {
		if !flags.Changed(name) {
			continue
		}
		value := flags.Lookup(name).Value.String()
		if name == "upstream" && (urlPassword(value) != "" || strings.Contains(value, "password=")) {
			value = hideLogin(value)
		}
		line = append(line, "--"+name, value)
	}
	return line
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
	backups, _ := s.engine.Backups()     // a folder that cannot be read has failed the job already
	ours := func(e journal.Entry) bool { // an earlier job may have had the same ID
		return e.Header.Job == job.ID && e.Header.Created.UnixMilli() == job.Started.UnixMilli()
	}
	if slices.ContainsFunc(backups, ours) {
		fmt.Printf("To take it back:\n  %s\n", shellLine(slices.Concat(again, []string{"CLEAN.UNDO", job.ID})...))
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
