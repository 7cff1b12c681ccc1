package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
)

// printReply writes any reply for a person to read.
func printReply(w io.Writer, r command.Reply) {
	switch {
	case isStatus(r):
		printStatus(w, r)
	case r.Kind == command.KindMap:
		var rows [][]string
		for _, f := range r.Fields {
			rows = append(rows, []string{printable(f.Name), inline(f.Value)})
		}
		printColumns(w, "", rows)
	case len(r.Items) > 0:
		for i, item := range r.Items {
			if i > 0 && item.Kind == command.KindMap {
				fmt.Fprintln(w)
			}
			printReply(w, item)
		}
	default:
		fmt.Fprintln(w, inline(r))
	}
}

// inline writes a reply on one line.
func inline(r command.Reply) string {
	var parts []string
	switch r.Kind {
	case command.KindInt:
		return strconv.FormatInt(r.Int, 10)
	case command.KindDouble:
		return command.FormatDouble(r.Float)
	case command.KindSimple, command.KindBulk, command.KindError:
		return printable(r.Text)
	case command.KindArray:
		for _, item := range r.Items {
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

func isStatus(r command.Reply) bool { return r.Get("job").Text != "" && r.Get("state").Text != "" }

func printStatus(w io.Writer, status command.Reply) {
	dry := status.Get("dry").Int == 1
	printHeadline(w, status, dry)
	printCounts(w, status, dry)
	printWarnings(w, status)
	if status.Get("unknown").Int > 0 {
		fmt.Fprintln(w, "Those under unknown are left alone: an expression asked for something that is not there, "+
			"such as the ttl of a persistent key, a missing field, or a date or number that is none.")
	}
}

func printHeadline(w io.Writer, status command.Reply, dry bool) {
	noun := "job"
	if dry {
		noun = "dry run"
	}
	took := time.Duration(status.Get("elapsed_ms").Int) * time.Millisecond
	fmt.Fprintf(w, "%s: %s %s, %s\n", status.Get("state").Text, noun, inline(status.Get("job")), took)
}

func printWarnings(w io.Writer, status command.Reply) {
	for _, warning := range status.Get("warnings").Items {
		fmt.Fprintln(w, "warning:", inline(warning))
	}
}

func printCounts(w io.Writer, status command.Reply, dry bool) {
	var rows [][]string
	if len(status.Get("rules").Items) < 2 {
		rows = append(rows, []string{"command", inline(status.Get("command"))})
	}
	if made := status.Get("backup_made").Text; made != "" {
		rows = append(rows, []string{"backup made", made})
	}
	rows = append(rows, counts(status, dry)...)
	label := "sample"
	for _, name := range status.Get("sample").Items {
		rows, label = append(rows, []string{label, rules.Quote(name.Text)}), ""
	}
	printColumns(w, "  ", rows)

	rows = nil
	for _, rule := range status.Get("rules").Items {
		var parts []string
		for _, pair := range counts(rule, dry || rule.Get("dry").Int == 1) {
			parts = append(parts, strings.Join(pair, " "))
		}
		rows = append(rows, []string{"rule " + rules.Quote(rule.Get("name").Text), strings.Join(parts, ", ")})
	}
	printColumns(w, "  ", rows)
}

// counts pairs each count that is not zero with its name. The number changed is always there.
func counts(r command.Reply, dry bool) (pairs [][]string) {
	for _, field := range command.Counts(&sweep.Counts{}) {
		name, n := field.Name, r.Get(field.Name).Int
		if n == 0 && name != "changed" {
			continue
		}
		if name == "changed" && dry {
			name = "would change"
		}
		pairs = append(pairs, []string{name, humanize.Comma(n)})
	}
	return pairs
}
