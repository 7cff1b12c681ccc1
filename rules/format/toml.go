package format

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// fromTOML uses the library's parser and not its decoder, which gives no lines.
func (r *reader) fromTOML(text []byte) *node {
	root := &node{shape: mapping, line: 1}
	var parser unstable.Parser
	parser.Reset(text)
	for table := root; r.err == nil && parser.NextExpression(); {
		e := parser.Expression()
		switch e.Kind {
		case unstable.KeyValue:
			r.tomlPair(table, e, 0)
		case unstable.Table, unstable.ArrayTable:
			var parent *node
			parent, table = r.tomlPath(root, e)
			table.shape = mapping
			if e.Kind == unstable.ArrayTable {
				parent = r.tomlOpen(parent, &node{name: table.name, line: table.line, shape: list})
			}
			r.add(parent, table)
		}
	}
	var fault *unstable.ParserError
	if errors.As(parser.Error(), &fault) {
		// A highlight is a slice of the text, so what is left of its capacity gives its offset.
		r.failf(&node{line: r.lineAt(cap(text) - cap(fault.Highlight))}, "bad TOML: %s", echoed.ReplaceAllString(fault.Message, ""))
	}
	r.fail(nil, parser.Error())
	return root
}

// tomlOpen returns the parent's field like n, adding n if there is none.
func (r *reader) tomlOpen(parent, n *node) *node {
	found := parent.get(n.name)
	if found != nil && found.shape == n.shape {
		return found
	}
	return r.add(parent, n)
}

// tomlPath follows a dotted key, and returns the table that it ends in and a new node for its last part.
func (r *reader) tomlPath(table *node, e *unstable.Node) (parent, n *node) {
	for parts, depth := e.Key(), 0; parts.Next(); depth++ {
		n = &node{name: string(parts.Node().Data), line: r.lineAt(int(parts.Node().Raw.Offset))}
		if !r.affords(n, depth) || parts.IsLast() {
			break
		}
		found := table.get(n.name)
		if found != nil && found.shape == list && e.Kind != unstable.KeyValue && !found.empty() {
			table = found.children[len(found.children)-1]
		} else {
			n.shape = mapping
			table = r.tomlOpen(table, n)
		}
		if table.shape != mapping {
			r.failf(n, "is not a table")
		}
	}
	return table, n
}

func (r *reader) tomlPair(table *node, e *unstable.Node, depth int) {
	parent, n := r.tomlPath(table, e)
	r.tomlValue(r.add(parent, n), e.Value(), depth)
}

func (r *reader) tomlValue(n *node, v *unstable.Node, depth int) {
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
	if !r.affords(n, depth) {
		return
	}
	for children := v.Children(); r.err == nil && children.Next(); {
		child := children.Node()
		if n.shape == mapping {
			r.tomlPair(n, child, depth+1)
		} else {
			r.tomlValue(r.add(n, &node{name: n.name, line: max(n.line, r.lineAt(int(child.Raw.Offset)))}), child, depth+1)
		}
	}
}
