package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tidwall/jsonc"
	"go.yaml.in/yaml/v3"
)

// These bound a tree however its aliases repeat. No valid file comes near them.
const (
	maxDepth  = 16
	maxFields = 100
	maxSpent  = 8 * MaxBytes
	nodeCost  = 32
	byteCost  = 4
)

// affords charges for one more node, and reports whether to go on.
func (r *reader) affords(n *node, depth int) bool {
	if r.spent += nodeCost + byteCost*(len(n.name)+len(n.text)); r.spent > maxSpent || depth > maxDepth {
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

// lineFinder returns a function from an offset in the text to its line.
func (r *reader) lineFinder() func(offset int) int {
	starts := make([]int, len(r.lines))
	for i := 1; i < len(starts); i++ {
		starts[i] = starts[i-1] + len(r.lines[i-1])
	}
	return func(offset int) int {
		line, _ := slices.BinarySearch(starts, offset+1)
		return line
	}
}

var unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

func (r *reader) fromYAML(text []byte) (root *node) {
	y := yamlReader{r, make([][]rune, len(r.lines))}
	for i, line := range r.lines {
		y.columns[i] = bytes.Runes(line)
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); r.err == nil; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			y.syntaxError(err)
			break
		}
		if n := y.node(document.Content[0], "", 0); n.shape != null && root != nil {
			r.failf(n, "a second YAML document; put everything in one")
		} else if n.shape != null {
			root = n
		}
	}
	return root
}

type yamlReader struct {
	*reader
	columns [][]rune
}

func (y yamlReader) syntaxError(err error) {
	// The library would repeat the anchor, which may be a password that starts with a star.
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		y.failf(&node{line: y.lineWith("*" + anchor[1])}, "an alias with no anchor; put quotes around a value that starts with *")
	} else if !errors.Is(err, io.EOF) {
		message := strings.TrimPrefix(err.Error(), "yaml: ")
		if !strings.HasPrefix(message, "line ") {
			message = "line 1: " + message // the library counts from 0, and leaves a 0 out
		}
		y.failf(nil, "%s; indent with spaces, and put quotes around a value that starts with * or another sign, or has a colon and a space", message)
	}
}

// tagged also finds the lone ! that the library drops: "where: ! persistent" must not become its opposite.
func (y yamlReader) tagged(v *yaml.Node) bool {
	line := y.columns[min(v.Line, len(y.columns))-1]
	return v.Style&yaml.TaggedStyle != 0 || v.Column <= len(line) && line[v.Column-1] == '!'
}

func (y yamlReader) node(v *yaml.Node, name string, depth int) *node {
	n := &node{name: name, line: v.Line}
	if v.Kind == yaml.AliasNode {
		v = v.Alias
	}
	if y.tagged(v) {
		y.failf(n, "YAML takes a leading ! for a tag; put quotes around the value")
	}
	if v.Kind == yaml.ScalarNode && v.Tag != "!!null" {
		n.shape, n.text = scalar, v.Value
		if v.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			n.text = strings.TrimRight(n.text, "\n")
		}
	}
	switch {
	case !y.affords(n, depth):
	case v.Kind == yaml.SequenceNode:
		n.shape = list
		for i := 0; i < len(v.Content) && y.err == nil; i++ {
			y.add(n, y.node(v.Content[i], name, depth+1))
		}
	case v.Kind == yaml.MappingNode:
		n.shape = mapping
		y.fill(n, v, depth)
	}
	return n
}

// fill adds a mapping's own fields, then those that it lacks from any << that it has.
func (y yamlReader) fill(n *node, v *yaml.Node, depth int) {
	var merged []*node
	for i := 0; i < len(v.Content) && y.err == nil; i += 2 {
		key := v.Content[i]
		child := y.node(v.Content[i+1], key.Value, depth+1)
		if child.line = key.Line; key.Tag == "!!merge" {
			merged = append(merged, y.items(child)...)
		} else {
			y.add(n, child)
		}
	}
	for _, from := range merged {
		if from.shape != mapping {
			y.failf(from, "takes a mapping, or a list of them")
		}
		for _, child := range from.children {
			if y.err == nil && n.get(child.name) == nil {
				y.add(n, child)
			}
		}
	}
}

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// asJSON blanks comments and a final semicolon, keeping every offset, and reports whether the text is JSON.
func asJSON(text []byte) ([]byte, bool) {
	plain := bytes.TrimRight(jsonc.ToJSON(text), "; \t\n")
	return plain, jsonStart.Match(plain)
}

