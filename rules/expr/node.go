package expr

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// input is what an expression runs on.
type input struct {
	key      fact.Reader
	element  Element
	readings *[]reading // of the comparison under way, if its units are checked
}

// step gives a value of its node's kind, or nil for unknown. Unknown spreads to the
// root at once, so nothing that comes after an awaited fact is asked for.
type step func(input) any

// node is a part of a compiled expression. Each has one kind, known before any key is read.
type node struct {
	kind    reflect.Type
	run     step
	op      string
	args    []*node
	literal any      // if it is a constant
	facts   fact.Set // what it may ask for
	hasTime bool     // a time made from now or date() goes into its value
}

var (
	truth    = reflect.TypeFor[bool]()
	whole    = reflect.TypeFor[int]()
	fraction = reflect.TypeFor[float64]()
	chars    = reflect.TypeFor[string]()
)

func constant(value any) *node {
	return &node{kind: reflect.TypeOf(value), literal: value, run: func(input) any { return value }}
}

func known[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

// overload is an operator or a function, for arguments of particular kinds.
type overload struct {
	params   []reflect.Type
	variadic bool // its one parameter may be repeated
	result   reflect.Type
	run      func(in input, args []*node) any
}

func signature[R any](run func(input, []*node) any, params ...reflect.Type) overload {
	return overload{params: params, result: reflect.TypeFor[R](), run: run}
}

// partial1 and its kin take a Go function that says whether it has an answer. total1 and total2 take one that always has.
func partial1[A, R any](f func(A) (R, bool)) overload {
	return signature[R](func(in input, args []*node) any {
		a, ok := args[0].run(in).(A)
		if !ok {
			return nil
		}
		return known(f(a))
	}, reflect.TypeFor[A]())
}

func partial2[A, B, R any](f func(A, B) (R, bool)) overload {
	return signature[R](func(in input, args []*node) any {
		a, ok := args[0].run(in).(A)
		if !ok {
			return nil
		}
		b, ok := args[1].run(in).(B)
		if !ok {
			return nil
		}
		return known(f(a, b))
	}, reflect.TypeFor[A](), reflect.TypeFor[B]())
}

func partial3[A, B, C, R any](f func(A, B, C) (R, bool)) overload {
	return signature[R](func(in input, args []*node) any {
		values, ok := runAll[any](in, args)
		if !ok {
			return nil
		}
		return known(f(values[0].(A), values[1].(B), values[2].(C)))
	}, reflect.TypeFor[A](), reflect.TypeFor[B](), reflect.TypeFor[C]())
}

func runAll[T any](in input, args []*node) ([]T, bool) {
	values := make([]T, len(args))
	for i, arg := range args {
		value, ok := arg.run(in).(T)
		if !ok {
			return nil, false
		}
		values[i] = value
	}
	return values, true
}

func total1[A, R any](f func(A) R) overload {
	return partial1(func(a A) (R, bool) { return f(a), true })
}

func total2[A, B, R any](f func(A, B) R) overload {
	return partial2(func(a A, b B) (R, bool) { return f(a, b), true })
}

func variadic[A, R any](f func([]A) R) overload {
	o := signature[R](func(in input, args []*node) any {
		values, ok := runAll[A](in, args)
		if !ok {
			return nil
		}
		return f(values)
	}, reflect.TypeFor[A]())
	o.variadic = true
	return o
}

func (o overload) param(i int) reflect.Type { return o.params[min(i, len(o.params)-1)] }

// accepts lets a whole number stand for a fraction.
func (o overload) accepts(args []*node) bool {
	for i, arg := range args {
		if arg.kind != o.param(i) && (arg.kind != whole || o.param(i) != fraction) {
			return false
		}
	}
	return len(args) == len(o.params) || o.variadic && len(args) > 0
}

func (c *compiler) apply(op string, args ...*node) *node {
	if operators[op] == nil {
		return c.fail(fmt.Errorf("%s is not part of redsweep's expressions", op))
	}
	return c.choose(op, operators[op], args)
}

func (c *compiler) applyOne(op string, o overload, arg *node) *node {
	return c.choose(op, []overload{o}, []*node{arg})
}

// choose applies the first overload that accepts the arguments. That is the whole type check.
func (c *compiler) choose(op string, overloads []overload, args []*node) *node {
	at := slices.IndexFunc(overloads, func(o overload) bool { return o.accepts(args) })
	if at < 0 {
		return c.fail(fmt.Errorf("%s, in %s", mismatch(op, args), text.Brief(c.source)))
	}
	o := overloads[at]
	n := &node{kind: o.result, op: op, args: args, run: func(in input) any { return o.run(in, args) }}
	for i, arg := range args {
		n.facts |= arg.facts
		if arg.kind != o.param(i) {
			arg.widen()
		}
	}
	n.hasTime = slices.ContainsFunc(n.operands(), hasTime)
	if !c.scope.AnyUnits {
		c.checkUnits(n)
	}
	return n
}

// widen makes a fraction of a whole number.
func (n *node) widen() {
	run := n.run
	n.kind = fraction
	n.run = func(in input) any {
		value, ok := run(in).(int)
		return known(float64(value), ok)
	}
}

func mismatch(op string, args []*node) string {
	names := map[reflect.Type]string{truth: "true or false", whole: "a whole number", fraction: "a fraction", chars: "text"}
	var kinds []string
	for _, arg := range args {
		kinds = append(kinds, cmp.Or(names[arg.kind], "a list"))
	}
	message := fmt.Sprintf("mismatched types: cannot use %s with %s", op, cmp.Or(strings.Join(kinds, " and "), "nothing"))
	switch {
	case slices.Contains(kinds, "a list") || op == "a list" || op == "?:":
		return message + "; a list, the results of ?:, the two sides of == and the values of min() and max() must be all text or all numbers, and a list cannot be empty"
	case slices.Contains(kinds, "text"):
		return message + "; convert text with int() or float()"
	}
	return message
}
