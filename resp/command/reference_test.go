package command

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write docs/commands.md")

func TestReferencePage(t *testing.T) {
	const path = "../../docs/commands.md"
	table, err := NewTable(nil, CleanRows(nil), RateRows(nil), ASetRows(nil))
	if err != nil {
		t.Fatal(err)
	}
	want := referencePage(table)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is not what the table gives (%v); run go test ./resp/command -run ReferencePage -update", path, err)
	}
}

// referencePage is the Markdown page that describes every command.
func referencePage(t *Table) string {
	var page strings.Builder
	page.WriteString("# Commands\n\n`CLEAN.HELP command` gives the same text. Names and keywords work in any case.\n\n")
	page.WriteString("| command | what it does |\n|---|---|\n")
	for _, row := range t.rows {
		anchor := strings.ToLower(strings.ReplaceAll(row.Name, ".", ""))
		fmt.Fprintf(&page, "| [%s](#%s) | %s |\n", row.Name, anchor, cell(prose(row.Summary)))
	}
	shared := writeSharedKeywords(&page, t)
	for _, row := range t.rows {
		fmt.Fprintf(&page, "\n## %s\n\n%s", row.Name, fenced(wrap(row.Name+" ", syntax(row.Args, " "))))
		for _, paragraph := range row.paragraphs() {
			fmt.Fprintf(&page, "\n%s\n", strings.Join(wrap("", prose(paragraph)), "\n"))
		}
		own := slices.DeleteFunc(slices.Clone(row.Keywords), func(k Keyword) bool { return shared[k] })
		if len(own) < len(row.Keywords) {
			page.WriteString("\nSee also the [shared keywords](#shared-keywords).\n")
		}
		writeKeywords(&page, own)
		if len(row.Examples) > 0 {
			page.WriteString("\n" + fenced(row.Examples))
		}
	}
	return page.String()
}

// writeSharedKeywords lists those that mean the same in several commands, and returns them.
func writeSharedKeywords(page *strings.Builder, t *Table) map[Keyword]bool {
	var list []Keyword
	seen, shared := map[Keyword]bool{}, map[Keyword]bool{}
	for _, row := range t.rows {
		for _, k := range row.Keywords {
			shared[k] = seen[k]
			if !seen[k] {
				list = append(list, k)
			}
			seen[k] = true
		}
	}
	page.WriteString("\n## Shared keywords\n\nEach command's syntax shows which of these it takes.\n")
	writeKeywords(page, slices.DeleteFunc(list, func(k Keyword) bool { return !shared[k] }))
	return shared
}

func writeKeywords(page *strings.Builder, keywords []Keyword) {
	if len(keywords) > 0 {
		page.WriteString("\n| keyword | meaning |\n|---|---|\n")
	}
	for _, k := range keywords {
		fmt.Fprintf(page, "| `%s` | %s |\n", cell(k.Syntax), cell(prose(k.Meaning)))
	}
}

func fenced(lines []string) string { return "```\n" + strings.Join(lines, "\n") + "\n```\n" }

func cell(text string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "|", `\|`)
}

// prose keeps Markdown from reading globs and placeholders as markup, except
// between backticks, where it does not.
func prose(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
