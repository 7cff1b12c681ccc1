package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/format"
	"github.com/redsweep/redsweep/rules/text"
	"github.com/spf13/cobra"
)

func runCommand() *cobra.Command {
	var dry, asJSON bool
	cmd := &cobra.Command{
		Use:   "run [FILE]",
		Short: "Run every rule of a file once, for cron and CronJobs",
		Long: `Run every rule of a file once, whatever its schedule. Rules with args are passed over.

FILE is redsweep's own, redis-enforce-expire's YAML or scp-cleanRedis's JSON. It defaults to --config,
then the RULES variable, then rules.yaml. The rules of one server share one scan. --upstream replaces
the server address that the file names, and is refused if it names several.

With a list of upstreams in the file, it runs the rules on each in turn, goes on after one that fails, and
ends with a table. The exit status is the worst. There --upstream chooses one of the list.`,
		Example: `  redsweep run rules.yaml --dry
  redsweep run rules.yaml --json`,
		Args: atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, groups, err := loadRuleFile(cmd, args)
			if err != nil {
				return err
			}
			return c.run(cmd.Context(), groups, dry, asJSON, execLine(cmd.Flags()))
		},
	}
	cmd.Flags().BoolVar(&dry, "dry", false, "count, and write nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one object: state, jobs (one for each server) and passed_over")
	addForceFlag(cmd)
	return cmd
}

func addForceFlag(cmd *cobra.Command) {
	cmd.Flags().StringSlice("force", nil, "in the file's rules, lift the safeguard with this `word`: "+strings.Join(rules.ForceWords, ", "))
}

// group is the rules of one server, ready to run.
type group struct {
	*sidecar
	server format.Server
	rules  []format.Rule
	// choice is the flag by which a later command chooses this server, if it is one of the upstreams.
	choice []string
}

// loadRuleFile finds every error in the file and the settings, and contacts no server.
func loadRuleFile(cmd *cobra.Command, args []string) (*config, []*group, error) {
	from := source{flags: cmd.Flags(), file: cmp.Or(cmd.Flag("config").Value.String(),
		os.Getenv(variable("rules")), os.Getenv(variable("config")), os.Getenv("RULES"), "rules.yaml")}
	if len(args) > 0 {
		from.file = args[0]
		if from.file == "" {
			return nil, nil, errors.New("the file's name is empty")
		}
	}
	c, err := from.load()
	missing, ok := errors.AsType[*os.PathError](err)
	if ok && len(args) == 0 && missing.Path == from.file {
		return nil, nil, fmt.Errorf("%w; name the file, as in %s FILE", err, cmd.CommandPath())
	}
	if err != nil {
		return nil, nil, err
	}
	groups, err := c.groups()
	return c, groups, err
}

// groups sorts the rules by server, keeping their order.
func (c *config) groups() (groups []*group, err error) {
	if c.Upstreams != nil {
		return c.fleet()
	}
	for _, r := range c.rules {
		at := slices.IndexFunc(groups, func(g *group) bool { return address(c.url(g.server)) == address(c.url(r.Server)) })
		if at < 0 {
			at = len(groups)
			groups = append(groups, &group{})
		}
		g := groups[at]
		g.server, g.rules = cmp.Or(g.server, r.Server), append(g.rules, r)
		first, this := address(g.server.URL), address(r.Server.URL)
		if this != "" && this != first {
			return nil, fmt.Errorf("--upstream cannot replace several servers, and the file names %s and %s", first, this)
		}
	}
	if groups == nil {
		groups = []*group{{}}
	}
	for _, g := range groups {
		g.sidecar, err = c.newSidecar(g.server, g.rules, g.adjustForEnforceExpire)
		if err != nil {
			return nil, err
		}
	}
	return groups, nil
}

// runResult is what run prints with --json.
type runResult struct {
	State      engine.State    `json:"state"` // that of the job that gave the exit status
	Jobs       []command.Reply `json:"jobs"`
	PassedOver []string        `json:"passed_over"`
}

func (c *config) run(ctx context.Context, groups []*group, dry, asJSON bool, again []string) error {
	result := runResult{PassedOver: []string{}}
	for _, r := range c.rules {
		if r.Form == rules.Report && len(c.rules) > 1 {
			result.PassedOver = append(result.PassedOver, r.Name)
			printError(fmt.Sprintf("passed over the rule %s: a report runs by its schedule, or alone", text.Quote(r.Name)))
		} else if len(r.Args) > 0 {
			result.PassedOver = append(result.PassedOver, r.Name)
			printError(fmt.Sprintf("passed over the rule %s, which needs ARG %s", text.Quote(r.Name), text.Join(r.Args)))
		}
	}
	if len(result.PassedOver) == len(c.rules) {
		return fmt.Errorf("%s has no rule to run", c.files[0])
	}
	words := []string{"CLEAN.RUN", "RULE", "*"}
	if dry {
		words[0] = "CLEAN.DRY"
	}
	if !slices.Contains(again, c.files[0]) {
		again = append(again, "--rules", c.files[0]) // for its settings
	}
	worst, met := exitDone, visits{}
	var outcomes []outcome
	for i, g := range groups {
		out := g.runOnce(ctx, met, words)
		outcomes = append(outcomes, out)
		status, flat := out.exitStatus(), flatten(out.reply)
		if result.State == "" || slices.Index(bySeverity, status) > slices.Index(bySeverity, worst) {
			worst, result.State = status, cmp.Or(out.job.State, engine.Failed)
		}
		flat.Fields = append(flat.Fields, command.Field{Name: "upstream", Value: command.Bulk(g.up.String())})
		result.Jobs = append(result.Jobs, flat)
		g.logLikeEnforceExpire(out.job)
		if !asJSON {
			fmt.Println("upstream", g.up)
			g.printOutcome(out, slices.Concat(again, g.choice))
		}
		g.close()
		crash := status == exitFailed && g.crashesOnError()
		left := len(groups) - i - 1
		if left > 0 && (crash || ctx.Err() != nil) {
			printError(fmt.Sprintf("stopped early; servers not swept: %d", left))
			if worst != exitFailed {
				worst, result.State = exitFailed, engine.Cancelled
			}
			break
		}
	}
	if asJSON {
		return errors.Join(printJSON(result), worst)
	}
	if c.Upstreams != nil {
		printFleet(groups, outcomes)
	}
	return worst
}

// runOnce sends the command, unless the group is one of the upstreams and its server has had it.
func (g *group) runOnce(ctx context.Context, met visits, words []string) outcome {
	if g.choice != nil {
		if err := met.note(ctx, g); err != nil {
			return outcome{reply: command.Usage(err)}
		}
	}
	return g.do(ctx, true, words...)
}
