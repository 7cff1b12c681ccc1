package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/shape"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	reportWidth = 100
	barWidth    = 8
)

// printReport draws a report's groups in reportWidth columns.
func printReport(groups []shape.Group) {
	if len(groups) == 0 {
		return
	}
	total, most, biggest := shape.Group{Bytes: -1}, int64(1), shape.Group{}
	for _, g := range groups {
		total.Keys, total.NoTTL, most = total.Keys+g.Keys, total.NoTTL+g.NoTTL, max(most, g.Bytes)
		if g.Bytes >= 0 {
			total.Bytes = max(total.Bytes, 0) + g.Bytes
		}
		if g.BiggestBytes > biggest.BiggestBytes {
			biggest = g
		}
	}
	rows := [][]string{{"pattern", "keys", "size", "", "no TTL", "", "type"}}
	for _, g := range groups {
		name, kind := printable(g.Pattern), ""
		if g.Rest {
			name = "(the rest)"
		}
		if len(g.Types) > 0 {
			kind = clip(printable(g.Types[0].Type), 9)
		}
		if len(g.Types) > 1 {
			kind += fmt.Sprintf("+%d", len(g.Types)-1)
		}
		if g.Queue != "" {
			kind += " [" + g.Queue + "]"
		}
		rows = append(rows, []string{
			name, humanize.Comma(g.Keys), size(g.Bytes), bar(g.Bytes, most, " "), percent(g.NoTTL, g.Keys), bar(g.NoTTL, g.Keys, "·"), kind,
		})
	}
	rows = append(rows, []string{"total", humanize.Comma(total.Keys), size(total.Bytes), "", percent(total.NoTTL, total.Keys)})

	room := reportWidth
	for _, width := range columnWidths(rows)[1:] {
		room -= len(columnGap) + width
	}
	for _, row := range rows {
		row[0] = clip(row[0], room)
	}
	fmt.Println()
	printColumns("", rows, 1, 2, 4)
	fmt.Println()
	if biggest.Biggest != "" {
		fmt.Printf("The biggest key is %s, at %s.\n", clip(text.Quote(biggest.Biggest), 64), size(biggest.BiggestBytes))
	}
	if slices.ContainsFunc(groups, func(g shape.Group) bool { return g.Queue != "" }) {
		fmt.Println("[Brackets] mark a framework's queue keys, which hold work and should not expire.")
	}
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

// bar draws a share in eighths of a cell.
func bar(part, whole int64, blank string) string {
	eighths := int(math.Ceil(float64(max(part, 0)) / float64(max(whole, 1)) * barWidth * 8))
	cells := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
	return cells + strings.Repeat(blank, barWidth-(eighths+7)/8)
}

// suggestion is a dry run on exactly the keys of one group: that with the most bytes that never expire, or else the biggest.
// It is nil if no group is fit for one. A report that did not see all that it selects cannot tell what a pattern would take.
func (s *sidecar) suggestion(job engine.Status, args []string) []string {
	report, err := rules.Parse(rules.Report, args, rules.Env{Now: job.Started, Location: s.location})
	if err != nil || job.State != engine.Done || s.review.List != nil {
		return nil
	}
	weight := func(g shape.Group) float64 {
		return float64(max(g.Bytes, g.Keys)) * float64(g.NoTTL) / float64(g.Keys)
	}
	worstFirst := func(a, b shape.Group) int { return cmp.Compare(weight(b), weight(a)) }
	for _, g := range slices.SortedStableFunc(slices.Values(job.Groups), worstFirst) {
		selection, ok := report.Narrow(g.Pattern)
		if !ok || !g.Exact || s.engine.Protects(g.Pattern) {
			continue
		}
		for _, pattern := range g.Except {
			selection = append(selection, "EXCEPT", pattern)
		}
		if g.NoTTL == 0 {
			return slices.Concat([]string{"CLEAN.DRY"}, selection, []string{"EXPIRE", "1d"})
		}
		return slices.Concat([]string{"ENFORCE.TTL"}, selection, []string{"DEFAULT", "30d", "JITTER", "1d", "DRY"})
	}
	return nil
}
