package text

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"500ms": 500 * time.Millisecond, "300": 300 * time.Second, "1h30m": 90 * time.Minute, "1.5d": 36 * time.Hour, "2w": 14 * day} {
		got, err := ParseDuration(text)
		again, _ := ParseDuration(FormatDuration(got))
		if err != nil || got != want || again != want {
			t.Errorf("%s: got %s and %s, %v", text, got, again, err)
		}
	}
}

func FuzzQuote(f *testing.F) {
	f.Add("a b", "\xff'\"\\\n\x1b[2J")
	f.Add("", `\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		line := Join([]string{a, b})
		if got, err := Split(line); err != nil || !slices.Equal(got, []string{a, b}) || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' }) {
			t.Fatalf("%q and %q became %s, and then %q, %v", a, b, line, got, err)
		}
	})
}

func TestScores(t *testing.T) {
	for score, want := range map[float64]string{0: "0", 1.5: "1.5", 1799913600000: "1799913600000", 1e22: "1e+22", 1e-7: "1e-07", math.Inf(-1): "-inf", math.Inf(1): "+inf"} {
		if got := Score(score); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
