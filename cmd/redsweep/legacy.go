package main

import (
	"bufio"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/rules/format"
)

func scanExpireCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scan-expire",
		Short: "Set a TTL on matching keys, with scan-expire's variables and output",
		Long: `Set a TTL on matching keys, whatever it was before. The variables are scan-expire's:

  pattern      a glob
  ttl          in seconds
  limit        the most keys to change (default 10; 0 is no limit)
  host, port   the server (default localhost and 6379); --upstream replaces them

It writes "1 <key>" for each key on standard error, and {"1":<count>} on standard output.`,
		Example: "  pattern='user:*' ttl=60 limit=0 redsweep scan-expire",
		Args:    atMost(0),
		RunE:    scanExpire,
	}
}

func scanExpire(cmd *cobra.Command, _ []string) error {
	rule, err := format.ScanExpireRule(os.LookupEnv)
	if err != nil {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	}
	c, err := source{flags: cmd.Flags()}.load()
	if err != nil {
		return err
	}
	if c.Upstreams != nil {
		return errFleet
	}
	names := bufio.NewWriter(os.Stderr)
	s, err := c.newSidecar(rule.Server, []format.Rule{rule}, func(setup *engine.Config) {
		setup.Changed = func(name string) { fmt.Fprintln(names, 1, printable(name)) }
	})
	if err != nil {
		return err
	}
	defer s.close()
	out := s.do(cmd.Context(), false, "CLEAN.RUN", "RULE", "*")
	_ = names.Flush() // there is nowhere else to say that it failed
	printWarnings(os.Stderr, out.job)
	fmt.Printf("{\"1\":%d}\n", out.job.Changed)
	out.printError()
	return out.exitStatus()
}

func (g *group) crashesOnError() bool {
	return slices.ContainsFunc(g.rules, func(r format.Rule) bool { return r.Legacy.CrashOnScanError })
}

// adjustForEnforceExpire has crash_on_scan_error give up on a fault about as soon as that tool's client library does.
func (g *group) adjustForEnforceExpire(setup *engine.Config) {
	if g.crashesOnError() {
		setup.Patience = time.Second
	}
}

// logLikeEnforceExpire writes that tool's line for each of its rules and databases, which its users' alerts may read.
func (g *group) logLikeEnforceExpire(status engine.Status) {
	// That tool counts its failed pipelines. Here the rules share them all, and one that fails for good fails the job.
	execErrors := 0
	if status.State == engine.Failed {
		execErrors = 1
	}
	for i, counts := range status.Rules {
		old := g.rules[i].Legacy
		if old.Label == "" {
			return
		}
		dbs := slices.Collect(maps.Keys(counts.ByDB))
		if status.State != engine.Cancelled {
			dbs = append(dbs, g.rules[i].Databases()...) // also those that were empty, or never reached
		}
		slices.Sort(dbs)
		for _, db := range slices.Compact(dbs) {
			n := counts.ByDB[db]
			slog.Info(fmt.Sprintf("setExpire: %sdb:%d dry=%t concurrent=%t pipeline_batch=%d scan_match=%s scan_count=%d scans=%d "+
				"total_keys=%d ttl_errors=%d missing_ttl=%d(%v) clamped_ttl=%d(%v) expire_errors=%d exec_errors=%d elapsed=%v",
				printable(old.Label), db, status.Dry || counts.Dry, old.Concurrent, old.Batch, printable(old.ScanMatch), old.ScanCount, n.Scans,
				n.Matched, n.ReadErrors, n.MissingTTL, old.Default, n.ClampedTTL, old.Max, n.Errors-n.ReadErrors, execErrors, status.Elapsed))
		}
	}
}
