package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// printReply writes any reply for a person to read.
func printReply(r command.Reply) {
	switch {
	case r.Kind == command.KindMap:
		var rows [][]string
		for _, f := range r.Fields {
			rows = append(rows, []string{printable(f.Name), inline(f.Value)})
		}
		printColumns("", rows)
	case r.Len > 0:
		for i, item := range r.Items() {
			if i > 0 && item.Kind == command.KindMap {
				fmt.Println()
			}
			printReply(item)
		}
	default:
		fmt.Println(inline(r))
	}
}

// inline writes a reply on one line.
func inline(r command.Reply) string {
	var parts []string
	switch r.Kind {
	case command.KindInt:
		return strconv.FormatInt(r.Int, 10)
	case command.KindDouble:
		return aset.FormatScore(r.Float)
	case command.KindSimple, command.KindBulk, command.KindError:
		return printable(r.Text)
	case command.KindArray:
		for _, item := range r.Items() {
			parts = append(parts, inline(item))
		}
	case command.KindMap:
		for _, f := range r.Fields {
			parts = append(parts, printable(f.Name)+"="+inline(f.Value))
		}
	}
	if parts == nil {
		return "(none)"
	}
	return strings.Join(parts, " ")
}

func (s *sidecar) printJob(job engine.Status) {
	s.printHeadline(job)
	s.printTotals(job)
	printRules(job)
	printWarnings(os.Stdout, job)
	if job.Unknown > 0 {
		fmt.Println("Those under unknown are left alone: an expression asked for something that is not there, " +
			"such as the ttl of a persistent key, a missing field, or a date or number that is none.")
	}
}

func (s *sidecar) printHeadline(job engine.Status) {
	noun := "job"
	if job.Dry && job.Form != rules.Report {
		noun = "dry run"
	}
	fmt.Printf("%s: %s %s, %s, on %s\n", job.State, noun, job.ID, job.Elapsed.Truncate(time.Millisecond), s.place(job))
}

// place names the upstream, and the job's database if it looked at only one.
func (s *sidecar) place(job engine.Status) string {
	dbs := map[int]sweep.Counts{}
	for _, rule := range job.Rules {
		maps.Copy(dbs, rule.ByDB)
	}
	place := printable(s.up.String())
	if len(dbs) == 1 {
		place += fmt.Sprint(", database ", slices.Collect(maps.Keys(dbs))[0])
	}
	return place
}

func printWarnings(w io.Writer, job engine.Status) {
	for _, warning := range job.Warnings {
		fmt.Fprintln(w, "warning:", printable(warning))
	}
}

func (s *sidecar) printTotals(job engine.Status) {
	var rows [][]string
	if len(job.Rules) < 2 {
		rows = append(rows, []string{"command", printable(job.Command)})
	}
	if !job.BackupMade.IsZero() {
		rows = append(rows, []string{"backup made", job.BackupMade.UTC().Format(time.RFC3339)})
	}
	if s.review.List != nil {
		rows = append(rows, []string{"listed", humanize.Comma(s.review.List.Len())})
	}
	rows = append(rows, counts(&job.Counts, job.Dry)...)
	if job.Weighed && job.Bytes > 0 {
		label := "freed"
		if job.Dry {
			label = "would free"
		}
		rows = append(rows, []string{label, "about " + size(job.Bytes)})
	}
	label := "sample"
	for _, name := range job.Sample {
		rows = append(rows, []string{label, text.Quote(name)})
		label = ""
	}
	printColumns("  ", rows)
}

func printRules(job engine.Status) {
	if !job.Named {
		return
	}
	var rows [][]string
	for _, rule := range job.Rules {
		var parts []string
		for _, pair := range counts(&rule.Counts, rule.Dry) {
			parts = append(parts, strings.Join(pair, " "))
		}
		rows = append(rows, []string{"rule " + text.Quote(rule.Name), strings.Join(parts, ", ")})
	}
	printColumns("  ", rows)
}

// counts pairs each count that is not zero with its name. The number changed is always there.
func counts(c *sweep.Counts, dry bool) (pairs [][]string) {
	for _, field := range command.Counts(c) {
		name, n := field.Name, field.Value.Int
		if n == 0 && name != "changed" {
			continue
		}
		if name == "changed" && dry {
			name = "would change"
		}
		pairs = append(pairs, []string{name, humanize.Comma(n)})
	}
	if c.Absent > 0 {
		pairs = append(pairs, []string{"absent", humanize.Comma(c.Absent)})
	}
	return pairs
}
