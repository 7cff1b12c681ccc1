package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
	"github.com/rivo/uniseg"
)

// printable leaves text as it is, unless a terminal would act on some of it.
func printable(written string) string {
	if strings.ContainsFunc(written, text.Unprintable) {
		return text.Quote(written)
	}
	return written
}

var urlLogin = regexp.MustCompile(`(://).*(@)|(password=)[^&\s]*`)

// hideLogin blots out the passwords of any URL in the text.
func hideLogin(text string) string { return urlLogin.ReplaceAllString(text, "$1$3***$2") }

// printError allows for a URL that was typed where a file or a keyword belongs.
func printError(message string) {
	lines := strings.Split(hideLogin(message), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	fmt.Fprintln(os.Stderr, "redsweep:", strings.Join(lines, "\n"))
}

const columnGap = "  "

// cellWidth measures the last line of a cell, as a terminal shows it.
func cellWidth(cell string) int {
	return uniseg.StringWidth(cell[strings.LastIndexByte(cell, '\n')+1:])
}

func columnWidths(rows [][]string) (widths []int) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], cellWidth(cell))
		}
	}
	return widths
}

// printColumns aligns cells, to the right in the columns listed.
func printColumns(indent string, rows [][]string, right ...int) {
	widths := columnWidths(rows)
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			pad := strings.Repeat(" ", widths[i]-cellWidth(cell))
			if slices.Contains(right, i) {
				line += pad + cell + columnGap
			} else {
				line += cell + pad + columnGap
			}
		}
		fmt.Println(strings.TrimRight(line, " "))
	}
}

// shellLine writes words so that a shell passes them on unchanged. Unprintable bytes
// take $'...', which bash, zsh and ksh read.
func shellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case strings.ContainsFunc(word, text.Unprintable):
			quoted[i] = "$'"
			for _, b := range []byte(word) {
				if b < ' ' || b > '~' || b == '\'' || b == '\\' {
					quoted[i] += fmt.Sprintf(`\%03o`, b)
				} else {
					quoted[i] += string(b)
				}
			}
			quoted[i] += "'"
		case text.Quote(word) == word && word[0] != '=':
			quoted[i] = word
		default:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
