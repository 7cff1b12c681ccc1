package expr

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	not   = []overload{total1(func(a bool) bool { return !a })}
	and   = []overload{shortCircuit(false)}
	or    = []overload{shortCircuit(true)}
	power = []overload{onFractions(math.Pow)}
)

// operators lists the overloads for whole numbers before those for fractions, which would take them too.
var operators = map[string][]overload{
	"!": not, "not": not, "&&": and, "and": and, "||": or, "or": or, "^": power, "**": power,

	"+": {onWholes(add[int], add), onFractions(add), total2(add[string]), total1(same[int]), total1(same[float64])},
	"-": {onWholes(subtract[int], subtract), onFractions(subtract), total1(negate[int]), total1(negate[float64])},
	"*": {onWholes(multiply[int], multiply), onFractions(multiply)},
	"/": {onFractions(func(a, b float64) float64 { return a / b })},
	"%": {partial2(func(a, b int) (int, bool) { return a % cmp.Or(b, 1), b != 0 })},

	"==": equality(true),
	"!=": equality(false),
	"<":  ordering(func(order int) bool { return order < 0 }),
	"<=": ordering(func(order int) bool { return order <= 0 }),
	">":  ordering(func(order int) bool { return order > 0 }),
	">=": ordering(func(order int) bool { return order >= 0 }),
	"in": {
		total2(among[int]), total2(among[string]), total2(among[bool]),
		partial2(func(a float64, list []float64) (bool, bool) { return among(a, list), isExact(a) }),
		partial2(func(a float64, list []int) (bool, bool) { return a == math.Trunc(a) && among(int(a), list), isExact(a) }),
	},
	"contains":   {total2(strings.Contains)},
	"startsWith": {total2(strings.HasPrefix)},
	"endsWith":   {total2(strings.HasSuffix)},

	"?:":       {either[int](), either[float64](), either[string](), either[bool]()},
	"a list":   {variadic(same[[]int]), variadic(same[[]float64]), variadic(same[[]string]), variadic(same[[]bool])},
	"an index": {partial2(item[int]), partial2(item[float64]), partial2(item[string]), partial2(item[bool])},
	"a slice":  {partial3(slice)},
}

func same[T any](a T) T                      { return a }
func add[T int | float64 | string](a, b T) T { return a + b }
func subtract[T int | float64](a, b T) T     { return a - b }
func multiply[T int | float64](a, b T) T     { return a * b }
func negate[T int | float64](a T) T          { return 0 - a }
func among[T comparable](a T, list []T) bool { return slices.Contains(list, a) }

// onWholes has no answer where the result wraps: that of fractions does not, and is then far from it.
// Nothing gives the least integer, whose negation and abs() are itself.
func onWholes(exactly func(a, b int) int, roughly func(a, b float64) float64) overload {
	return partial2(func(a, b int) (int, bool) {
		result := exactly(a, b)
		return result, result != math.MinInt && math.Abs(roughly(float64(a), float64(b))-float64(result)) <= 1<<62
	})
}

func onFractions(f func(a, b float64) float64) overload {
	return partial2(func(a, b float64) (float64, bool) { return finite(f(a, b)) })
}

// shortCircuit does not run its right side if the left is decisive.
func shortCircuit(decisive bool) overload {
	return signature[bool](func(in input, args []*node) any {
		left := args[0].run(in)
		if left == nil || left == decisive {
			return left
		}
		return args[1].run(in)
	}, truth, truth)
}

func either[T any]() overload {
	return signature[T](func(in input, args []*node) any {
		switch args[0].run(in) {
		case true:
			return args[1].run(in)
		case false:
			return args[2].run(in)
		}
		return nil
	}, truth, reflect.TypeFor[T](), reflect.TypeFor[T]())
}

func equality(equal bool) []overload {
	return []overload{
		total2(func(a, b int) bool { return (a == b) == equal }),
		total2(func(a, b string) bool { return (a == b) == equal }),
		total2(func(a, b bool) bool { return (a == b) == equal }),
		partial2(func(a, b float64) (bool, bool) { return (a == b) == equal, isExact(a) }),
	}
}

// ordering has no answer for two texts that would go the other way as numbers, such as "9" and "30".
func ordering(holds func(order int) bool) []overload {
	return []overload{
		total2(func(a, b int) bool { return holds(cmp.Compare(a, b)) }),
		total2(func(a, b float64) bool { return holds(cmp.Compare(a, b)) }),
		partial2(func(a, b string) (bool, bool) {
			const notDecimal = "xX_eEnN"
			x, y := parseFloat(a, notDecimal), parseFloat(b, notDecimal)
			misleads := x < y && a > b || x > y && a < b
			return holds(cmp.Compare(a, b)), !misleads
		}),
	}
}

func fromEnd(at, length int) int {
	if at < 0 {
		return at + length
	}
	return at
}

func item[T any](list []T, at int) (none T, ok bool) {
	at = fromEnd(at, len(list))
	if at < 0 || at >= len(list) {
		return none, false
	}
	return list[at], true
}

// slice counts characters, and has no answer past the end of the text.
func slice(s string, from, to int) (string, bool) {
	n := utf8.RuneCountInString(s)
	if to == math.MaxInt {
		to = n
	}
	from, to = fromEnd(from, n), fromEnd(to, n)
	if from < 0 || from > to || to > n {
		return "", false
	}
	return s[offset(s, from):offset(s, to)], true
}

// offset is where a character starts. A byte that is not UTF-8 counts as one, and stays as it is.
func offset(s string, characters int) int {
	for at := range s {
		if characters == 0 {
			return at
		}
		characters--
	}
	return len(s)
}
