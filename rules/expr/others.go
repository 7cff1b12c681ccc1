package expr

import (
	"errors"
	"fmt"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"

	"github.com/redsweep/redsweep/rules/fact"
)

// lookupFunctions look at other keys. Each is given the number of its call.
var lookupFunctions = []expr.Option{
	declare("exists", func(e *env, args []value) (bool, bool) {
		return e.key.Exists(args[0].(int), args[1].(string))
	}, new(func(any, int, string) bool)),
	declare("has", func(e *env, args []value) (bool, bool) {
		return e.key.Holds(args[0].(int), args[1].(string), args[2].(string))
	}, new(func(any, int, string, string) bool)),
	declare("has_own", func(e *env, args []value) (bool, bool) {
		return e.key.HoldsOwn(args[0].(string))
	}, new(func(any, string) bool)),
}

// bindLookup numbers a call of exists() or has(). What a key holds itself is an ordinary read.
func (c *compiler) bindLookup(name string, args []ast.Node) (ast.Node, error) {
	c.usesKey = true
	subject, _ := asCall(args[0])
	switch {
	case subject == "$key" && name == "exists":
		return args[0], errors.New("exists(key) is true of every key; give it the name of another")
	case subject == "$key" && c.element != nil:
		return args[0], errors.New("has(key, ...) would change as elements go; put it in WHERE")
	case subject == "$key":
		c.facts |= fact.Type | fact.Reads
		c.scope.SeesLack = true
		return ownCall("has_own", args[1]), nil
	case len(c.scope.Lookups) == fact.MaxCalls:
		return args[0], fmt.Errorf("a rule may call exists() and has() %d times", fact.MaxCalls)
	}
	call := len(c.scope.Lookups)
	c.facts |= fact.Others
	c.calls |= 1 << call
	c.scope.Lookups = append(c.scope.Lookups, name+"()")
	return ownCall(name, append([]ast.Node{numberNode(call)}, args...)...), nil
}
