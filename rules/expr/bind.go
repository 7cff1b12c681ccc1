package expr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// keptBuiltins are expr's own functions that stay. None can loop, grow its input much or make up an answer.
var keptBuiltins = []string{
	"len", "abs", "ceil", "floor", "round", "min", "max", "trim", "trimPrefix", "trimSuffix",
	"split", "splitAfter", "hasPrefix", "hasSuffix", "fromBase64",
}

// arities are the least and most arguments of redsweep's own functions.
var arities = map[string][2]int{
	"hget": {1, 1}, "entry": {1, 1}, "exists": {1, 1}, "has": {2, 2}, "json": {2, 2}, "group": {1, 1}, "capture": {2, 3}, "date": {1, 2},
	"int": {1, 1}, "float": {1, 1}, "string": {1, 1}, "log2": {1, 1},
	"upper": {1, 1}, "lower": {1, 1}, "replace": {3, 3}, "indexOf": {2, 2}, "lastIndexOf": {2, 2},
}

// ownCall calls the function $name, which gets the environment as its first argument.
func ownCall(name string, args ...ast.Node) ast.Node {
	return &ast.CallNode{
		Callee:    &ast.IdentifierNode{Value: "$" + name},
		Arguments: append([]ast.Node{&ast.IdentifierNode{Value: "$env"}}, args...),
	}
}

