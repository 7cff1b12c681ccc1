package expr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	exprcompiler "github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// maxBytes bounds an expression. With no loops in the language, that bounds its time.
const maxBytes = 4096

var constants = map[string]int{
	"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30,
}

// compiler takes one expression from text to expr's tree, simplifies and binds that, and has expr check and compile it.
type compiler struct {
	scope   *Scope
	element []string // the names for an Element's parts

	instants          map[ast.Node]bool // the constants that were made from now
	facts             fact.Set          // that it may ask for
	calls             fact.Calls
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
	return tree, explain(err, source)
}

// explain words one of expr's errors for a user.
func explain(err error, source string) error {
	at, ok := errors.AsType[*file.Error](err)
	if !ok {
		return err
	}
	message := strings.ReplaceAll(at.Message, "$", "")
	if strings.Contains(message, "mismatched types") && strings.Contains(message, "string") {
		message += "; convert text with int() or float()"
	}
	return fmt.Errorf("%s, in %s", message, text.Brief(source))
}

// compile rewrites source as it is understood, and returns its program and the kind of its result.
func (c *compiler) compile(source *string) (*vm.Program, reflect.Kind, error) {
	written := *source
	tree, err := parse(written)
	if err != nil {
		return nil, 0, err
	}
	c.instants = map[ast.Node]bool{}
	c.cutChains(&tree.Node)
	c.fillArgs(&tree.Node)
	ast.Walk(&tree.Node, visitor(c.simplify))
	if c.err == nil {
		*source = printed(tree.Node)
		tree.Node = c.bindCheapestFirst(tree.Node)
	}
	if c.err != nil {
		return nil, 0, c.err
	}
	c.scope.Facts |= c.facts
	program, err := c.build(&tree.Node)
	return program, kindOf(tree.Node), explain(err, written)
}

// build adds the guards, each of which needs the types of the tree before it.
func (c *compiler) build(root *ast.Node) (*vm.Program, error) {
	config := conf.New(&env{})
	for _, function := range slices.Concat(factFunctions, lookupFunctions, fallbackFunctions, valueFunctions, unitFunctions) {
		function(config)
	}
	if err := checkTypes(*root, config); err != nil {
		return nil, err
	}
	for _, guard := range []visitor{c.guardUnits, guardOperator} {
		ast.Walk(root, guard)
		if err := infer(*root, config); err != nil {
			return nil, err
		}
	}
	return exprcompiler.Compile(&parser.Tree{Node: *root}, config)
}

// fail keeps the first error.
func (c *compiler) fail(err error) { c.err = cmp.Or(c.err, err) }

// simplify works out the constants, so that a job can show its cut-offs, and refuses the parts of expr that redsweep leaves out.
func (c *compiler) simplify(tree *ast.Node) {
	switch n := (*tree).(type) {
	case *ast.IdentifierNode:
		if constant, ok := constants[n.Value]; ok {
			*tree = numberNode(constant)
		} else if n.Value == "now" {
			*tree = numberNode(int(c.scope.Now.Unix()))
			c.instants[*tree] = true
			c.usesTime, c.scope.UsesNow = true, true
		}
	case *ast.UnaryNode:
		if isNumber(n.Node) && operators[n.Operator] != nil {
			c.fold(tree, n.Operator, 0, literal(n.Node))
		}
	case *ast.BinaryNode:
		if isNumber(n.Left) && isNumber(n.Right) && operators[n.Operator] != nil {
			c.fold(tree, n.Operator, literal(n.Left), literal(n.Right))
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

func (c *compiler) fold(tree *ast.Node, op string, left, right value) {
	result, known := arithmetic[value](op, left, right)
	if !known {
		c.fail(errors.New("a number is out of range, or divided by zero"))
		return
	}
	folded := numberNode(result)
	c.instants[folded] = c.hasTime(*tree)
	*tree = folded
}

func numberNode(number value) ast.Node {
	if n, whole := number.(int); whole {
		return &ast.IntegerNode{Value: n}
	}
	return &ast.FloatNode{Value: number.(float64)}
}

func isNumber(tree ast.Node) bool { return !math.IsNaN(toFloat(literal(tree))) }

// literal is the value that is written there, or nil.
func literal(tree ast.Node) value {
	switch n := tree.(type) {
	case *ast.IntegerNode:
		return n.Value
	case *ast.FloatNode:
		return n.Value
	case *ast.StringNode:
		return n.Value
	}
	return nil
}

// printed is expr's text for a tree, with the brackets that expr drops from (a + b)[1:], (-2) ^ x and a + (b ?? c).
func printed(root ast.Node) string {
	was := map[*ast.Node]ast.Node{}
	bracket := func(node *ast.Node) {
		was[node] = *node
		*node = &ast.IdentifierNode{Value: "(" + (*node).String() + ")"}
	}
	ast.Walk(&root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.BinaryNode:
			if (n.Operator == "^" || n.Operator == "**") && toFloat(literal(n.Left)) < 0 {
				bracket(&n.Left)
			}
			if right, ok := n.Right.(*ast.BinaryNode); ok && right.Operator == "??" {
				bracket(&n.Right)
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
		name, args := asCall(*node)
		if n, ok := (*node).(*ast.BinaryNode); ok && n.Operator == "matches" {
			patterns[n.Right] = true
		} else if name == "capture" && len(args) > 1 {
			patterns[args[1]] = true
		}
	}))
	ast.Walk(root, visitor(func(node *ast.Node) {
		n, isText := (*node).(*ast.StringNode)
		if isText && patterns[n] {
			n.Value = c.scope.Fill(n.Value, regexp.QuoteMeta)
		} else if isText {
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
