package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/shape"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	// A selection that is wider stands on a line of its own, above its figures.
	selectionWidth = 40
	barWidth       = 8
)

// printReport writes a report, and last the line to run next, which starts with again.
func printReport(job engine.Status, again []string) {
	printMemory(&job.Report)
	if len(job.Groups) > 0 {
		printGroups(&job.Report)
		printBiggest(&job.Report)
	}
	printWarnings(os.Stdout, job)
	leak := job.Leak
	switch {
	case leak != nil:
		fmt.Printf("A likely leak: %s keys like %s have no TTL. To try one on them (it writes nothing):\n  %s\n",
			humanize.Comma(leak.NoTTL), text.Brief(leak.Pattern), selectionLine(slices.Concat(again, job.Advice)))
	case slices.ContainsFunc(job.Groups, func(g sweep.Group) bool { return g.Select != nil }):
		fmt.Println("No group is a clear leak, so there is no advice.")
	}
}

func printMemory(r *sweep.Report) {
	m := r.Memory
	if m.Used == 0 {
		return
	}
	line := "memory: " + size(m.Used) + " used, with no limit"
	if m.Limit > 0 {
		line = fmt.Sprintf("memory: %s used of %s (%s)", size(m.Used), size(m.Limit), percent(m.Used, m.Limit))
	}
	if m.Policy != "" {
		line += ", policy " + printable(m.Policy)
	}
	if r.Total.Bytes >= 0 {
		line += "; these keys explain " + percent(r.Total.Bytes, m.Used)
	}
	fmt.Println(line)
}

func printGroups(r *sweep.Report) {
	most := int64(1)
	for _, g := range r.Groups {
		most = max(most, g.Bytes)
	}
	rows := [][]string{{"select", "keys", "size", "", "type", "TTLs"}}
	for _, g := range r.Groups {
		name := selection(g)
		if uniseg.StringWidth(name) > selectionWidth {
			name += "\n"
		}
		rows = append(rows, groupRow(name, &g.Group, bar(g.Bytes, most), kind(&g.Group)))
	}
	rows = append(rows, groupRow("total", &r.Total, "", ""))
	fmt.Println()
	printColumns("", rows, 1, 2)
	fmt.Println()
	if slices.ContainsFunc(r.Groups, func(g sweep.Group) bool { return g.Queue != "" }) {
		fmt.Print("[Brackets] mark a framework's queue keys, which hold work and should not expire.\n\n")
	}
}

func groupRow(name string, g *shape.Group, bar, kind string) []string {
	keys := humanize.Comma(g.Keys) + margin(g.KeysMargin(), g.Keys)
	return []string{name, keys, size(g.Bytes) + margin(g.BytesMargin(), g.Bytes), bar, kind, ttls(g)}
}

func selection(g sweep.Group) string {
	switch {
	case g.Rest:
		return fmt.Sprintf("(the rest of database %d)", g.DB)
	case g.Select == nil:
		return fmt.Sprintf("(like %s in database %d)", printable(g.Pattern), g.DB)
	}
	return selectionLine(g.Select)
}

// selectionLine is shellLine for words with patterns. No program can be given a zero byte, so that is written as all but the others.
func selectionLine(words []string) string {
	words = slices.Clone(words)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "\x00", "[^\x01-\x7f\x80-\xff]")
	}
	return shellLine(words...)
}

func kind(g *shape.Group) string {
	name := printable(g.Types[0].Type)
	if len(g.Types) > 1 {
		name += fmt.Sprintf("+%d", len(g.Types)-1)
	}
	if g.Queue != "" {
		name += " [" + g.Queue + "]"
	}
	return name
}

func ttls(g *shape.Group) string {
	var parts []string
	add := func(name string, keys int64) {
		if keys > 0 {
			parts = append(parts, name+" "+percent(keys, g.Keys))
		}
	}
	add("none", g.NoTTL)
	for i, bucket := range shape.TTLBuckets {
		if bucket.Most > 0 {
			bucket.Name = "≤" + text.FormatDuration(bucket.Most)
		}
		add(bucket.Name, g.TTLs[i])
	}
	return strings.Join(parts, ", ")
}

func printBiggest(r *sweep.Report) {
	if len(r.Biggest) == 0 {
		return
	}
	title := "biggest keys"
	if r.Total.KeysMargin() > 0 {
		title += " of the sample"
	}
	rows := [][]string{{"size", "db", "type", "TTL", title}}
	for _, k := range r.Biggest {
		ttl := "yes"
		if k.NoTTL {
			ttl = "none"
		}
		rows = append(rows, []string{size(k.Bytes), fmt.Sprint(k.DB), printable(k.Type), ttl, text.Quote(k.Name)})
	}
	printColumns("", rows, 0, 1)
	fmt.Println()
}

func size(bytes int64) string {
	if bytes < 0 {
		return "unknown"
	}
	return humanize.IBytes(uint64(bytes))
}

// percent keeps 0% and 100% for none and all.
func percent(part, whole int64) string {
	share := 100 * part / max(whole, 1)
	if share == 0 && part > 0 {
		return "<1%"
	}
	return fmt.Sprintf("%d%%", share)
}

func margin(margin, of int64) string {
	if margin == 0 {
		return ""
	}
	return fmt.Sprintf(" ±%.0f%%", math.Ceil(100*float64(margin)/float64(of)))
}

// bar draws a share in eighths of a cell.
func bar(part, whole int64) string {
	eighths := int(math.Ceil(float64(max(part, 0)) / float64(whole) * barWidth * 8))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// offerEstimate speaks up if, after a second, a full report looks like taking over five.
func (s *sidecar) offerEstimate() *time.Timer {
	return time.AfterFunc(time.Second, func() {
		for _, job := range s.engine.Jobs() {
			if job.Form != rules.Report || job.Estimate || job.Source != "scan" || job.Scans == 0 || job.Progress >= 20 || job.State.Ended() {
				continue
			}
			if term.IsTerminal(int(os.Stderr.Fd())) {
				fmt.Fprint(os.Stderr, "\r\x1b[K") // the progress bar
			}
			printError("this report reads every key, and will take a while; CLEAN.REPORT ESTIMATE answers at once, from a sample")
		}
	})
}
