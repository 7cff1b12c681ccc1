package command

import (
	"fmt"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// helpWidth is where help wraps, leaving room for redis-cli's numbering.
const helpWidth = 92

func (t *Table) helpRows() []Row {
	return []Row{{
		Name: "CLEAN.HELP", Summary: "List the commands, or explain one.",
		Args: []Arg{Value("command").Optional()}, Examples: []string{"CLEAN.HELP", "CLEAN.HELP AUTH"},
		Arity: -1, MaxArity: 2, Handler: t.help,
	}}
}

// help answers in simple strings, which redis-cli prints without quotes.
func (t *Table) help(c *Call) Reply {
	if len(c.Args) == 0 {
		var lines []string
		for _, row := range t.rows {
			lines = append(lines, wrap(fmt.Sprintf("%-14s", row.Name), row.Summary)...)
		}
		return ArrayOf(append(lines, "", "CLEAN.HELP command explains one of them."), Simple)
	}
	for _, name := range []string{c.Args[0], "CLEAN." + c.Args[0]} {
		if row := t.Find(name); row != nil {
			return ArrayOf(row.helpLines(), Simple)
		}
	}
	return t.unknownCommand(c.Args[0])
}

func (r *Row) helpLines() []string {
	lines := wrap(r.Name+" ", syntax(r.Args, " "))
	for _, paragraph := range r.paragraphs() {
		lines = append(append(lines, ""), wrap("", paragraph)...)
	}
	if len(r.Keywords) > 0 {
		lines = append(lines, "")
	}
	for _, k := range r.Keywords {
		lines = append(append(lines, k.Syntax), wrap("    ", k.Meaning)...)
	}
	if len(r.Examples) > 0 {
		lines = append(lines, "", "Examples:")
	}
	for _, example := range r.Examples {
		lines = append(lines, "    "+example)
	}
	return lines
}

func (r *Row) paragraphs() []string {
	all := []string{r.Summary}
	if r.Help != "" {
		all = append(all, strings.Split(strings.TrimSpace(r.Help), "\n\n")...)
	}
	if len(r.Access) > 0 {
		all = append(all, "Access: "+r.needs()+".")
	}
	return all
}

// wrap fills lines with text, the first after lead and the rest indented as far.
func wrap(lead, text string) []string {
	var lines []string
	line := lead
	for _, word := range strings.Fields(text) {
		if len(line) > len(lead) && len(line)+len(word) > helpWidth {
			lines = append(lines, strings.TrimRight(line, " "))
			line = strings.Repeat(" ", len(lead))
		}
		line += word + " "
	}
	return append(lines, strings.TrimRight(line, " "))
}

// unknownCommand never repeats the word, which may be a password typed in the wrong place.
func (t *Table) unknownCommand(word string) Reply {
	const elsewhere = "redsweep is not a proxy: send Redis's own commands to the upstream server"
	if strings.Contains(word, " ") {
		return Usagef("unknown command; its name has a space in it: send each word as an argument of its own, with no quotes around the whole line")
	}
	// Only dotted names are offered, since WAIT is no slip for QUIT.
	var names []string
	for _, row := range t.rows {
		family, _, dotted := strings.Cut(row.Name, ".")
		if dotted && strings.EqualFold(word, family) {
			return Usagef("unknown command; write it as one word, such as %s", row.Name)
		}
		if dotted {
			names = append(names, row.Name)
		}
	}
	if near := text.Nearest(word, names); near != "" {
		return Usagef("unknown command; did you mean %s? (%s)", near, elsewhere)
	}
	return Usagef("unknown command; %s. CLEAN.HELP lists what works here", elsewhere)
}
