package expr

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/redsweep/redsweep/rules/text"
)

// maxBytes bounds an expression. With no loops in the language, that bounds its time.
const maxBytes = 4096

var constants = map[string]int{
	"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30,
}

// compiler takes one expression from text to expr's tree, simplifies that, and builds nodes from it.
type compiler struct {
	scope   *Scope
	element []string // the names for an Element's parts
	source  string

	instants          map[ast.Node]bool // the constants that were made from now
	usesTime, usesKey bool
	err               error // the first
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// Parses reports whether source is well formed, whatever it means.
func Parses(source string) bool {
	if len(source) > maxBytes {
		return false
	}
	_, err := parser.Parse(source)
	return err == nil
}

func parse(source string) (*parser.Tree, error) {
	if strings.TrimSpace(source) == "" || len(source) > maxBytes {
		return nil, fmt.Errorf("an expression must have 1 to %d bytes", maxBytes)
	}
	if err := checkSpelling(source); err != nil {
		return nil, err
	}
	tree, err := parser.Parse(source)
	if at, ok := errors.AsType[*file.Error](err); ok {
		return nil, fmt.Errorf("%s, in %s", at.Message, text.Brief(source))
	}
	return tree, err
}

// compile rewrites source as it is understood. Its result is of no use if c.err is set.
func (c *compiler) compile(source *string) *node {
	tree, err := parse(*source)
	if err != nil {
		return c.fail(err)
	}
	c.source, c.instants = *source, map[ast.Node]bool{}
	c.cutChains(&tree.Node)
	c.fillArgs(&tree.Node)
	ast.Walk(&tree.Node, visitor(c.simplify))
	root := c.buildCheapestFirst(tree.Node)
	if c.err == nil {
		*source = printed(tree.Node)
		c.scope.Facts |= root.facts
	}
	return root
}

// fail keeps the first error, and returns a node to stand in for the faulty one.
func (c *compiler) fail(err error) *node {
	c.err = cmp.Or(c.err, err)
	return constant(0)
}

// simplify works out the constants, so that a job can show its cut-offs.
func (c *compiler) simplify(tree *ast.Node) {
	switch n := (*tree).(type) {
	case *ast.IdentifierNode:
		if value, ok := constants[n.Value]; ok {
			*tree = &ast.IntegerNode{Value: value}
		} else if n.Value == "now" {
			*tree = &ast.IntegerNode{Value: int(c.scope.Now.Unix())}
			c.instants[*tree] = true
			c.usesTime, c.scope.UsesNow = true, true
		}
	case *ast.UnaryNode:
		if isNumber(literal(n.Node)) {
			c.fold(tree)
		}
	case *ast.BinaryNode:
		if isNumber(literal(n.Left)) && isNumber(literal(n.Right)) && n.Operator != "%" {
			c.fold(tree)
		}
		c.fail(checkComparison(n))
	}
}

func (c *compiler) fold(tree *ast.Node) {
	n := c.build(*tree)
	if n.kind == truth {
		return
	}
	switch value := n.run(input{}).(type) {
	case int:
		*tree = &ast.IntegerNode{Value: value}
	case float64:
		*tree = &ast.FloatNode{Value: value}
	default:
		c.fail(errors.New("a number is out of range, or divided by zero"))
	}
	c.instants[*tree] = n.hasTime
}

// literal is the value that is written there, or nil.
func literal(tree ast.Node) any {
	switch n := tree.(type) {
	case *ast.IntegerNode:
		return n.Value
	case *ast.FloatNode:
		return n.Value
	case *ast.StringNode:
		return n.Value
	case *ast.BoolNode:
		return n.Value
	}
	return nil
}

// printed is expr's text for a tree, with the brackets that expr drops from (a + b)[1:] and (-2) ^ x.
func printed(root ast.Node) string {
	was := map[*ast.Node]ast.Node{}
	bracket := func(node *ast.Node) {
		was[node], *node = *node, &ast.IdentifierNode{Value: "(" + (*node).String() + ")"}
	}
	ast.Walk(&root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.BinaryNode:
			if (n.Operator == "^" || n.Operator == "**") && toFloat(literal(n.Left)) < 0 {
				bracket(&n.Left)
			}
		case *ast.SliceNode:
			switch n.Node.(type) {
			case *ast.BinaryNode, *ast.ConditionalNode:
				bracket(&n.Node)
			}
		}
	}))
	text := root.String()
	for node, original := range was {
		*node = original
	}
	return text
}

// fillArgs puts args into string literals, so that a value is never read as code or as a pattern.
func (c *compiler) fillArgs(root *ast.Node) {
	patterns := map[ast.Node]bool{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		if n, ok := (*node).(*ast.BinaryNode); ok && n.Operator == "matches" {
			patterns[n.Right] = true
		} else if name, args := asCall(*node); name == "capture" && len(args) > 1 {
			patterns[args[1]] = true
		}
	}))
	ast.Walk(root, visitor(func(node *ast.Node) {
		if n, ok := (*node).(*ast.StringNode); ok && patterns[n] {
			n.Value = c.scope.Fill(n.Value, regexp.QuoteMeta)
		} else if ok {
			n.Value = c.scope.Fill(n.Value, Verbatim)
		}
	}))
}

func asCall(node ast.Node) (name string, args []ast.Node) {
	switch n := node.(type) {
	case *ast.BuiltinNode:
		return n.Name, n.Arguments
	case *ast.CallNode:
		return n.Callee.String(), n.Arguments
	}
	return "", nil
}
