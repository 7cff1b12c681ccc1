package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"

	"github.com/tidwall/gjson"
	"github.com/tidwall/jsonc"
)

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// asJSON blanks comments and a final semicolon, keeping every offset, and reports whether the text is JSON.
func asJSON(text []byte) ([]byte, bool) {
	plain := bytes.TrimRight(jsonc.ToJSON(text), "; \t\n")
	return plain, jsonStart.Match(plain)
}

func (r *reader) fromJSON(text []byte) *node {
	var fault *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &fault) {
		r.failf(&node{line: r.lineAt(int(fault.Offset) - 1)}, "bad JSON: %s", echoed.ReplaceAllString(fault.Error(), ""))
		return nil
	}
	return r.jsonNode(gjson.ParseBytes(text), "", 0)
}

func (r *reader) jsonNode(v gjson.Result, name string, depth int) *node {
	n := &node{name: name, line: r.lineAt(v.Index)}
	switch {
	case v.IsArray():
		n.shape = list
	case v.IsObject():
		n.shape = mapping
	case v.Type == gjson.String:
		n.shape, n.text = scalar, v.Str
	case v.Type != gjson.Null:
		n.shape, n.text = scalar, v.Raw
	}
	if r.affords(n, depth) && v.Type == gjson.JSON {
		v.ForEach(func(key, child gjson.Result) bool {
			if n.shape == mapping {
				name = key.Str
			}
			r.add(n, r.jsonNode(child, name, depth+1))
			return r.err == nil
		})
	}
	return n
}
