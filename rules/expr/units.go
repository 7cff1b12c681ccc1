package expr

import (
	"cmp"
	"math"
	"reflect"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"

	"github.com/redsweep/redsweep/rules/safeguard"
)

// A comparison that has a time in it is read as a sum of terms, wherever they stand. The time must be
// balanced by another time or by data of its own size: in now - created > day, as in created < now - day.

type termRole uint8

const (
	timeTerm termRole = iota
	dataTerm
	instantTerm // data that stands in place of a time, as in min(created, now)
	constantTerm
)

// term is a leaf of a comparison.
type term struct {
	comparison *ast.BinaryNode
	role       termRole
	scale      float64 // what it is multiplied by, with the sign of its side
	nominal    float64 // if not 0, stands for its value: a date() is in seconds however old it is
}

// reading is a term as evaluated.
type reading struct {
	*term
	value float64
}

var unitFunctions = []expr.Option{
	termFunction[int]("int_term"),
	termFunction[float64]("float64_term"),
	termFunction[string]("string_term"),
	declare("balanced", func(e *env, args []value) (bool, bool) {
		return args[1].(bool), e.isBalanced(args[0].(*ast.BinaryNode))
	},
		new(func(any, any, bool) bool)),
}

func termFunction[T int | float64 | string](name string) expr.Option {
	return declare(name, func(e *env, args []value) (T, bool) {
		t, x := args[0].(*term), toFloat(args[1])
		if s, ok := args[1].(string); ok {
			x = parseFloat(s, "")
		}
		e.readings = append(e.readings, reading{t, cmp.Or(t.nominal, x) * t.scale})
		return args[1].(T), true
	}, new(func(any, any, T) T))
}

// isBalanced skips the key if the comparison that has just been made mixed its units.
func (e *env) isBalanced(comparison *ast.BinaryNode) bool {
	first := len(e.readings)
	for first > 0 && e.readings[first-1].comparison == comparison {
		first--
	}
	time, data, wrong := imbalance(e.readings[first:])
	if wrong {
		e.key.Skip(safeguard.WrongUnits("its data looks", time, data))
	}
	e.readings = e.readings[:first]
	return !wrong
}

// imbalance returns a time and what it met in other units, each as it was before its scale.
func imbalance(terms []reading) (time, data float64, wrong bool) {
	var greatest reading
	for _, t := range terms {
		if t.role == timeTerm && math.Abs(t.value) > math.Abs(greatest.value) {
			greatest = t
		}
	}
	if greatest.term == nil {
		return 0, 0, false
	}
	// A duration may balance the time by chance, so it does not excuse a term that is this very time in other units.
	var near, loose, mimicked bool
	for _, t := range terms {
		ratio := math.Abs(t.value / greatest.value)
		sameSide := t.role == timeTerm && t.value*greatest.value > 0
		switch {
		case sameSide || ratio == 0 || !isFinite(ratio):
		case t.role == constantTerm:
			near = near || isNear(ratio)
		case !safeguard.OtherUnits(greatest.value, t.value):
			near, loose = near || isNear(ratio), true
		case t.role == instantTerm || ratio > 1:
			return greatest.value / t.scale, t.value / t.scale, true
		case !wrong || t.role == dataTerm:
			time, data, wrong = greatest.value/t.scale, t.value/t.scale, true
			mimicked = mimicked || isNear(ratio*1e3) || isNear(ratio*1e6) || isNear(ratio*1e9)
		}
	}
	return time, data, wrong && !near && (mimicked || !loose)
}

func isNear(ratio float64) bool { return ratio > 0.5 && ratio < 2 }

// guardUnits has each comparison with a time in it check its terms.
func (c *compiler) guardUnits(node *ast.Node) {
	n, ok := (*node).(*ast.BinaryNode)
	if !ok || c.scope.AnyUnits || !slices.Contains([]string{"<", "<=", ">", ">=", "==", "!=", "in"}, n.Operator) {
		return
	}
	if c.hasTime(n.Left) || c.hasTime(n.Right) {
		c.markTerms(&n.Left, term{comparison: n, role: dataTerm, scale: 1})
		c.markTerms(&n.Right, term{comparison: n, role: dataTerm, scale: -1})
		*node = ownCall("balanced", &ast.ConstantNode{Value: n}, n)
	}
}

