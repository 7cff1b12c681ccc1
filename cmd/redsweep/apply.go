package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/keylist"
	"github.com/redsweep/redsweep/rules"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Run a plan that exec --plan wrote",
		Long: `Run a plan that exec --plan wrote. FILE may be - for standard input.

It changes only the keys that are still in the file, and only those that the plan's command, at the
plan's time, still selects. It is refused on another upstream. A plan that is not safe to repeat is
applied once.`,
		Example: `  redsweep exec --plan tidy.plan CLEAN.DRY MATCH 'session:*' WHERE 'idle > 90*day' DEL
  redsweep apply tidy.plan --backup`,
		Args: atMost(1),
		RunE: apply,
	}
	cmd.Flags().Bool("backup", false, "record the changes first, so that CLEAN.UNDO can take them back")
	cmd.Flags().Bool("dry", false, "count, and write nothing")
	cmd.Flags().Bool("trust-address", false, "accept a server that has the plan's address but not its id, as after a restart")
	addExecFlags(cmd)
	return cmd
}

func apply(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("apply needs a plan's file; redsweep exec --plan FILE makes one")
	}
	c, err := source{flags: cmd.Flags()}.loadForOneServer()
	if err != nil {
		return err
	}
	var head *keylist.Head
	keys, err := readFile(cmd.Context(), args[0], func(file io.Reader) (keys *keylist.Spool, err error) {
		head, keys, err = keylist.ReadPlan(file)
		return keys, err
	})
	if err != nil {
		return err
	}
	defer keys.Close()
	request, err := rules.Parse(head.Command.Form, head.Command.Words, head.Env())
	if err != nil {
		return err
	}
	words := head.Command.CommandWords()
	if backup, _ := cmd.Flags().GetBool("backup"); backup && !request.Backup {
		words = append(words, "BACKUP")
	}
	if dry, _ := cmd.Flags().GetBool("dry"); dry {
		words = append(words, "DRY")
	}
	review := engine.Review{List: keys, Apply: head}
	review.TrustAddress, _ = cmd.Flags().GetBool("trust-address")
	return c.execute(cmd, review, words)
}
