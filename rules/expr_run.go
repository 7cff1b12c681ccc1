package rules

import (
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm/runtime"
	"github.com/tidwall/gjson"
)

// exprValue is expr's own type for a value.
type exprValue = any

// run evaluates an expression. It is not known if a fact is still wanted, or was not there.
func (j *Judge) run(e *expression) (result exprValue, known bool) {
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

var exprFunctions = []expr.Option{
	function("key", func(j *Judge, _ []exprValue) string { return j.key.Name }),
	function("db", func(j *Judge, _ []exprValue) int { return j.key.DB }),
	function("type", func(j *Judge, _ []exprValue) string { j.need(FactType); return j.key.Type }),
	function("persistent", func(j *Judge, _ []exprValue) bool { ttl, _ := j.ttl(); return ttl == NoTTL }),
	function("ttl", func(j *Judge, _ []exprValue) float64 {
		ttl, ok := j.ttl()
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
	function("json", jsonPath, new(func(any, string, string) string)),
	function("group", func(j *Judge, args []exprValue) string { return args[0].(*capture).in(j, j.key.Name) },
		new(func(any, any) string)),
	function("capture", func(j *Judge, args []exprValue) string { return args[1].(*capture).in(j, args[0].(string)) },
		new(func(any, string, any) string)),
	function("date", func(j *Judge, args []exprValue) int { return args[1].(*dates).parse(j, args[0].(string)) },
		new(func(any, string, any) int)),
	function("int", toInt, new(func(any, any) int)),
	function("float", func(j *Judge, args []exprValue) float64 {
		value := toFloat(args[0])
		if text, ok := args[0].(string); ok && !strings.ContainsAny(text, "xX_") {
			if parsed, err := strconv.ParseFloat(text, 64); err == nil {
				value = parsed
			}
		}
		j.there(!math.IsNaN(value) && !math.IsInf(value, 0))
		return value
	}, new(func(any, any) float64)),
	function("replace", func(j *Judge, args []exprValue) string {
		text, old, with := args[0].(string), args[1].(string), args[2].(string)
		if !j.there(len(with) <= len(old) || len(text)+strings.Count(text, old)*len(with) <= bigBytes) {
			return ""
		}
		return strings.ReplaceAll(text, old, with)
	}, new(func(any, string, string, string) string)),
	function("slice", slice, new(func(any, string, int, int) string)),
	function("arithmetic", func(j *Judge, args []exprValue) exprValue {
		value, err := arithmetic(args[0].(string), args[1], args[2])
		j.there(err == nil)
		return value
	}, new(func(any, string, any, any) any)),
}

// slice is unknown past the end of the text, where expr's own gives what there is.
func slice(j *Judge, args []exprValue) string {
	text, from, to := []rune(args[0].(string)), args[1].(int), args[2].(int)
	if to == math.MaxInt {
		to = len(text)
	}
	if from < 0 {
		from += len(text)
	}
	if to < 0 {
		to += len(text)
	}
	if !j.there(0 <= from && from <= to && to <= len(text)) {
		return ""
	}
	return string(text[from:to])
}

// jsonPath gives a number as it is written, so that long ids keep every digit.
func jsonPath(j *Judge, args []exprValue) string {
	text := args[0].(string)
	// gjson's own check recurses without a limit, so one deep value would end the process.
	if !j.there(json.Valid([]byte(text))) {
		return ""
	}
	found := gjson.Get(text, args[1].(string))
	if j.there(found.Type != gjson.Null); found.Type == gjson.String {
		return found.Str
	}
	return found.Raw
}

type capture struct {
	re    *regexp.Regexp
	group int
}

func (c *capture) in(j *Judge, text string) string {
	at := c.re.FindStringSubmatchIndex(text)
	if !j.there(at != nil && at[2*c.group] >= 0) {
		return ""
	}
	return text[at[2*c.group]:at[2*c.group+1]]
}

var dateLayouts = []string{"20060102", time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", time.DateTime}

type dates struct {
	layouts []string
	in      *time.Location
}

func (d *dates) parse(j *Judge, text string) int {
	for _, layout := range d.layouts {
		if t, err := time.ParseInLocation(layout, text, d.in); err == nil {
			return int(t.Unix())
		}
	}
	j.there(false)
	return 0
}

func toInt(j *Judge, args []exprValue) int {
	switch v := args[0].(type) {
	case int:
		return v
	case string:
		n, err := strconv.Atoi(v)
		j.there(err == nil)
		return n
	}
	value := toFloat(args[0])
	j.there(math.Abs(value) < math.MaxInt64)
	return int(value)
}

// toFloat is NaN for what is not a number.
func toFloat(value exprValue) float64 {
	switch v := value.(type) {
	case int:
		return float64(v)
	case float64:
		return v
	}
	return math.NaN()
}

var operators = map[string]func(a, b exprValue) exprValue{
	"+": runtime.Add, "-": runtime.Subtract, "*": runtime.Multiply,
	"/":  func(a, b exprValue) exprValue { return runtime.Divide(a, b) },
	"^":  func(a, b exprValue) exprValue { return runtime.Exponent(a, b) },
	"**": func(a, b exprValue) exprValue { return runtime.Exponent(a, b) },
}

var errRange = errors.New("a number is out of range, or divided by zero")

func arithmetic(op string, a, b exprValue) (exprValue, error) {
	result := operators[op](a, b)
	switch v := result.(type) {
	case int:
		// Floats do not wrap, so a result that did is far from theirs.
		if math.Abs(toFloat(operators[op](toFloat(a), toFloat(b)))-float64(v)) > 1<<62 {
			return 0, errRange
		}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return 0, errRange
		}
	}
	return result, nil
}