// bind turns names and functions into calls of our own, so that facts are asked for only when reached.
func (c *compiler) bind(root *ast.Node) {
	callees := map[ast.Node]bool{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		if call, ok := (*node).(*ast.CallNode); ok {
			callees[call.Callee] = true
		}
	}))
	ast.Walk(root, visitor(func(node *ast.Node) {
		if c.err != nil { // what stands in for a refused part is no real call
			return
		}
		var err error
		switch n := (*node).(type) {
		case *ast.IdentifierNode:
			if !callees[n] {
				*node, err = c.bindName(n.Value)
			}
		case *ast.SliceNode:
			*node = ownCall("slice", n.Node, position(cmp.Or(n.From, numberNode(0))), position(cmp.Or(n.To, numberNode(math.MaxInt))))
		case *ast.MemberNode:
			n.Property = position(n.Property)
		case *ast.BinaryNode:
			if n.Operator == "??" {
				*node, err = c.bindFallback(n)
			}
		case *ast.CallNode, *ast.BuiltinNode:
			*node, err = c.bindCall(n)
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

const whoSeesWhat = "HDEL sees field and value, SREM member, ZREM member and score, LDEL value, and XDEL entry_id and entry()"

func (c *compiler) bindName(name string) (ast.Node, error) {
	c.usesKey = true
	facts, known := keyFacts[name]
	at := slices.Index(c.element, name)
	switch {
	case at == 0:
		return ownCall("element"), nil
	case at == 1:
		return ownCall("element_" + name), nil
	case slices.Contains([]string{"field", "member", "score", EntryID}, name) || name == "value" && c.element != nil:
		return ownCall(name), fmt.Errorf("%s is not known here: %s", name, whoSeesWhat)
	case !known:
		valid := slices.Concat(slices.Sorted(maps.Keys(keyFacts)), slices.Sorted(maps.Keys(constants)), []string{"now"}, c.element)
		return ownCall(name), text.Unknown("name", name, valid)
	}
	c.facts |= facts
	return ownCall(name), nil
}

// bindCall checks a call, and prepares what can be prepared once for all keys.
func (c *compiler) bindCall(call ast.Node) (bound ast.Node, err error) {
	name, args := asCall(call)
	arity, known := arities[name]
	switch {
	case slices.Contains(keptBuiltins, name):
		return call, nil
	case !known:
		err = text.Unknown("function", name, slices.Concat(slices.Sorted(maps.Keys(arities)), keptBuiltins))
	case len(args) < arity[0] || len(args) > arity[1]:
		err = fmt.Errorf("%s() has the wrong number of arguments", name)
	case name == "hget":
		c.facts, c.usesKey = c.facts|fact.Reads, true
	case name == "exists" || name == "has":
		return c.bindLookup(name, args)
	case name == "entry" && !slices.Contains(c.element, EntryID):
		err = errors.New("entry() is not known here: " + whoSeesWhat)
	case name == "json":
		return bindJSON(args[0], args[1])
	case name == "group" && c.scope.Regex == nil:
		err = errors.New("group() needs a REGEX")
	case name == "group":
		c.usesKey = true
		return bindCapture(ownCall("key"), c.scope.Regex, args[0])
	case name == "capture":
		var re *regexp.Regexp
		re, err = regexIn(args[1])
		if err == nil {
			return bindCapture(args[0], re, append(args[2:], numberNode(1))[0])
		}
	case name == "date":
		return c.bindDate(args[0], args[1:])
	}
	return ownCall(name, args...), err
}

func bindJSON(document, path ast.Node) (ast.Node, error) {
	written, _ := literal(path).(string)
	parts := strings.Split(written, ".")
	if slices.Contains(parts, "") {
		return document, errors.New(`json() needs a literal path such as "a.b"`)
	}
	for i := range parts {
		parts[i] = gjson.Escape(parts[i])
	}
	return ownCall("json", document, &ast.StringNode{Value: strings.Join(parts, ".")}), nil
}

func bindCapture(subject ast.Node, re *regexp.Regexp, which ast.Node) (ast.Node, error) {
	c := &capture{re: re}
	switch n := which.(type) {
	case *ast.IntegerNode:
		c.group = n.Value
	case *ast.StringNode:
		c.group = re.SubexpIndex(n.Value)
	default:
		return subject, errors.New("a group must be a literal number or name")
	}
	if c.group < 0 || c.group > re.NumSubexp() {
		return subject, fmt.Errorf("%s has no group %s", text.Brief(re.String()), text.Brief(which.String()))
	}
	return ownCall("capture", subject, &ast.ConstantNode{Value: c}), nil
}

func (c *compiler) bindDate(subject ast.Node, layout []ast.Node) (ast.Node, error) {
	c.usesTime = true
	d := &dates{
		layouts:  []string{"20060102", time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", time.DateTime},
		location: cmp.Or(c.scope.Location, time.UTC),
	}
	if len(layout) > 0 {
		written, _ := literal(layout[0]).(string)
		if !strings.Contains(written, "06") {
			return subject, errors.New(`date() needs a literal layout with a year, written as Go does: "2006-01-02 15:04:05"`)
		}
		d.layouts = []string{written}
	}
	return ownCall("date", subject, &ast.ConstantNode{Value: d}), nil
}

func regexIn(node ast.Node) (*regexp.Regexp, error) {
	pattern, ok := literal(node).(string)
	if !ok {
		return nil, errors.New("a regular expression must be literal text")
	}
	return text.ParseRegex(pattern)
}

// bindCheapestFirst binds the parts of a && b && c, and orders them so that a dear
// fact is fetched only for keys that pass the cheap tests. All must be true, in any order.
func (c *compiler) bindCheapestFirst(root ast.Node) ast.Node {
	parts, cost := conjuncts(root), map[ast.Node]int{}
	for i := range parts {
		before := c.facts
		c.facts = 0
		c.bind(&parts[i])
		cost[parts[i]] = bits.Len(uint(c.facts))
		c.facts |= before
	}
	slices.SortStableFunc(parts, func(a, b ast.Node) int { return cost[a] - cost[b] })
	root = parts[0]
	for _, part := range parts[1:] {
		root = &ast.BinaryNode{Operator: "&&", Left: root, Right: part}
	}
	return root
}

func conjuncts(tree ast.Node) []ast.Node {
	if n, ok := tree.(*ast.BinaryNode); ok && (n.Operator == "&&" || n.Operator == "and") {
		return append(conjuncts(n.Left), conjuncts(n.Right)...)
	}
	return []ast.Node{tree}
}
