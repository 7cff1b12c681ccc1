package expr

import (
	"errors"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/checker/nature"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/parser"
)

// checkTypes is expr's type check, with one rule more: each part has one type, known before any key is read.
// expr lets a part of unknown type be compared with anything, and then != is true of every key.
func checkTypes(root ast.Node, config *conf.Config) error {
	for widened := true; widened; {
		if err := infer(root, config); err != nil {
			return err
		}
		widened = false
		ast.Walk(&root, visitor(func(node *ast.Node) { widened = widen(alternatives(*node)) || widened }))
	}
	if ast.Find(root, untyped) != nil {
		return errors.New("a list, the results of ?: and ??, the two sides of == and the values of min() and max() must be all text or all numbers, and a list cannot be empty")
	}
	return nil
}

// infer has expr give each node its type. expr.Compile cannot: it takes only text, and after a patch
// it checks twice, dropping the first errors and then passing over every call that has a type.
func infer(root ast.Node, config *conf.Config) error {
	ast.Walk(&root, visitor(func(node *ast.Node) { (*node).SetNature(nature.Nature{}) }))
	_, err := checker.Check(&parser.Tree{Node: root}, config)
	return err
}

// alternatives are the parts of a node that must be of one type. They are the only source of an unknown type.
func alternatives(node ast.Node) (parts []*ast.Node) {
	var list []ast.Node
	switch n := node.(type) {
	case *ast.ConditionalNode:
		return []*ast.Node{&n.Exp1, &n.Exp2}
	case *ast.ArrayNode:
		list = n.Nodes
	case *ast.BuiltinNode:
		if n.Name == "min" || n.Name == "max" {
			list = n.Arguments
		}
	}
	for i := range list {
		parts = append(parts, &list[i])
	}
	return parts
}

func kindOf(node ast.Node) reflect.Kind { return node.Type().Kind() }

// widen makes fractions of the whole numbers that stand beside one, and reports whether there were any.
func widen(parts []*ast.Node) (widened bool) {
	if !slices.ContainsFunc(parts, func(part *ast.Node) bool { return kindOf(*part) == reflect.Float64 }) {
		return false
	}
	for _, part := range parts {
		if kindOf(*part) == reflect.Int {
			*part = ownCall("float", *part)
			widened = true
		}
	}
	return widened
}

func untyped(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.ArrayNode:
		if len(n.Nodes) == 0 {
			return true
		}
	case *ast.BinaryNode:
		return kindOf(n.Left) == reflect.Slice
	}
	parts := alternatives(node)
	return slices.ContainsFunc(parts, func(part *ast.Node) bool {
		return kindOf(*part) != kindOf(*parts[0]) || kindOf(*part) == reflect.Slice
	})
}

// guardOperator makes an operator's result unknown where expr's own would be wrong: see the functions that it calls.
func guardOperator(node *ast.Node) {
	n, ok := (*node).(*ast.BinaryNode)
	if !ok {
		return
	}
	switch n.Operator {
	case "==", "!=", "in":
		right := n.Right
		if list, ok := right.(*ast.ArrayNode); ok {
			right = list.Nodes[0]
		}
		if kindOf(n.Left) == reflect.Float64 || kindOf(right) == reflect.Float64 {
			n.Left = ownCall("exact", n.Left)
		}
	case "<", "<=", ">", ">=":
		if kindOf(n.Left) == reflect.String {
			n.Left, n.Right = ownCall("order", n.Left, n.Right), numberNode(0)
		}
	default:
		if operators[n.Operator] != nil && kindOf(n) != reflect.String {
			*node = ownCall(kindOf(n).String()+"_arithmetic", &ast.StringNode{Value: n.Operator}, n.Left, n.Right)
			(*node).SetType(n.Type()) // for the operator above
		}
	}
}
