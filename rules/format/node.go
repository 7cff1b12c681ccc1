package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

type shape uint8

const (
	null shape = iota
	scalar
	list
	mapping
)

// node is a value in any syntax, with its text as written: 0123 stays 0123. A nil node is a field left out.
type node struct {
	shape    shape
	name     string // of its field, or of the list that it is in
	line     int
	text     string
	children []*node
}

func (n *node) get(name string) *node {
	if n == nil || n.shape != mapping {
		return nil
	}
	for _, child := range n.children {
		if strings.EqualFold(child.name, name) {
			return child
		}
	}
	return nil
}

func (n *node) empty() bool { return n == nil || n.text == "" && len(n.children) == 0 }

// with is n with other text, to be blamed in the same place.
func (n node) with(text string) *node {
	n.text = text
	return &n
}

// reader keeps the first error. After it, every method goes on harmlessly with zero values.
// No method repeats a value in an error unless it is a number or a choice, since it may be a password.
type reader struct {
	Options
	path    string
	source  []byte
	starts  []int    // the offset of each line
	columns [][]rune // each line of YAML, whose parser counts characters
	spent   int
	err     error
}

func (r *reader) failf(n *node, format string, args ...any) { r.fail(n, fmt.Errorf(format, args...)) }

func (r *reader) fail(n *node, err error) {
	if r.err != nil || err == nil {
		return
	}
	var parts []string
	if r.path != "" {
		parts = append(parts, r.path)
	}
	if n != nil && n.line > 0 {
		parts = append(parts, "line "+strconv.Itoa(n.line))
	}
	if n != nil && n.name != "" {
		parts = append(parts, text.Brief(n.name))
	}
	message := strings.Join(append(parts, err.Error()), ": ")
	r.err = errors.New(text.Escape(message)) // libraries repeat their input raw
}

// fields checks that n is a mapping with only the valid names.
func (r *reader) fields(n *node, valid ...string) {
	if n == nil {
		return
	}
	if n.shape != mapping || n.empty() {
		r.failf(n, "expected fields here, such as %s", valid[0])
		return
	}
	for _, child := range n.children {
		at := &node{line: child.line}
		switch {
		case slices.ContainsFunc(valid, func(name string) bool { return strings.EqualFold(name, child.name) }):
		case strings.ContainsAny(child.name, ":= ") || child.shape == null && text.Nearest(child.name, valid) == "":
			// It may hold a password that lacks its space, or the rest of one that a comma cut in two.
			r.failf(at, "an unknown field; write name: value, with a space after the colon and quotes around a value with a comma")
		default:
			r.fail(at, text.UnknownWord("field", child.name, valid))
		}
	}
}

// need returns a field that may not be left out.
func (r *reader) need(parent *node, name string) *node {
	n := parent.get(name)
	if n == nil && parent != nil {
		r.failf(&node{line: parent.line, name: name}, "is missing")
	}
	return n
}

// present reports whether a field is there. An empty one is an error, as it is most often a template's unset variable.
func (r *reader) present(n *node) bool {
	if n != nil && n.empty() {
		r.failf(n, "is empty; give it a value or leave it out")
	}
	return !n.empty()
}

// orNil treats an empty field as left out, where that is harmless.
func orNil(n *node) *node {
	if n.empty() {
		return nil
	}
	return n
}

func (r *reader) text(n *node) string {
	if !r.present(n) {
		return ""
	}
	if n.shape != scalar {
		r.failf(n, "takes one value; put quotes around text that starts with [ or {, or has a colon and a space")
	}
	return n.text
}

// optional is text, for a field that may be empty.
func (r *reader) optional(n *node) string { return r.text(orNil(n)) }

// items returns the members of a list. One value is a list of one.
func (r *reader) items(n *node) []*node {
	switch {
	case !r.present(n):
		return nil
	case n.shape == list:
		return n.children
	}
	return []*node{n}
}

// spared is items for the patterns that keep keys safe. Several of them, run together as one, would match nothing.
func (r *reader) spared(n *node) []*node {
	if n.shape == scalar && strings.ContainsAny(n.text, ", \t\n") {
		r.failf(n, `has a comma or a space; write patterns as a list, as in ["a:*", "b:*"], even if this is one`)
	}
	return r.items(n)
}

// choice returns one of the valid words, in their spelling. After a failure that is the first.
func (r *reader) choice(n *node, valid ...string) string {
	i, err := text.OneOf("value", strings.TrimSpace(r.text(n)), valid)
	r.fail(n, err)
	return valid[i]
}

func (r *reader) boolean(n *node) bool {
	written := r.text(n)
	switch strings.ToLower(strings.TrimSpace(written)) {
	case "true", "yes", "on", "y", "1":
		return true
	case "false", "no", "off", "n", "0":
	default:
		if n != nil {
			r.failf(n, "%s is neither true nor false", text.Brief(written))
		}
	}
	return false
}

var padded = regexp.MustCompile(`^\s*([\d_]+)(?:\.00?)?\s*$`)

// number is text, with 1_000 and 1000.0, as some generators write it, made 1000. 1.000 may be a thousand, and stays.
func (r *reader) number(n *node) string {
	text := r.text(n)
	if digits := padded.FindStringSubmatch(text); digits != nil {
		return strings.ReplaceAll(digits[1], "_", "")
	}
	return text
}

func (r *reader) whole(n *node, least, most int64) int {
	if n == nil {
		return 0
	}
	count, err := text.ParseCount(r.number(n), least, most)
	r.fail(n, err)
	return int(count)
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

// expand returns a copy of a value with each ${VAR} replaced. It comes after parsing,
// so that no value can change the file's structure.
func (r *reader) expand(n *node) *node {
	if n == nil {
		return nil
	}
	written := variable.ReplaceAllStringFunc(n.text, func(mark string) string {
		switch mark {
		case "$${":
			return "${"
		case "${":
			r.failf(n, "has a ${ that is not a ${VARIABLE}; write $${ for those characters")
			return ""
		}
		name := mark[2 : len(mark)-1]
		value, _ := r.Getenv(name)
		if value == "" {
			r.failf(n, "the environment variable %s is unset or empty", text.Brief(name))
		}
		return value
	})
	return n.with(written)
}
