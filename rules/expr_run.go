package rules

import (
	"strconv"

	"github.com/expr-lang/expr"
)

// exprValue is expr's own type for a value.
type exprValue = any

// run evaluates an expression. It is not known if a fact is still wanted, or was not there.
func (j *Judge) run(e *expression) (result exprValue, known bool) {
	j.readings = j.readings[:0]
	result, err := j.vm.Run(e.program, j)
	known = err == nil && !j.stopped()
	j.unknown = false
	return result, known
}

// stopped reports whether the result is already void. The program then runs on to its end with
// zero values and asks for nothing more, which is much cheaper than the panic that would stop it.
func (j *Judge) stopped() bool { return j.unknown || j.key.Want != 0 }

// there passes on whether something was there, and voids the result if not.
func (j *Judge) there(ok bool) bool {
	j.unknown = j.unknown || !ok
	return ok
}

func (j *Judge) test(e *expression) (yes, known bool) {
	result, known := j.run(e)
	return result == true, known
}

func (j *Judge) evaluate(n *number) (float64, bool) {
	if n.expr == nil {
		return n.value, true
	}
	result, known := j.run(n.expr)
	value := toFloat(result)
	return value, known && n.valid(value)
}

// bounds works out an action's two numbers. The edit rests on whatever they read.
func (j *Judge) bounds(a, b *number) (first, second float64, ok bool) {
	k := j.key
	before := k.used
	k.used = 0
	if first, ok = j.evaluate(a); ok {
		second, ok = j.evaluate(b)
	}
	k.Edit.Rests, k.used = k.used, k.used|before
	return first, second, j.there(ok)
}

// steady reads a fact that our own steps change, as it was before the first step.
func (j *Judge) steady(fact Fact, first int64, now *int64) int {
	if j.key.Progress.first.known&fact != 0 {
		return int(first)
	}
	j.there((fact != FactLength || j.need(FactType)) && j.need(fact) && j.key.Has(fact))
	return int(*now)
}

// function declares $name. Once the result is void it returns zero without calling fn.
func function[T any](name string, fn func(j *Judge, args []exprValue) T, signatures ...any) expr.Option {
	var zero exprValue = *new(T)
	if signatures == nil {
		signatures = []any{new(func(any) T)}
	}
	return expr.Function("$"+name, func(args ...exprValue) (exprValue, error) {
		if j := args[0].(*Judge); !j.stopped() {
			return fn(j, args[1:]), nil
		}
		return zero, nil
	}, signatures...)
}

// factFunctions give what is known of the key and the element.
var factFunctions = []expr.Option{
	function("key", func(j *Judge, _ []exprValue) string { return j.key.Name }),
	function("db", func(j *Judge, _ []exprValue) int { return j.key.DB }),
	function("type", func(j *Judge, _ []exprValue) string { j.need(FactType); return j.key.Type }),
	function("persistent", func(j *Judge, _ []exprValue) bool { ttl, _ := j.lifetime(); return ttl == NoTTL }),
	function("ttl", func(j *Judge, _ []exprValue) float64 {
		ttl, ok := j.lifetime()
		j.there(ok && ttl != NoTTL)
		return float64(ttl) / 1000
	}),
	function("idle", func(j *Judge, _ []exprValue) int {
		if j.key.Pretend.Touched && j.key.Progress.Steps == 0 {
			return 0
		}
		return j.steady(FactIdle, j.key.Progress.first.idle, &j.key.Idle)
	}),
	function("size", func(j *Judge, _ []exprValue) int { return j.steady(FactSize, j.key.Progress.first.size, &j.key.Size) }),
	function("length", func(j *Judge, _ []exprValue) int {
		n := j.steady(FactLength, j.key.Progress.first.length, &j.key.Length)
		if j.key.Progress.Steps == 0 {
			n -= int(j.key.Pretend.Removed)
		}
		return n
	}),
	function("value", func(j *Judge, _ []exprValue) string {
		value, ok := j.value()
		j.there(ok && j.key.Has(FactValue))
		return value
	}),
	function("hget", func(j *Judge, args []exprValue) string {
		reply, ok := j.read(2, "hget", j.key.Name, args[0].(string))
		j.there(ok && !reply.Null)
		return reply.Text
	}, new(func(any, string) string)),
	function("element", func(j *Judge, _ []exprValue) string { return j.element.name }),
	function("element_value", func(j *Judge, _ []exprValue) string { j.key.used |= FactRead; return j.element.detail }),
	function("element_score", func(j *Judge, _ []exprValue) float64 {
		j.key.used |= FactRead
		score, err := strconv.ParseFloat(j.element.detail, 64)
		j.there(err == nil)
		return score
	}),
}
