package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/tidwall/gjson"
)

var constants = map[string]int{
	"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30,
}

// keyFacts are the names that stand for something about the key, and what each has fetched.
var keyFacts = map[string]Fact{
	"key": 0, "db": 0, "type": FactType, "persistent": FactTTL, "ttl": FactTTL,
	"idle": FactIdle, "size": FactSize, "length": FactLength, "value": FactValue,
}

// keptBuiltins are expr's own functions that stay. None can loop, grow its input much or make up an answer.
var keptBuiltins = []string{
	"len", "abs", "ceil", "floor", "round", "min", "max", "trim", "trimPrefix", "trimSuffix",
	"split", "splitAfter", "hasPrefix", "hasSuffix", "fromBase64",
}

// arities are the least and most arguments of redsweep's own functions.
var arities = map[string][2]int{
	"hget": {1, 1}, "json": {2, 2}, "group": {1, 1}, "capture": {2, 3}, "date": {1, 2},
	"int": {1, 1}, "float": {1, 1}, "string": {1, 1}, "log2": {1, 1},
	"upper": {1, 1}, "lower": {1, 1}, "replace": {3, 3}, "indexOf": {2, 2}, "lastIndexOf": {2, 2},
}

// keyed reports whether a bound function gives a different result for each key.
func keyed(name string) bool {
	name = strings.TrimPrefix(name, "$")
	_, isFact := keyFacts[name]
	return isFact || name == "hget" || name == "group"
}

// ownCall calls the function $name, which gets the judge as its first argument.
func ownCall(name string, args ...ast.Node) ast.Node {
	return &ast.CallNode{
		Callee:    &ast.IdentifierNode{Value: "$" + name},
		Arguments: append([]ast.Node{&ast.IdentifierNode{Value: "$env"}}, args...),
	}
}

// bind turns names and functions into calls on the judge, so that facts are asked for only when reached.
func (c *compiler) bind(root *ast.Node) {
	callees := map[ast.Node]bool{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		if call, ok := (*node).(*ast.CallNode); ok {
			callees[call.Callee] = true
		}
	}))
	ast.Walk(root, visitor(func(node *ast.Node) {
		var err error
		if id, ok := (*node).(*ast.IdentifierNode); ok && !callees[id] {
			*node, err = c.bindName(id.Value)
		} else if n, ok := (*node).(*ast.SliceNode); ok {
			*node = ownCall("slice", n.Node, position(cmp.Or(n.From, numberNode(0))), position(cmp.Or(n.To, numberNode(math.MaxInt))))
		} else if n, ok := (*node).(*ast.MemberNode); ok {
			n.Property = position(n.Property)
		} else if name, args := asCall(*node); name != "" && !slices.Contains(keptBuiltins, name) {
			args, err = c.bindCall(name, args)
			*node = ownCall(name, args...)
		}
		c.fail(err)
	}))
}

// position lets an index count from the end only if it is written so: len(key) - 8 must not, on a short name.
func position(index ast.Node) ast.Node {
	switch index.(type) {
	case *ast.IntegerNode, *ast.UnaryNode:
		return index
	}
	return ownCall("position", index)
}

func (c *compiler) bindName(name string) (ast.Node, error) {
	valid := slices.Concat(slices.Sorted(maps.Keys(keyFacts)), slices.Sorted(maps.Keys(constants)), []string{"now"})
	if c.element != nil {
		if at := slices.Index(c.element.names, name); at == 0 {
			return ownCall("element"), nil
		} else if at == 1 {
			return ownCall("element_" + name), nil
		}
		valid = append(valid, c.element.names...)
	}
	fact, ok := keyFacts[name]
	c.names |= fact
	switch {
	case slices.Contains([]string{"field", "member", "score"}, name) || name == "value" && c.element != nil:
		return ownCall(name), fmt.Errorf("%s is not known here: HDEL sees field and value, SREM sees member, ZREM sees member and score", name)
	case !ok:
		return ownCall(name), Unknown("name", name, valid)
	}
	return ownCall(name), nil
}

// bindCall checks a call, and prepares what can be prepared once for all keys.
func (c *compiler) bindCall(name string, args []ast.Node) ([]ast.Node, error) {
	arity, ok := arities[name]
	if !ok {
		return nil, Unknown("function", name, slices.Concat(slices.Sorted(maps.Keys(arities)), keptBuiltins))
	}
	if len(args) < arity[0] || len(args) > arity[1] {
		return nil, fmt.Errorf("%s() has the wrong number of arguments", name)
	}
	switch name {
	case "hget":
		c.names |= FactRead
	case "json":
		path, ok := args[1].(*ast.StringNode)
		var parts []string
		if ok {
			parts = strings.Split(path.Value, ".")
		}
		if !ok || slices.Contains(parts, "") {
			return nil, errors.New(`json() needs a literal path such as "a.b"`)
		}
		for i := range parts {
			parts[i] = gjson.Escape(parts[i])
		}
		return []ast.Node{args[0], &ast.StringNode{Value: strings.Join(parts, ".")}}, nil
	case "group":
		if c.regex == nil {
			return nil, errors.New("group() needs a REGEX")
		}
		return groupArgs(nil, &capture{re: c.regex}, args[0])
	case "capture":
		re, err := regexIn(args[1])
		if err != nil {
			return nil, err
		}
		return groupArgs(args[:1:1], &capture{re: re}, append(args[2:], numberNode(1))[0])
	case "date":
		c.time = true
		d := &dates{layouts: dateLayouts, in: cmp.Or(c.env.Location, time.UTC)}
		if len(args) == 2 {
			layout, ok := args[1].(*ast.StringNode)
			if !ok || !strings.Contains(layout.Value, "06") {
				return nil, errors.New(`date() needs a literal layout with a year, written as Go does: "2006-01-02 15:04:05"`)
			}
			d.layouts = []string{layout.Value}
		}
		return []ast.Node{args[0], &ast.ConstantNode{Value: d}}, nil
	}
	return args, nil
}

func groupArgs(args []ast.Node, c *capture, which ast.Node) ([]ast.Node, error) {
	switch n := which.(type) {
	case *ast.IntegerNode:
		c.group = n.Value
	case *ast.StringNode:
		c.group = c.re.SubexpIndex(n.Value)
	default:
		return nil, errors.New("a group must be a literal number or name")
	}
	if c.group < 0 || c.group > c.re.NumSubexp() {
		return nil, fmt.Errorf("%s has no group %s", Brief(c.re.String()), Brief(which.String()))
	}
	return append(args, &ast.ConstantNode{Value: c}), nil
}
