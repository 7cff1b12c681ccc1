package format

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

func (r *reader) fromYAML(text []byte) (root *node) {
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		r.columns = append(r.columns, bytes.Runes(line))
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); r.err == nil; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			r.yamlError(err)
			break
		}
		n := r.yamlNode(document.Content[0], "", 0)
		if n.shape != null && root != nil {
			r.failf(n, "a second YAML document; put everything in one")
		} else if n.shape != null {
			root = n
		}
	}
	return root
}

func (r *reader) yamlError(err error) {
	// The library would repeat the anchor, which may be a password that starts with a star.
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		r.failf(&node{line: r.lineWith("*" + anchor[1])}, "an alias with no anchor; put quotes around a value that starts with *")
	} else if !errors.Is(err, io.EOF) {
		message := strings.TrimPrefix(err.Error(), "yaml: ")
		if !strings.HasPrefix(message, "line ") {
			message = "line 1: " + message // the library counts from 0, and leaves a 0 out
		}
		r.failf(nil, "%s; indent with spaces, and put quotes around a value that starts with * or another sign, or has a colon and a space", message)
	}
}

// yamlTagged also finds the lone ! that the library drops: "where: ! persistent" must not become its opposite.
func (r *reader) yamlTagged(v *yaml.Node) bool {
	line := r.columns[min(v.Line, len(r.columns))-1]
	return v.Style&yaml.TaggedStyle != 0 || v.Column <= len(line) && line[v.Column-1] == '!'
}

func (r *reader) yamlNode(v *yaml.Node, name string, depth int) *node {
	n := &node{name: name, line: v.Line}
	if v.Kind == yaml.AliasNode {
		v = v.Alias
	}
	if r.yamlTagged(v) {
		r.failf(n, "YAML takes a leading ! for a tag; put quotes around the value")
	}
	if v.Kind == yaml.ScalarNode && v.Tag != "!!null" {
		n.shape, n.text = scalar, v.Value
		if v.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			n.text = strings.TrimRight(n.text, "\n")
		}
	}
	switch {
	case !r.affords(n, depth):
	case v.Kind == yaml.SequenceNode:
		n.shape = list
		for i := 0; i < len(v.Content) && r.err == nil; i++ {
			r.add(n, r.yamlNode(v.Content[i], name, depth+1))
		}
	case v.Kind == yaml.MappingNode:
		n.shape = mapping
		r.yamlFields(n, v, depth)
	}
	return n
}

// yamlFields adds a mapping's own fields, then those that it lacks from any << that it has.
func (r *reader) yamlFields(n *node, v *yaml.Node, depth int) {
	var merged []*node
	for i := 0; i < len(v.Content) && r.err == nil; i += 2 {
		key := v.Content[i]
		child := r.yamlNode(v.Content[i+1], key.Value, depth+1)
		child.line = key.Line
		if key.Tag == "!!merge" {
			merged = append(merged, r.items(child)...)
		} else {
			r.add(n, child)
		}
	}
	for _, from := range merged {
		if from.shape != mapping {
			r.failf(from, "takes a mapping, or a list of them")
		}
		for _, child := range from.children {
			if r.err == nil && n.get(child.name) == nil {
				r.add(n, child)
			}
		}
	}
}
