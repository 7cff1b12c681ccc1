package main

import (
	"fmt"
	"strings"

	"github.com/redsweep/redsweep/resp"
	"github.com/redsweep/redsweep/rules/text"
	"github.com/spf13/cobra"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a file, and print each rule as its command",
		Long: `Validate a file and the settings, and print each rule as its command. No server is contacted.
FILE is found as for redsweep run.`,
		Example: "  redsweep check rules.yaml",
		Args:    atMost(1),
		RunE:    check,
	}
	addForceFlag(cmd)
	return cmd
}

func check(cmd *cobra.Command, args []string) error {
	c, groups, err := loadRuleFile(cmd, args)
	if err != nil {
		return err
	}
	for _, g := range groups {
		g.close()
	}
	if _, err := c.listenTLS(); err != nil {
		return err
	}
	if err := resp.CheckAddress(c.Listen, groups[0].table.Protected()); err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	fmt.Printf("# %s is valid; rules: %d\n", text.Quote(c.files[0]), len(c.rules))
	if len(c.protect) > 0 {
		fmt.Println("# protect", c.protect)
	}
	if len(c.Index) > 0 {
		fmt.Println("# index", text.Join(c.Index.Patterns()))
	}
	for _, r := range c.rules {
		notes := []string{text.Quote(r.Name)}
		if r.Server.URL != "" {
			notes = append(notes, "on "+printable(address(c.url(r.Server))))
		}
		if r.Schedule != "" {
			notes = append(notes, "schedule "+text.Quote(r.Schedule))
		}
		if r.Live > 0 {
			notes = append(notes, "live "+text.FormatDuration(r.Live))
		}
		if len(r.Args) > 0 {
			notes = append(notes, "args "+text.Join(r.Args))
		}
		fmt.Printf("\n# %s\n%s\n", strings.Join(notes, ", "), r.Command())
	}
	return nil
}
