package format

import (
	"regexp"
	"strings"
	"testing"

	"github.com/redsweep/redsweep/rules"
)

// jsResults are what JavaScript gives when the clock says testNow.
var jsResults = map[string]string{
	"Date.now()":                             "1907755200000",
	"new Date().getTime() / 1000;":           "1907755200",
	"+new Date":                              "1907755200000",
	"new Date() - 5":                         "1907755199995",
	"1e15 / Date.now() * 0 + 1":              "1",
	"Date.now() - Date.now() % 86400000":     "1907712000000",
	"Math.floor(Date.now() / 1000) % 100000": "55200",
	"parseInt(-7 / 2, 10)":                   "-3",
	"Math.floor(-7 / 2)":                     "-4",
	"Math.ceil(7 / 2)":                       "4",
	"Math.round(-2.5)":                       "-2",
	"10 - (4 - 1)":                           "7",
	"12 / (2 * 3)":                           "2",
	"-(-3) * - 2":                            "-6",
	".5 + 0x10 + 07":                         "23.5",
	"1e20 + 1e-7":                            "1e+20",
	"'1e3'":                                  "1000",
	"'(-INF'":                                "(-inf",
	`"(" + 2 * 3`:                            "(6",
}

var jsRefused = []string{
	"", "now", "day", "2 ^ 3", "2 ** 3", "010", "1 | parseInt()", "1 < 2", "1 in [1]", "not 1", "true", "1, 2", "1--1", "`a`", "'a' + 'b'", `'\x41'`,
	"'(' + 1 + 2", "'(' + 3 - 2", "'5' * 2", "new Date() + 1", "parseInt(new Date())", "parseInt(10, 2)", "new Date(2020, 1, 1).valueOf()",
	"Date.now", "Date.now(1)", "_date - 1", "Math.random()", "Math.floor()", "process.exit(1)", "require('fs')", "int(1)", strings.Repeat("1+", 600) + "1",
}

func TestJavaScript(t *testing.T) {
	for source, want := range jsResults {
		value, err := translateJS(source)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		bound, _ := value.score()
		rule := Rule{Named: rules.Named{Name: "r", Form: rules.Clean, Words: []string{"MATCH", "k", "ZREMRANGEBYSCORE", bound, "0"}}}
		same(t, source, planned(t, rule).Words()[3], want)
	}
	for _, source := range jsRefused {
		if value, err := translateJS(source); err == nil {
			t.Errorf("%s became %v", source, value)
		}
	}
}

func TestJavaScriptRegex(t *testing.T) {
	for source, match := range map[string]string{
		`^a\/b\-\d+$`: "a/b-12", `\u00e9\x41`: "éA", `^(?<n>a)(?:b)\\A`: `ab\A`, `\[\]`: "[]", `[(?]`: "?",
	} {
		if re, err := translateRegex(source); err != nil || !re.MatchString(match) {
			t.Errorf("%s does not match %s: %v", source, match, err)
		}
	}
	for _, source := range []string{`a(?=b)`, `(?<!a)b`, `(a)\1`, `(a)\12`, `\Aa`, `a\z`, `\pL`, `\Qa\E`, `\x{41}`, `[[:alpha:]]`, `[]a]`, `[^]a]`, `(?i)a`, `\ud83d`} {
		if _, err := translateRegex(source); err == nil || !strings.Contains(err.Error(), "cannot translate") {
			t.Errorf("%s: %v", source, err)
		}
	}
}

// FuzzJavaScript checks that nothing but arithmetic on the clock gets into an expression.
func FuzzJavaScript(f *testing.F) {
	for source := range jsResults {
		f.Add(source)
	}
	for _, source := range jsRefused {
		f.Add(source)
	}
	arithmetic := regexp.MustCompile(`^(now|int|floor|ceil|e[+-]|[\d. ()+\-*/%])+$`)
	f.Fuzz(func(t *testing.T, source string) {
		_, _ = translateRegex(source)
		value, err := translateJS(source)
		if err != nil || value.kind == jsText || value.kind == jsInfinite {
			return
		}
		if !arithmetic.MatchString(value.text) || strings.Count(value.text, "(") != strings.Count(value.text, ")") {
			t.Errorf("%q became %q", source, value.text)
		}
	})
}
