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
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
	"github.com/tidwall/gjson"
)

// buildCheapestFirst orders the parts of a && b && c so that a dear fact is
// fetched only for keys that pass the cheap tests. All must be true, in any order.
func (c *compiler) buildCheapestFirst(tree ast.Node) *node {
	parts := c.buildAll(conjuncts(tree)...)
	slices.SortStableFunc(parts, func(a, b *node) int { return bits.Len(uint(a.facts)) - bits.Len(uint(b.facts)) })
	root := parts[0]
	for _, part := range parts[1:] {
		root = c.apply("&&", root, part)
	}
	return root
}

func conjuncts(tree ast.Node) []ast.Node {
	if n, ok := tree.(*ast.BinaryNode); ok && (n.Operator == "&&" || n.Operator == "and") {
		return append(conjuncts(n.Left), conjuncts(n.Right)...)
	}
	return []ast.Node{tree}
}

func (c *compiler) buildAll(trees ...ast.Node) (nodes []*node) {
	for _, tree := range trees {
		nodes = append(nodes, c.build(tree))
	}
	return nodes
}

func (c *compiler) build(tree ast.Node) *node {
	if value := literal(tree); value != nil {
		n := constant(value)
		n.hasTime = c.instants[tree]
		return n
	}
	switch n := tree.(type) {
	case *ast.IdentifierNode:
		return c.name(n.Value)
	case *ast.UnaryNode:
		return c.apply(n.Operator, c.build(n.Node))
	case *ast.BinaryNode:
		if n.Operator == "matches" {
			return c.applyOne("matches", total1(c.regex(literal(n.Right)).MatchString), c.build(n.Left))
		}
		return c.apply(n.Operator, c.build(n.Left), c.build(n.Right))
	case *ast.ConditionalNode:
		return c.apply("?:", c.buildAll(n.Cond, n.Exp1, n.Exp2)...)
	case *ast.ArrayNode:
		return c.apply("a list", c.buildAll(n.Nodes...)...)
	case *ast.SliceNode:
		return c.apply("a slice", c.build(n.Node), c.index(n.From, 0), c.index(n.To, math.MaxInt))
	case *ast.MemberNode:
		if _, byName := n.Property.(*ast.StringNode); byName || n.Optional {
			return c.fail(errors.New(`there are no members; use json(value, "a.b") or hget("field")`))
		}
		return c.apply("an index", c.build(n.Node), c.index(n.Property, 0))
	case *ast.CallNode, *ast.BuiltinNode:
		name, args := asCall(n)
		return c.call(name, c.buildAll(args...))
	}
	return c.fail(errors.New("loops, variables, maps and nil are not part of redsweep's expressions"))
}

// index lets an index count from the end only if it is written so: len(key) - 8 must not, on a short name.
func (c *compiler) index(tree ast.Node, ifAbsent int) *node {
	switch tree.(type) {
	case nil:
		return constant(ifAbsent)
	case *ast.IntegerNode, *ast.UnaryNode:
		return c.build(tree)
	}
	return c.applyOne("an index", partial1(func(at int) (int, bool) { return at, at >= 0 }), c.build(tree))
}

func (c *compiler) name(name string) *node {
	c.usesKey = true
	n, ok := keyNames[name]
	switch {
	case slices.Contains(c.element, name):
		n = elementNames[name]
	case elementNames[name].run != nil && (!ok || c.element != nil):
		return c.fail(fmt.Errorf("%s is not known here: HDEL sees field and value, SREM sees member, ZREM sees member and score", name))
	case !ok:
		valid := slices.Concat(slices.Sorted(maps.Keys(keyNames)), slices.Sorted(maps.Keys(constants)), []string{"now"}, c.element)
		return c.fail(text.Unknown("name", name, valid))
	}
	return &n
}

// preparedFunctions have literal arguments, which are worked on once for all keys. Each is listed with its least and most arguments.
var preparedFunctions = map[string][2]int{"hget": {1, 1}, "json": {2, 2}, "group": {1, 1}, "capture": {2, 3}, "date": {1, 2}}

func (c *compiler) call(name string, args []*node) *node {
	arity, prepared := preparedFunctions[name]
	switch {
	case functions[name] != nil:
		return c.choose(name, functions[name], args)
	case !prepared:
		valid := slices.Concat(slices.Sorted(maps.Keys(preparedFunctions)), slices.Sorted(maps.Keys(functions)))
		return c.fail(text.Unknown("function", name, valid))
	case len(args) < arity[0] || len(args) > arity[1]:
		return c.fail(fmt.Errorf("%s() has the wrong number of arguments", name))
	}
	switch name {
	case "hget":
		c.usesKey = true
		n := c.applyOne(name, hashField, args[0])
		n.facts |= fact.Reads
		return n
	case "json":
		return c.applyOne(name, c.jsonPath(args[1].literal), args[0])
	case "group":
		if c.scope.Regex == nil {
			return c.fail(errors.New("group() needs a REGEX"))
		}
		return c.applyOne(name, c.group(c.scope.Regex, args[0].literal), c.name("key"))
	case "capture":
		args = append(args, constant(1))
		return c.applyOne(name, c.group(c.regex(args[1].literal), args[2].literal), args[0])
	}
	c.usesTime = true
	n := c.applyOne(name, c.date(args[1:]), args[0])
	n.hasTime = true
	return n
}

func (c *compiler) regex(pattern any) *regexp.Regexp {
	source, ok := pattern.(string)
	if !ok {
		c.fail(errors.New("a regular expression must be literal text"))
	}
	re, err := text.ParseRegex(source)
	if err != nil {
		c.fail(err)
		return regexp.MustCompile("")
	}
	return re
}

func (c *compiler) group(re *regexp.Regexp, which any) overload {
	number, isNumber := which.(int)
	if name, ok := which.(string); ok {
		number = re.SubexpIndex(name)
	} else if !isNumber {
		c.fail(errors.New("a group must be a literal number or name"))
	}
	if number < 0 || number > re.NumSubexp() {
		c.fail(fmt.Errorf("%s has no group %s", text.Brief(re.String()), text.Brief(fmt.Sprint(which))))
	}
	return partial1(func(s string) (string, bool) {
		at := re.FindStringSubmatchIndex(s)
		if at == nil || at[2*number] < 0 {
			return "", false
		}
		return s[at[2*number]:at[2*number+1]], true
	})
}

func (c *compiler) jsonPath(written any) overload {
	path, _ := written.(string)
	parts := strings.Split(path, ".")
	if slices.Contains(parts, "") {
		c.fail(errors.New(`json() needs a literal path such as "a.b"`))
	}
	for i := range parts {
		parts[i] = gjson.Escape(parts[i])
	}
	path = strings.Join(parts, ".")
	return partial1(func(document string) (string, bool) { return jsonAt(document, path) })
}

func (c *compiler) date(layoutArg []*node) overload {
	layouts := []string{"20060102", time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", time.DateTime}
	if len(layoutArg) > 0 {
		layout, _ := layoutArg[0].literal.(string)
		if !strings.Contains(layout, "06") {
			c.fail(errors.New(`date() needs a literal layout with a year, written as Go does: "2006-01-02 15:04:05"`))
		}
		layouts = []string{layout}
	}
	location := cmp.Or(c.scope.Location, time.UTC)
	return partial1(func(s string) (int, bool) {
		for _, layout := range layouts {
			if t, err := time.ParseInLocation(layout, s, location); err == nil {
				return int(t.Unix()), true
			}
		}
		return 0, false
	})
}
