package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"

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
			rows = append(rows, []string{f.Name, inline(f.Value)})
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
			parts = append(parts, f.Name+"="+inline(f.Value))
		}
	}
	if parts == nil {
		return "(none)"
	}
	return strings.Join(parts, " ")
}

// printable leaves text as it is, unless a terminal would act on some of it.
func printable(text string) string {
	if strings.ContainsFunc(text, unprintable) {
		return rules.Quote(text)
	}
	return text
}

func unprintable(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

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

const columnGap = "  "

// columnWidths measures cells as a terminal shows them.
func columnWidths(rows [][]string) (widths []int) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	return widths
}

// printColumns aligns cells, to the right in the columns listed.
func printColumns(w io.Writer, indent string, rows [][]string, right ...int) {
	widths := columnWidths(rows)
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			pad := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if slices.Contains(right, i) {
				line += pad + cell + columnGap
			} else {
				line += cell + pad + columnGap
			}
		}
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
}

// shellLine writes words so that a shell passes them on unchanged. Unprintable bytes
// take $'...', which bash, zsh and ksh read.
func shellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case strings.ContainsFunc(word, unprintable):
			quoted[i] = "$'"
			for _, b := range []byte(word) {
				if b < ' ' || b > '~' || b == '\'' || b == '\\' {
					quoted[i] += fmt.Sprintf(`\%03o`, b)
				} else {
					quoted[i] += string(b)
				}
			}
			quoted[i] += "'"
		case rules.Quote(word) == word && word[0] != '=':
			quoted[i] = word
		default:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
