package format

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

type tomlReader struct{ *reader }

// fromTOML uses the library's parser and not its decoder, which gives no lines.
func (r *reader) fromTOML(text []byte) *node {
	t, root := tomlReader{r}, &node{shape: mapping, line: 1}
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