// echoed is a letter or digit that a parser's error repeats. It may be part of a password.
var echoed = regexp.MustCompile(` (U\+\w+ )?'[\pL\pN]'`)

func (r *reader) fromJSON(text []byte) *node {
	lineAt := r.lineFinder()
	var fault *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &fault) {
		r.failf(&node{line: lineAt(int(fault.Offset) - 1)}, "bad JSON: %s", echoed.ReplaceAllString(fault.Error(), ""))
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	next := func() json.Token {
		token, err := decoder.Token()
		r.fail(nil, err)
		return token
	}
	var value func(name string, depth int) *node
	value = func(name string, depth int) *node {
		token := next()
		n := &node{name: name, line: lineAt(int(decoder.InputOffset()) - 1)}
		switch token {
		case nil:
		case json.Delim('['):
			n.shape = list
		case json.Delim('{'):
			n.shape = mapping
		default:
			n.shape, n.text = scalar, fmt.Sprint(token)
		}
		if !r.affords(n, depth) || n.shape < list {
			return n
		}
		for r.err == nil && decoder.More() {
			if n.shape == mapping {
				name = fmt.Sprint(next())
			}
			r.add(n, value(name, depth+1))
		}
		next()
		return n
	}
	return value("", 0)
}

type tomlReader struct {
	*reader
	lineAt func(offset int) int
}

func (r *reader) fromTOML(text []byte) *node {
	t, root := tomlReader{r, r.lineFinder()}, &node{shape: mapping, line: 1}
	var parser unstable.Parser
	parser.Reset(text)
	for table := root; r.err == nil && parser.NextExpression(); {
		switch e := parser.Expression(); e.Kind {
		case unstable.KeyValue:
			t.pair(table, e, 0)
		case unstable.Table, unstable.ArrayTable:
			var parent *node
			parent, table = t.path(root, e)
			if table.shape = mapping; e.Kind == unstable.ArrayTable {
				parent = t.open(parent, &node{name: table.name, line: table.line, shape: list})
			}
			t.add(parent, table)
		}
	}
	var fault *unstable.ParserError
	if errors.As(parser.Error(), &fault) {
		// A highlight is a slice of the text, so what is left of its capacity gives its offset.
		r.failf(&node{line: t.lineAt(cap(text) - cap(fault.Highlight))}, "bad TOML: %s", echoed.ReplaceAllString(fault.Message, ""))
	}
	r.fail(nil, parser.Error())
	return root
}

// open returns the parent's field like n, adding n if there is none.
func (t tomlReader) open(parent, n *node) *node {
	if found := parent.get(n.name); found != nil && found.shape == n.shape {
		return found
	}
	return t.add(parent, n)
}

// path follows a dotted key, and returns the table that it ends in and a new node for its last part.
func (t tomlReader) path(table *node, e *unstable.Node) (parent, n *node) {
	for parts, depth := e.Key(), 0; parts.Next(); depth++ {
		n = &node{name: string(parts.Node().Data), line: t.lineAt(int(parts.Node().Raw.Offset))}
		if !t.affords(n, depth) || parts.IsLast() {
			break
		}
		if found := table.get(n.name); found != nil && found.shape == list && e.Kind != unstable.KeyValue && !found.empty() {
			table = found.children[len(found.children)-1]
		} else {
			n.shape = mapping
			table = t.open(table, n)
		}
		if table.shape != mapping {
			t.failf(n, "is not a table")
		}
	}
	return table, n
}

func (t tomlReader) pair(table *node, e *unstable.Node, depth int) {
	parent, n := t.path(table, e)
	t.value(t.add(parent, n), e.Value(), depth)
}

func (t tomlReader) value(n *node, v *unstable.Node, depth int) {
	switch v.Kind {
	case unstable.Array:
		n.shape = list
	case unstable.InlineTable:
		n.shape = mapping
	case unstable.Integer:
		n.shape, n.text = scalar, strings.ReplaceAll(string(v.Data), "_", "")
	default:
		n.shape, n.text = scalar, string(v.Data)
	}
	if !t.affords(n, depth) {
		return
	}
	for children := v.Children(); t.err == nil && children.Next(); {
		if child := children.Node(); n.shape == mapping {
			t.pair(n, child, depth+1)
		} else {
			t.value(t.add(n, &node{name: n.name, line: max(n.line, t.lineAt(int(child.Raw.Offset)))}), child, depth+1)
		}
	}
}
