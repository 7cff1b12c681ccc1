package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/keylist"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules/text"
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
  redsweep exec --keys list.txt CLEAN.RUN DEL BACKUP
  redsweep exec --plan tidy.plan CLEAN.DRY PREFIX tmp: DEL
  redsweep exec CLEAN.HELP CLEAN.RUN`,
		RunE: execute,
	}
	cmd.Flags().SetInterspersed(false) // LTRIM 1 -1
	cmd.Flags().String("keys", "", "work only on the names in this `file`, one a line; - is standard input")
	cmd.Flags().String("plan", "", "write what a dry run would change to this `file`, for review and redsweep apply")
	addExecFlags(cmd)
	return cmd
}

func addExecFlags(cmd *cobra.Command) {
	cmd.Flags().Bool("json", false, "print the reply as JSON")
	cmd.Flags().String("rules", "", rulesUsage)
	addForceFlag(cmd)
}

func execute(cmd *cobra.Command, words []string) error {
	if err := checkWords(cmd.Flags(), words); err != nil {
		return err
	}
	c, err := source{flags: cmd.Flags()}.loadForOneServer()
	if err != nil {
		return err
	}
	if err := checkFileFlags(cmd.Flags(), words[0]); err != nil {
		return err
	}
	var review engine.Review
	if cmd.Flags().Changed("plan") {
		path := cmd.Flag("plan").Value.String()
		review.Draft, err = keylist.NewDraft(path)
		if err != nil {
			return fmt.Errorf("--plan %s: %w", text.Brief(path), err)
		}
		defer review.Draft.Close()
	}
	if cmd.Flags().Changed("keys") {
		list, err := readFile(cmd.Context(), cmd.Flag("keys").Value.String(), keylist.ReadList)
		if err != nil {
			return err
		}
		defer list.Close()
		review.List = list
	}
	return c.execute(cmd, review, words)
}

// execute runs a command with its files, and prints what came of it.
func (c *config) execute(cmd *cobra.Command, review engine.Review, words []string) error {
	s, err := c.newSidecar(c.server, c.rules, func(setup *engine.Config) { setup.Review = review })
	if err != nil {
		return err
	}
	defer s.close()
	out := s.do(cmd.Context(), true, words...)
	if review.Draft != nil {
		out.savePlan(review.Draft)
	}
	status := out.exitStatus()
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return errors.Join(printJSON(flatten(out.reply)), status)
	}
	s.printOutcome(out, execLine(cmd.Flags()))
	switch {
	case status == exitFailed || !out.job.Dry:
	case review.Draft != nil:
		printPlanHint(cmd.Flags(), review.Draft.Len())
	case out.job.Changed > 0:
		fmt.Println("Nothing was written.", s.dryHint(words[0], out.job))
	}
	return status
}

// checkWords refuses a missing command, and a flag that would be taken for data.
func checkWords(flags *pflag.FlagSet, words []string) error {
	if len(words) == 0 {
		return errors.New("exec needs a command; redsweep exec CLEAN.HELP lists them")
	}
	for _, word := range words {
		name, _, _ := strings.Cut(word, "=")
		name, ok := strings.CutPrefix(name, "--")
		if ok && flags.Lookup(name) != nil {
			return fmt.Errorf("put --%s before the command, as in redsweep exec --json CLEAN.JOBS", name)
		}
	}
	return nil
}

// dryHint says what kept a job from writing. The file comes first, because no command overrides it.
func (s *sidecar) dryHint(name string, job engine.Status) string {
	writes := map[string]bool{}
	for _, r := range s.engine.Rules() {
		writes[r.Name] = !r.DryRun
	}
	switch {
	case s.review.Apply != nil:
		return "To apply it, leave out --dry."
	case job.Named && !slices.ContainsFunc(job.Rules, func(r sweep.RuleCounts) bool { return writes[r.Name] }):
		return "To apply it, take dry_run out of the rule's file."
	case strings.EqualFold(name, "CLEAN.DRY"):
		return "To apply it, write CLEAN.RUN in place of CLEAN.DRY."
	}
	return "To apply it, leave out DRY."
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
	if forced, _ := flags.GetStringSlice("force"); len(forced) > 0 { // the file may not load without it
		line = append(line, "--force", strings.Join(forced, ","))
	}
	return line
}