// markTerms goes down as far as there is a time or a sum, and has each leaf report its value.
func (c *compiler) markTerms(node *ast.Node, t term) {
	if list, ok := (*node).(*ast.ArrayNode); ok {
		for i := range list.Nodes {
			c.markTerms(&list.Nodes[i], t)
		}
		return
	}
	switch {
	case c.instants[*node]:
		t.role = timeTerm
	case isDate(*node):
		t.role, t.nominal = timeTerm, float64(c.scope.Now.Unix())
	case isConstant(*node) && !c.hasTime(*node):
		t.role = constantTerm
	case c.hasTime(*node) || isSum(*node):
		c.markOperands(*node, t)
		return
	case kindOf(*node) == reflect.Slice:
		return // the pieces of a split() are no terms
	}
	*node = ownCall(kindOf(*node).String()+"_term", &ast.ConstantNode{Value: &t}, *node)
}

func (c *compiler) markOperands(node ast.Node, t term) {
	parts := operands(node)
	switch n := node.(type) {
	case *ast.BinaryNode:
		c.markArithmetic(n, t)
		return
	case *ast.UnaryNode:
		if n.Operator == "-" {
			t.scale = -t.scale
		}
	case *ast.BuiltinNode:
		if slices.ContainsFunc(parts, func(part *ast.Node) bool { return c.instants[*part] || isDate(*part) }) {
			t.role = instantTerm
		}
	}
	for _, part := range parts {
		c.markTerms(part, t)
	}
}

func (c *compiler) markArithmetic(n *ast.BinaryNode, t term) {
	t.role = dataTerm
	timed, factor := &n.Left, n.Right
	if n.Operator == "*" && !c.hasTime(n.Left) && (c.hasTime(n.Right) || isNumber(n.Left)) {
		timed, factor = &n.Right, n.Left
	}
	isScale := isNumber(factor) && !c.instants[factor]
	switch {
	case n.Operator == "*" && isScale:
		t.scale *= toFloat(literal(factor))
	case n.Operator == "/" && isScale:
		t.scale /= toFloat(literal(factor))
	case n.Operator == "+":
		c.markTerms(&n.Right, t)
	case n.Operator != "*":
		opposed := t
		opposed.scale = -t.scale
		c.markTerms(&n.Right, opposed)
	}
	c.markTerms(timed, t)
}

// isConstant looks through the float() that makes a list's numbers one type.
func isConstant(node ast.Node) bool {
	if name, args := asCall(node); name == "$float" {
		node = args[1]
	}
	return isNumber(node)
}

// isSum also holds for a sum that is scaled by a constant.
func isSum(node ast.Node) bool {
	n, ok := node.(*ast.BinaryNode)
	if !ok || kindOf(n) == reflect.String {
		return false
	}
	switch n.Operator {
	case "+", "-":
		return true
	case "*":
		return isSum(n.Left) && isNumber(n.Right) || isNumber(n.Left) && isSum(n.Right)
	}
	return n.Operator == "/" && isSum(n.Left) && isNumber(n.Right)
}

func isDate(node ast.Node) bool {
	name, _ := asCall(node)
	return name == "$date"
}

// hasTime reports whether a time made from now or date() goes into the node's value.
func (c *compiler) hasTime(node ast.Node) bool {
	return c.instants[node] || isDate(node) || slices.ContainsFunc(operands(node), func(part *ast.Node) bool { return c.hasTime(*part) })
}

// operands are the parts whose size carries over to the node's value.
func operands(node ast.Node) []*ast.Node {
	name, args := asCall(node)
	switch name {
	case "abs", "ceil", "floor", "round":
		return []*ast.Node{&args[0]}
	case "$int", "$float", "$string":
		return []*ast.Node{&args[1]}
	}
	switch n := node.(type) {
	case *ast.UnaryNode:
		return []*ast.Node{&n.Node}
	case *ast.BinaryNode:
		if slices.Contains([]string{"+", "-", "*", "/"}, n.Operator) {
			return []*ast.Node{&n.Left, &n.Right}
		}
	}
	return alternatives(node)
}
