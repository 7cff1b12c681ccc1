// Command redsweep is the sidecar and its command line: settings, wiring and terminal output.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
	_ "time/tzdata" // the image has no time zones of its own

	"github.com/redsweep/redsweep/rules/text"
	"github.com/spf13/cobra"
)

// version is set by the linker.
var version string

// exitStatus, as an error, ends a subcommand that has already said what happened.
// Any other error is one of usage or configuration.
type exitStatus int

const (
	exitDone exitStatus = iota
	exitFailed
	exitUsage
	exitPartial
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// bySeverity ranks a partial result below any failure.
var bySeverity = []exitStatus{exitDone, exitPartial, exitUsage, exitFailed}

// ballast spaces the collector's runs, which go-redis's replies would make constant on a heap
// as small as ours. It is never touched, so it takes no memory.
var ballast = make([]byte, 16<<20)

func main() {
	// A sidecar shares a machine with its server, whose one thread ours would keep pushing off its core.
	cores := runtime.NumCPU()
	if os.Getenv("GOMAXPROCS") == "" && cores > 1 && runtime.GOMAXPROCS(0) == cores {
		runtime.GOMAXPROCS(cores - 1)
	}
	// With the ballast, that leaves room for 8 MB of garbage, and half as much as we hold.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Everything that we hold is bounded. This keeps the garbage beside it within a container of 128 MB.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(88<<20 + int64(len(ballast)))
	}
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		// timeout(1) sends its signal twice at once. Only a later one means that someone is impatient.
		for first := time.Now(); time.Since(first) < time.Second/10; {
			<-signals
		}
		os.Exit(int(exitFailed))
	}()

	var status exitStatus
	err := rootCommand().ExecuteContext(ctx)
	if err != nil && !errors.As(err, &status) {
		printError(err.Error())
		status = exitUsage
	}
	os.Exit(int(status))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "redsweep",
		Short: "Delete, expire and trim Redis keys by pattern",
		Long: `redsweep deletes, expires and trims Redis and Valkey keys by pattern, enforces TTLs, and can take it back.

Settings come from flags, then REDSWEEP_* variables, then the file. A variable is a setting's name in
upper case: REDSWEEP_UPSTREAM_PASSWORD, REDSWEEP_UPSTREAM_TLS_CA. The protect patterns of the files and
of REDSWEEP_PROTECT (separated by commas) all hold together. REDSWEEP_CONFIG and REDSWEEP_RULES name
files, as --config and --rules do.

Exit status: 0 done or limited, 1 failed or cancelled, 2 bad usage or configuration, 3 partial.`,
		Example: `  redsweep exec CLEAN.REPORT                         see what fills the server
  redsweep exec CLEAN.DRY MATCH 'tmp:*' DEL          count what a delete would take
  redsweep exec CLEAN.RUN MATCH 'tmp:*' DEL BACKUP   delete it, with a way back
  redsweep exec CLEAN.HELP                           list the commands
  redsweep serve                                     take the same commands from any Redis client`,
		Version: programVersion(), SilenceErrors: true, SilenceUsage: true,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(os.Stderr)
				return errors.Join(cmd.Help(), exitUsage)
			}
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			if near := text.Nearest(args[0], names); near != "" {
				return fmt.Errorf("unknown subcommand; did you mean %s?", near)
			}
			return errors.New("unknown subcommand; see redsweep --help. A command such as CLEAN.DRY goes after redsweep exec")
		},
	}
	root.SetFlagErrorFunc(flagError)
	flags := root.PersistentFlags()
	flags.String("upstream", "", "the server's `URL`: redis://, rediss:// or unix://; add ?master_name= for Sentinel (default "+defaultUpstream+")")
	flags.String("config", "", "a `file` of settings and rules, in YAML, JSON or TOML")
	flags.String("state-dir", "", "the `folder` for backups (default $XDG_STATE_HOME/redsweep or ~/.local/state/redsweep)")
	root.AddCommand(serveCommand(), execCommand(), applyCommand(), runCommand(), checkCommand(), scanExpireCommand())
	refuseRepeats(flags)
	for _, sub := range root.Commands() {
		refuseRepeats(sub.Flags())
	}
	return root
}

func programVersion() string {
	info, ok := debug.ReadBuildInfo()
	if ok && version == "" {
		return info.Main.Version
	}
	return version
}
