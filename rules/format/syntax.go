package format

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// These bound a tree however its aliases repeat. No valid file comes near them.
const (
	maxDepth  = 16
	maxFields = 100
	maxSpent  = 8 * MaxBytes
	nodeCost  = 32
	byteCost  = 4
)

// echoed is a letter or digit that a parser's error repeats. It may be part of a password.
var echoed = regexp.MustCompile(` (U\+\w+ )?'[\pL\pN]'`)

// tree turns a file of any syntax into nodes.
func (r *reader) tree(data []byte) (root *node) {
	if len(data) > MaxBytes {
		r.failf(nil, "the file is over the limit of 1 MB")
		return nil
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	r.fail(nil, err)
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	r.source, r.starts = text, []int{0}
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(c rune) bool { return unicode.IsControl(c) && c != '\t' && c != '\n' }) {
			r.failf(&node{line: len(r.starts)}, "this is not UTF-8 text, or has a control character; save the file as UTF-8")
			return nil
		}
		if bytes.HasSuffix(line, []byte("\n")) {
			r.starts = append(r.starts, r.starts[len(r.starts)-1]+len(line))
		}
	}
	plain, isJSON := asJSON(text)
	switch {
	case strings.EqualFold(filepath.Ext(r.path), ".toml"):
		root = r.fromTOML(text)
	case isJSON:
		root = r.fromJSON(plain)
	default:
		root = r.fromYAML(text)
	}
	at := r.lineWith("\u00a0")
	if r.err != nil && at > 0 {
		r.err = fmt.Errorf("%w; line %d has a no-break space, which is not a space here", r.err, at)
	}
	return root
}

// affords charges for one more node, and reports whether to go on.
func (r *reader) affords(n *node, depth int) bool {
	r.spent += nodeCost + byteCost*(len(n.name)+len(n.text))
	if r.spent > maxSpent || depth > maxDepth {
		r.failf(&node{line: n.line}, "too many values, or nested too deeply, with any aliases written out")
	}
	return r.err == nil
}

func (r *reader) add(parent, child *node) *node {
	if first := parent.get(child.name); first != nil {
		r.failf(child, "is given twice; the first is on line %d", first.line)
	} else if parent.shape == mapping && len(parent.children) == maxFields {
		r.failf(parent, "has more than %d fields", maxFields)
	}
	parent.children = append(parent.children, child)
	return child
}

// lineAt returns the line of an offset in the text, or 0 for -1.
func (r *reader) lineAt(offset int) int {
	line, _ := slices.BinarySearch(r.starts, offset+1)
	return line
}

// lineWith returns the first line that has the text, or 0.
func (r *reader) lineWith(text string) int { return r.lineAt(bytes.Index(r.source, []byte(text))) }
