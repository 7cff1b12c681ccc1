package expr

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm/runtime"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/rules/fact"
)

// valueFunctions work on text and numbers, in place of expr's own. Each is total: it gives the true answer, or says that there is none.
var valueFunctions = []expr.Option{
	of1("int", toInt),
	of1("float", toFinite),
	of1("string", toText),
	declare("log2", func(_ *env, args []value) (float64, bool) { return finite(math.Log2(toFloat(args[0]))) },
		new(func(any, int) float64), new(func(any, float64) float64)),
	// Go gives all bytes that are not UTF-8 one and the same character.
	of1("upper", func(s string) (string, bool) { return strings.ToUpper(s), utf8.ValidString(s) }),
	of1("lower", func(s string) (string, bool) { return strings.ToLower(s), utf8.ValidString(s) }),
	of2("indexOf", search(strings.Index)),
	of2("lastIndexOf", search(strings.LastIndex)),
	of3("replace", replace),
	of2("capture", captured),
	of2("date", parseDate),

	// These stand for operators.
	of3("slice", slice),
	of1("position", func(at int) (int, bool) { return at, at >= 0 }),
	of1("exact", func(v value) (float64, bool) { return toFloat(v), isExact(toFloat(v)) }),
	of2("order", order),
	of3("int_arithmetic", arithmetic[int]),
	of3("float64_arithmetic", arithmetic[float64]),
}

// search counts characters, as len and slices do, and has no -1 to be taken for a position.
func search(find func(s, part string) int) func(s, part string) (int, bool) {
	return func(s, part string) (int, bool) {
		at := find(s, part)
		return utf8.RuneCountInString(s[:max(0, at)]), at >= 0
	}
}

func replace(s, old, with string) (string, bool) {
	if len(with) > len(old) && len(s)+strings.Count(s, old)*len(with) > fact.BigBytes {
		return "", false
	}
	return strings.ReplaceAll(s, old, with), true
}

// slice counts characters, and has no answer past the end of the text.
func slice(s string, from, to int) (string, bool) {
	n := utf8.RuneCountInString(s)
	if to == math.MaxInt {
		to = n
	}
	if from < 0 {
		from += n
	}
	if to < 0 {
		to += n
	}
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

// order has no answer for two texts that would go the other way as numbers, such as "9" and "30".
func order(a, b string) (int, bool) {
	const notDecimal = "xX_eEnN"
	x, y := parseFloat(a, notDecimal), parseFloat(b, notDecimal)
	misleads := x < y && a > b || x > y && a < b
	return cmp.Compare(a, b), !misleads
}

// jsonAt gives a number as it is written, so that long ids keep every digit.
func jsonAt(document, path string) (string, finding) {
	// gjson's own check recurses without a limit, so one deep value would end the process.
	// It also starts at the first bracket, even one inside a string.
	if !json.Valid([]byte(document)) || gjson.Parse(document).Type != gjson.JSON {
		return "", unreadable
	}
	result := gjson.Get(document, path)
	if result.Type == gjson.String {
		return result.Str, found
	}
	return result.Raw, foundIf(result.Type != gjson.Null)
}

type capture struct {
	re    *regexp.Regexp
	group int
}

func captured(s string, c *capture) (string, bool) {
	at := c.re.FindStringSubmatchIndex(s)
	if at == nil || at[2*c.group] < 0 {
		return "", false
	}
	return s[at[2*c.group]:at[2*c.group+1]], true
}

type dates struct {
	layouts  []string
	location *time.Location
}

func parseDate(s string, d *dates) (int, bool) {
	for _, layout := range d.layouts {
		if t, err := time.ParseInLocation(layout, s, d.location); err == nil {
			return int(t.Unix()), true
		}
	}
	return 0, false
}

// toText writes a number in full, where expr's own gives 3e+07.
func toText(v value) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case int:
		return strconv.Itoa(v), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return strconv.FormatFloat(toFloat(v), 'f', -1, 64), isExact(toFloat(v))
}

// toInt never gives the least integer, and nor does arithmetic: its negation and its abs() are itself.
func toInt(v value) (int, bool) {
	switch v := v.(type) {
	case int:
		return v, true
	case string:
		n, err := strconv.Atoi(v)
		return n, err == nil && n != math.MinInt
	}
	return int(toFloat(v)), math.Abs(toFloat(v)) < math.MaxInt64
}

func toFinite(v value) (float64, bool) {
	if s, ok := v.(string); ok {
		return finite(parseFloat(s, "xX_"))
	}
	return finite(toFloat(v))
}

// toFloat is NaN for what is not a number.
func toFloat(v value) float64 {
	switch v := v.(type) {
	case int:
		return float64(v)
	case float64:
		return v
	}
	return math.NaN()
}

// parseFloat is NaN for what is not a number, or has one of the refused characters.
func parseFloat(s, refused string) float64 {
	x, err := strconv.ParseFloat(s, 64)
	if err != nil || strings.ContainsAny(s, refused) {
		return math.NaN()
	}
	return x
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func finite(x float64) (float64, bool) { return x, isFinite(x) }

// isExact is false from 2^53 on, where neighbouring ids would all be the same fraction.
func isExact(x float64) bool { return math.Abs(x) < 1<<53 }

var operators = map[string]func(a, b value) value{
	"+": runtime.Add, "-": runtime.Subtract, "*": runtime.Multiply,
	"/":  func(a, b value) value { return runtime.Divide(a, b) },
	"^":  func(a, b value) value { return runtime.Exponent(a, b) },
	"**": func(a, b value) value { return runtime.Exponent(a, b) },
}

// arithmetic has no answer where expr's own would wrap or give infinity. Fractions do not wrap, so a result that did is far from theirs.
func arithmetic[T any](op string, a, b value) (T, bool) {
	result := operators[op](a, b)
	typed, ok := result.(T)
	if n, whole := result.(int); whole {
		roughly := toFloat(operators[op](toFloat(a), toFloat(b)))
		return typed, ok && n != math.MinInt && math.Abs(roughly-float64(n)) <= 1<<62
	}
	return typed, ok && isFinite(toFloat(result))
}
