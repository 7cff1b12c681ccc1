package expr

import (
	"sync"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/redsweep/redsweep/rules/fact"
)

// value is expr's own type for one.
type value = any

// env is what a program runs on.
type env struct {
	key      fact.Reader
	element  Element
	unknown  bool      // it has asked for something that is not there
	lacking  bool      // the left of a ?? has found nothing
	kept     string    // what it found
	readings []reading // of the comparisons under way
	machine  vm.VM
}

var envs = sync.Pool{New: func() any { return new(env) }}

// run returns nil if a fact is still awaited, or something was not there.
func run(program *vm.Program, key fact.Reader, element Element) value {
	e := envs.Get().(*env)
	defer envs.Put(e)
	e.key, e.element, e.readings = key, element, e.readings[:0]
	e.unknown, e.lacking = false, false
	result, err := e.machine.Run(program, e)
	if err != nil || e.unknown {
		return nil
	}
	return result
}

// declare makes $name of a function that says whether it has an answer. Once one has none, the program runs
// on to its end with zero values and asks for nothing more, which is much cheaper than the panic that would stop it.
func declare[T any](name string, f func(e *env, args []value) (T, bool), signatures ...any) expr.Option {
	var zero value = *new(T)
	return expr.Function("$"+name, func(args ...value) (value, error) {
		e := args[0].(*env)
		if e.unknown {
			return zero, nil
		}
		result, known := f(e, args[1:])
		e.unknown = !known
		return result, nil
	}, signatures...)
}

func ofKey[T any](name string, f func(*env) (T, bool)) expr.Option {
	return declare(name, func(e *env, _ []value) (T, bool) { return f(e) }, new(func(any) T))
}

func of1[A, T any](name string, f func(A) (T, bool)) expr.Option {
	return declare(name, func(_ *env, args []value) (T, bool) { return f(args[0].(A)) }, new(func(any, A) T))
}

func of2[A, B, T any](name string, f func(A, B) (T, bool)) expr.Option {
	return declare(name, func(_ *env, args []value) (T, bool) { return f(args[0].(A), args[1].(B)) }, new(func(any, A, B) T))
}

func of3[A, B, C, T any](name string, f func(A, B, C) (T, bool)) expr.Option {
	return declare(name, func(_ *env, args []value) (T, bool) { return f(args[0].(A), args[1].(B), args[2].(C)) }, new(func(any, A, B, C) T))
}
