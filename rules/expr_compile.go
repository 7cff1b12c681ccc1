package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	exprcompiler "github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	exprparser "github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// maxExpression bounds an expression's bytes. With no loops in the language, that bounds its time.
const maxExpression = 4096

// expression is a compiled expr-lang program that runs with a *Judge as its environment.
type expression struct {
	program *vm.Program
	names   Fact
	time    bool // it was written with now or date()
}

// compiler takes one expression from text to program, in four stages:
// simplify, bind, the type check, and guards on the operators.
type compiler struct {
	*parser
	expression
	element  *elementKind
	instants map[ast.Node]bool // the constants that were made from now
	err      error
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

func parses(text string) bool {
	if len(text) > maxExpression {
		return false
	}
	_, err := exprparser.Parse(text)
	return err == nil
}

// filter compiles a true-or-false expression, and rewrites text with its constants worked out.
func (p *parser) filter(text *string, element *elementKind) (*expression, error) {
	c := &compiler{parser: p, element: element}
	kind, err := c.compile(text)
	if err == nil && kind != reflect.Bool {
		err = errors.New("the expression must be true or false, as in ttl > day")
	}
	return &c.expression, err
}

func (c *compiler) compile(text *string) (reflect.Kind, error) {
	if strings.TrimSpace(*text) == "" || len(*text) > maxExpression {
		return 0, fmt.Errorf("an expression must have 1 to %d bytes", maxExpression)
	}
	if err := checkSpelling(*text); err != nil {
		return 0, err
	}
	tree, err := exprparser.Parse(*text)
	if err != nil {
		return 0, exprError(err, *text)
	}
	root, source := tree.Node, *text
	c.instants = map[ast.Node]bool{}
	c.cutChains(&root)
	c.fillArgs(&root)
	ast.Walk(&root, visitor(c.simplify))
	if c.err != nil {
		return 0, c.err
	}
	*text = printed(root)
	root = c.bindCheapestFirst(root)
	if c.err != nil {
		return 0, c.err
	}
	config := conf.New(&Judge{})
	for _, declare := range slices.Concat(factFunctions, valueFunctions, unitFunctions) {
		declare(config)
	}
	if err = checkTypes(root, config); err != nil {
		return 0, exprError(err, source)
	}
	if c.time && c.Force&ForceUnits == 0 {
		ast.Walk(&root, visitor(c.guardUnits))
		if err = infer(root, config); err != nil {
			return 0, exprError(err, source)
		}
	}
	ast.Walk(&root, visitor(guardOperator))
	c.Rule.names |= c.names
	if err = infer(root, config); err == nil {
		c.program, err = exprcompiler.Compile(&exprparser.Tree{Node: root}, config)
	}
	return kindOf(root), exprError(err, source)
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
			if _, ok := numberIn(n.Left); ok && (n.Operator == "^" || n.Operator == "**") && n.Left.String()[0] == '-' {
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

func exprError(err error, source string) error {
	var at *file.Error
	if !errors.As(err, &at) {
		return err
	}
	message := strings.ReplaceAll(at.Message, "$", "")
	if strings.Contains(message, "mismatched types") && strings.Contains(message, "string") {
		message += "; convert text with int() or float()"
	}
	return fmt.Errorf("%s, in %s", message, Brief(source))
}

func (c *compiler) fail(err error) { c.err = cmp.Or(c.err, err) }

// cutChains refuses a < f(x) < b. expr gives both comparisons the same f(x), which would
// be rewritten twice, and which doubles the time of every walk each time that it is nested.
func (c *compiler) cutChains(root *ast.Node) {
	seen := map[ast.Node]bool{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		switch (*node).(type) {
		case *ast.IdentifierNode, *ast.IntegerNode, *ast.FloatNode:
			return
		}
		if seen[*node] {
			c.fail(errors.New("only a name may stand between two comparisons; write a < x && x < b"))
			*node = numberNode(0)
		}
		seen[*node] = true
	}))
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
			n.Value = c.fill(n.Value, regexp.QuoteMeta)
		} else if ok {
			n.Value = c.fill(n.Value, literal)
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

// simplify works out constants, and refuses the parts of expr that redsweep leaves out.
func (c *compiler) simplify(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if value, ok := constants[n.Value]; ok {
			*node = numberNode(value)
		} else if n.Value == "now" {
			c.time, c.usesNow = true, true
			*node = numberNode(int(c.env.Now.Unix()))
			c.instants[*node] = true
		}
	case *ast.UnaryNode:
		if value, ok := numberIn(n.Node); ok && n.Operator == "-" {
			c.fold(node, "-", 0, value)
		} else if ok && n.Operator == "+" {
			*node = n.Node
		}
	case *ast.BinaryNode:
		left, leftOK := numberIn(n.Left)
		right, rightOK := numberIn(n.Right)
		if leftOK && rightOK && operators[n.Operator] != nil {
			c.fold(node, n.Operator, left, right)
		}
		c.fail(checkComparison(n))
	case *ast.MemberNode:
		if _, byName := n.Property.(*ast.StringNode); byName || n.Optional {
			c.fail(errors.New(`there are no members; use json(value, "a.b") or hget("field")`))
		}
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.StringNode,
		*ast.ArrayNode, *ast.SliceNode, *ast.ConditionalNode, *ast.CallNode, *ast.BuiltinNode:
	default:
		c.fail(errors.New("loops, variables, maps and nil are not part of redsweep's expressions"))
	}
}

func (c *compiler) fold(node *ast.Node, op string, left, right exprValue) {
	value, err := arithmetic(op, left, right)
	if c.fail(err); err == nil {
		folded := numberNode(value)
		c.instants[folded] = c.hasTime(*node)
		*node = folded
	}
}

func numberIn(node ast.Node) (exprValue, bool) {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return n.Value, true
	case *ast.FloatNode:
		return n.Value, true
	}
	return nil, false
}

func numberNode(value exprValue) ast.Node {
	if n, ok := value.(int); ok {
		return &ast.IntegerNode{Value: n}
	}
	return &ast.FloatNode{Value: value.(float64)}
}

func regexIn(node ast.Node) (*regexp.Regexp, error) {
	text, ok := node.(*ast.StringNode)
	if !ok {
		return nil, errors.New("a regular expression must be literal text")
	}
	return compileRegex(text.Value)
}

// bindCheapestFirst binds the parts of a && b && c, and orders them so that a dear
// fact is fetched only for keys that pass the cheap tests. All must be true, in any order.
func (c *compiler) bindCheapestFirst(root ast.Node) ast.Node {
	type part struct {
		node ast.Node
		cost int
	}
	var parts []part
	var split func(ast.Node)
	split = func(node ast.Node) {
		if n, ok := node.(*ast.BinaryNode); ok && (n.Operator == "&&" || n.Operator == "and") {
			split(n.Left)
			split(n.Right)
			return
		}
		before := c.names
		c.names = 0
		c.bind(&node)
		parts = append(parts, part{node, bits.Len(uint(c.names))})
		c.names |= before
	}
	split(root)
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.cost, b.cost) })
	root = parts[0].node
	for _, p := range parts[1:] {
		root = &ast.BinaryNode{Operator: "&&", Left: root, Right: p.node}
	}
	return root
}
