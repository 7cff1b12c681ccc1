package expr

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/tidwall/gjson"
)

// functions can neither loop nor grow their input much.
var functions = map[string][]overload{
	"int":    {total1(same[int]), partial1(parseWhole), partial1(truncate)},
	"float":  {partial1(finite), partial1(func(s string) (float64, bool) { return finite(parseFloat(s, "xX_")) })},
	"string": {total1(same[string]), total1(strconv.Itoa), total1(strconv.FormatBool), partial1(formatFraction)},

	"abs":   {total1(func(n int) int { return max(n, -n) }), total1(math.Abs)},
	"ceil":  {total1(math.Ceil)},
	"floor": {total1(math.Floor)},
	"round": {total1(math.Round)},
	"log2":  {partial1(func(x float64) (float64, bool) { return finite(math.Log2(x)) })},
	"min":   {variadic(slices.Min[[]int]), variadic(slices.Min[[]float64])},
	"max":   {variadic(slices.Max[[]int]), variadic(slices.Max[[]float64])},

	"len":         {total1(utf8.RuneCountInString), total1(count[string]), total1(count[int]), total1(count[float64]), total1(count[bool])},
	"upper":       {changeCase(strings.ToUpper)},
	"lower":       {changeCase(strings.ToLower)},
	"trim":        {total1(strings.TrimSpace), total2(strings.Trim)},
	"trimPrefix":  trimming(strings.TrimPrefix),
	"trimSuffix":  trimming(strings.TrimSuffix),
	"hasPrefix":   {total2(strings.HasPrefix)},
	"hasSuffix":   {total2(strings.HasSuffix)},
	"indexOf":     {search(strings.Index)},
	"lastIndexOf": {search(strings.LastIndex)},
	"split":       splitting(strings.SplitN),
	"splitAfter":  splitting(strings.SplitAfterN),
	"replace":     {partial3(replace)},
	"fromBase64":  {partial1(fromBase64)},
}

func count[T any](list []T) int { return len(list) }

func parseWhole(s string) (int, bool) {
	n, err := strconv.Atoi(s)
	return n, err == nil && n != math.MinInt
}

func truncate(x float64) (int, bool) { return int(x), math.Abs(x) < math.MaxInt64 }

func formatFraction(x float64) (string, bool) { return strconv.FormatFloat(x, 'f', -1, 64), isExact(x) }

// changeCase takes only UTF-8, because Go gives all other bytes one and the same character.
func changeCase(change func(string) string) overload {
	return partial1(func(s string) (string, bool) { return change(s), utf8.ValidString(s) })
}

func trimming(trim func(s, part string) string) []overload {
	return []overload{total2(trim), total1(func(s string) string { return trim(s, " ") })}
}

func splitting(split func(s, separator string, most int) []string) []overload {
	return []overload{
		total2(func(s, separator string) []string { return split(s, separator, -1) }),
		partial3(func(s, separator string, most int) ([]string, bool) { return split(s, separator, most), true }),
	}
}

// search counts characters, as len and slices do, and has no -1 to be taken for a position.
func search(find func(s, part string) int) overload {
	return partial2(func(s, part string) (int, bool) {
		at := find(s, part)
		return utf8.RuneCountInString(s[:max(0, at)]), at >= 0
	})
}

func replace(s, old, with string) (string, bool) {
	if len(with) > len(old) && len(s)+strings.Count(s, old)*len(with) > fact.BigBytes {
		return "", false
	}
	return strings.ReplaceAll(s, old, with), true
}

func fromBase64(s string) (string, bool) {
	decoded, err := base64.StdEncoding.DecodeString(s)
	return string(decoded), err == nil
}

// jsonAt gives a number as it is written, so that long ids keep every digit.
func jsonAt(document, path string) (string, bool) {
	// gjson's own check recurses without a limit, so one deep value would end the process.
	// It also starts at the first bracket, even one inside a string.
	if !json.Valid([]byte(document)) || gjson.Parse(document).Type != gjson.JSON {
		return "", false
	}
	found := gjson.Get(document, path)
	if found.Type == gjson.String {
		return found.Str, true
	}
	return found.Raw, found.Type != gjson.Null
}

// toFloat is NaN for what is not a number.
func toFloat(value any) float64 {
	switch v := value.(type) {
	case int:
		return float64(v)
	case float64:
		return v
	}
	return math.NaN()
}

// parseFloat is NaN for what is not a number, or has one of the refused characters.
func parseFloat(s, refused string) float64 {
	value, err := strconv.ParseFloat(s, 64)
	if err != nil || strings.ContainsAny(s, refused) {
		return math.NaN()
	}
	return value
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func finite(value float64) (float64, bool) { return value, isFinite(value) }

func isNumber(value any) bool { return !math.IsNaN(toFloat(value)) }

// isExact is false from 2^53 on, where neighbouring ids would all be the same fraction.
func isExact(value float64) bool { return math.Abs(value) < 1<<53 }
