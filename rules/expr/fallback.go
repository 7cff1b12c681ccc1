package expr

import (
	"errors"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

// In a ?? b, the calls that make a are told that they may find nothing. They then say so in
// env.lacking, where any other call would make the result unknown.

// finding is what a look for a field or a path comes to.
type finding uint8

const (
	unreadable finding = iota
	lacking
	found
)

func foundIf(there bool) finding {
	if there {
		return found
	}
	return lacking
}

var fallbackFunctions = slices.Concat(
	mayLack("hget", func(e *env, args []value) (string, finding) {
		reply, ok := e.key.Read(2, "hget", e.key.Name(), args[0].(string))
		if !ok || reply.Err != nil {
			return "", unreadable
		}
		return reply.Text, foundIf(!reply.Null)
	}, new(func(any, string) string)),
	mayLack("entry", func(e *env, args []value) (string, finding) {
		for pair := range slices.Chunk(e.element.Fields, 2) {
			if pair[0] == args[0].(string) {
				return pair[len(pair)-1], found
			}
		}
		return "", lacking
	}, new(func(any, string) string)),
	mayLack("json", func(_ *env, args []value) (string, finding) {
		return jsonAt(args[0].(string), args[1].(string))
	}, new(func(any, string, string) string)),
	[]expr.Option{
		declare("lacks", func(e *env, args []value) (lacks, known bool) {
			lacks, e.lacking, e.kept = e.lacking, false, args[0].(string)
			return lacks, true
		}, new(func(any, string) bool)),
		ofKey("kept", func(e *env) (string, bool) { return e.kept, true }),
	},
)

// mayLack declares a function, and its form for the left of ??.
func mayLack(name string, find func(e *env, args []value) (string, finding), signature any) []expr.Option {
	strict := func(e *env, args []value) (string, bool) {
		text, result := find(e, args)
		return text, result == found
	}
	lenient := func(e *env, args []value) (string, bool) {
		if e.lacking { // its document
			return "", true
		}
		text, result := find(e, args)
		e.lacking = result == lacking
		return text, result != unreadable
	}
	return []expr.Option{declare(name, strict, signature), declare(name+"_or_nothing", lenient, signature)}
}

// bindFallback is given a ?? b with both sides bound.
func (c *compiler) bindFallback(n *ast.BinaryNode) (ast.Node, error) {
	if !c.allowLack(n.Left) {
		return n, errors.New("the left of ?? must be hget(), entry() or json(), which may find no such field or path")
	}
	if isNumber(n.Right) {
		return n, errors.New(`the right of ?? must be text, as in int(hget("hits") ?? "0")`)
	}
	return &ast.ConditionalNode{Cond: ownCall("lacks", n.Left), Exp1: n.Right, Exp2: ownCall("kept"), Ternary: true}, nil
}

// allowLack reports whether the node is one that can lack.
func (c *compiler) allowLack(node ast.Node) bool {
	if earlier, ok := node.(*ast.ConditionalNode); ok {
		test, _ := asCall(earlier.Cond)
		return test == "$lacks" && c.allowLack(earlier.Exp1)
	}
	name, args := asCall(node)
	switch name {
	case "$hget":
		c.scope.SeesLack = true
	case "$json":
		c.allowLack(args[1])
	case "$entry":
	default:
		return false
	}
	node.(*ast.CallNode).Callee = &ast.IdentifierNode{Value: name + "_or_nothing"}
	return true
}
