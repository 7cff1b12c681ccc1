package rules

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm/runtime"
	"github.com/tidwall/gjson"
)

// valueFunctions work on text and numbers. Where there is no true answer, each makes the result unknown.
var valueFunctions = []expr.Option{
	function("json", jsonPath, new(func(any, string, string) string)),
	function("group", func(j *Judge, args []exprValue) string { return args[0].(*capture).in(j, j.key.Name) },
		new(func(any, any) string)),
	function("capture", func(j *Judge, args []exprValue) string { return args[1].(*capture).in(j, args[0].(string)) },
		new(func(any, string, any) string)),
	function("date", func(j *Judge, args []exprValue) int { return args[1].(*dates).parse(j, args[0].(string)) },
		new(func(any, string, any) int)),
	function("int", toInt, new(func(any, any) int)),
	function("float", func(j *Judge, args []exprValue) float64 {
		if text, ok := args[0].(string); ok {
			return j.finite(parseFloat(text, "xX_"))
		}
		return j.finite(toFloat(args[0]))
	}, new(func(any, any) float64)),
	function("log2", func(j *Judge, args []exprValue) float64 { return j.finite(math.Log2(toFloat(args[0]))) },
		new(func(any, int) float64), new(func(any, float64) float64)),
	function("string", toText, new(func(any, any) string)),
	caseFunction("upper", strings.ToUpper),
	caseFunction("lower", strings.ToLower),
	indexFunction("indexOf", strings.Index),
	indexFunction("lastIndexOf", strings.LastIndex),
	function("replace", func(j *Judge, args []exprValue) string {
		text, old, with := args[0].(string), args[1].(string), args[2].(string)
		if !j.there(len(with) <= len(old) || len(text)+strings.Count(text, old)*len(with) <= bigBytes) {
			return ""
		}
		return strings.ReplaceAll(text, old, with)
	}, new(func(any, string, string, string) string)),
	function("slice", slice, new(func(any, string, int, int) string)),
	function("position", func(j *Judge, args []exprValue) int { j.there(args[0].(int) >= 0); return args[0].(int) },
		new(func(any, int) int)),
	function("exact", exact, new(func(any, any) float64)),
	function("order", order, new(func(any, string, string) int)),
	arithmeticFunction[int]("int_arithmetic"),
	arithmeticFunction[float64]("float64_arithmetic"),
}

// arithmeticFunction has a type so that, while a fact is awaited, it gives a zero and not a nil that expr would panic on.
func arithmeticFunction[T int | float64](name string) expr.Option {
	return function(name, func(j *Judge, args []exprValue) T {
		value, err := arithmetic(args[0].(string), args[1], args[2])
		result, ok := value.(T)
		j.there(ok && err == nil)
		return result
	}, new(func(any, string, any, any) T))
}

// caseFunction takes only UTF-8, because Go gives all other bytes one and the same character.
func caseFunction(name string, change func(string) string) expr.Option {
	return function(name, func(j *Judge, args []exprValue) string {
		j.there(utf8.ValidString(args[0].(string)))
		return change(args[0].(string))
	}, new(func(any, string) string))
}

// indexFunction counts characters, as len and slices do, and has no -1 to be taken for a position.
func indexFunction(name string, find func(text, part string) int) expr.Option {
	return function(name, func(j *Judge, args []exprValue) int {
		text := args[0].(string)
		at := find(text, args[1].(string))
		if !j.there(at >= 0) {
			return 0
		}
		return utf8.RuneCountInString(text[:at])
	}, new(func(any, string, string) int))
}

// slice is unknown past the end of the text, where expr's own gives what there is.
func slice(j *Judge, args []exprValue) string {
	text, from, to := args[0].(string), args[1].(int), args[2].(int)
	n := utf8.RuneCountInString(text)
	if to == math.MaxInt {
		to = n
	}
	if from < 0 {
		from += n
	}
	if to < 0 {
		to += n
	}
	if !j.there(0 <= from && from <= to && to <= n) {
		return ""
	}
	return text[offset(text, from):offset(text, to)]
}

// offset is where a character starts. A byte that is not UTF-8 counts as one, and stays as it is.
func offset(text string, characters int) int {
	for at := range text {
		if characters--; characters < 0 {
			return at
		}
	}
	return len(text)
}

// order compares text. It is unknown for two numbers that would go the other way as numbers, such as "9" and "30".
func order(j *Judge, args []exprValue) int {
	a, b := args[0].(string), args[1].(string)
	const notDecimal = "xX_eEnN"
	byText, x, y := cmp.Compare(a, b), parseFloat(a, notDecimal), parseFloat(b, notDecimal)
	j.there(!(x < y && byText > 0) && !(x > y && byText < 0))
	return byText
}

// exact is a number that is tested for equality with a fraction. From 2^53 on, neighbouring ids would all be equal.
func exact(j *Judge, args []exprValue) float64 {
	value := toFloat(args[0])
	j.there(math.Abs(value) < 1<<53)
	return value
}

// jsonPath gives a number as it is written, so that long ids keep every digit.
func jsonPath(j *Judge, args []exprValue) string {
	text := args[0].(string)
	// gjson's own check recurses without a limit, so one deep value would end the process.
	// It also starts at the first bracket, even one inside a string.
	if !j.there(json.Valid([]byte(text)) && gjson.Parse(text).Type == gjson.JSON) {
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

// toText writes a number in full, where expr's own gives 3e+07.
func toText(j *Judge, args []exprValue) string {
	switch v := args[0].(type) {
	case string:
		return v
	case int:
		return strconv.Itoa(v)
	case bool:
		return strconv.FormatBool(v)
	}
	return strconv.FormatFloat(exact(j, args), 'f', -1, 64)
}

// toInt never gives the least integer, and nor does arithmetic: its negation and its abs() are itself.
func toInt(j *Judge, args []exprValue) int {
	switch v := args[0].(type) {
	case int:
		return v
	case string:
		n, err := strconv.Atoi(v)
		j.there(err == nil && n != math.MinInt)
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

// parseFloat is NaN for what is not a number, or has one of the refused characters.
func parseFloat(text, refused string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.ContainsAny(text, refused) {
		return math.NaN()
	}
	return value
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func (j *Judge) finite(value float64) float64 {
	j.there(isFinite(value))
	return value
}

var operators = map[string]func(a, b exprValue) exprValue{
	"+": runtime.Add, "-": runtime.Subtract, "*": runtime.Multiply,
	"/":  func(a, b exprValue) exprValue { return runtime.Divide(a, b) },
	"^":  func(a, b exprValue) exprValue { return runtime.Exponent(a, b) },
	"**": func(a, b exprValue) exprValue { return runtime.Exponent(a, b) },
}

var errRange = errors.New("a number is out of range, or divided by zero")

// arithmetic fails where expr's own would wrap or give infinity.
func arithmetic(op string, a, b exprValue) (exprValue, error) {
	result := operators[op](a, b)
	switch v := result.(type) {
	case int:
		// Floats do not wrap, so a result that did is far from theirs.
		if v == math.MinInt || math.Abs(toFloat(operators[op](toFloat(a), toFloat(b)))-float64(v)) > 1<<62 {
			return 0, errRange
		}
	case float64:
		if !isFinite(v) {
			return 0, errRange
		}
	}
	return result, nil
}
