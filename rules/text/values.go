package text

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// MaxDuration is the longest duration that can be written.
	MaxDuration = 100 * year
	// MaxPattern is the most bytes in a glob or a regular expression.
	MaxPattern = 4096
)

var (
	durationForm = regexp.MustCompile(`^(\d+(\.\d+)?(ms|s|m|h|d|w|y))+$`)
	durationPart = regexp.MustCompile(`([\d.]+)(ms|s|m|h|d|w|y)`)
	units        = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day, "w": 7 * day, "y": year,
	}
)

// ParseDuration reads 500ms, 90s, 1h30m, 30d, 2w, 5y (of 365 days) or a bare number of seconds.
// Units are lower case only, because 1M reads as a month to some and a minute to others.
func ParseDuration(text string) (time.Duration, error) {
	full := text
	if strings.Trim(text, "0123456789") == "" {
		full += "s"
	}
	if !durationForm.MatchString(full) {
		return 0, fmt.Errorf("%s is not a duration; write a positive one such as 500ms, 90s, 15m, 1h30m, 30d, 2w, 5y or a number of seconds", Brief(text))
	}
	var total float64
	for _, part := range durationPart.FindAllStringSubmatch(full, -1) {
		n, _ := strconv.ParseFloat(part[1], 64) // too many digits give infinity, refused below
		total += n * float64(units[part[2]])
	}
	if total < float64(time.Millisecond) || total > float64(MaxDuration) {
		return 0, fmt.Errorf("the duration %s must be from 1ms to 100 years", Brief(text))
	}
	return time.Duration(total).Round(time.Millisecond), nil
}

// FormatDuration writes d so that ParseDuration reads it back.
func FormatDuration(d time.Duration) string {
	var out string
	for _, unit := range []string{"d", "h", "m", "s", "ms"} {
		if n := d / units[unit]; n > 0 {
			out += strconv.FormatInt(int64(n), 10) + unit
			d -= n * units[unit]
		}
	}
	return cmp.Or(out, "0s")
}

// ParseCount reads a whole number from least to most.
func ParseCount(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is not a whole number from %d to %d", Brief(text), least, most)
	}
	return n, nil
}

// Score writes a sorted set's score so that the server, or an expression, reads back the same number.
// From 2^63 on it keeps the exponent, since an expression would take the digits for an integer too large.
func Score(score float64) string {
	size := math.Abs(score)
	if size >= 1<<63 || size < 1e-6 {
		return strings.ToLower(strconv.FormatFloat(score, 'g', -1, 64))
	}
	return strconv.FormatFloat(score, 'f', -1, 64)
}

// ParseScore reads a score as the server does. Go would also take NaN, 1_000, and a number so small that it comes out as 0.
func ParseScore(text string) (float64, error) {
	score, err := strconv.ParseFloat(text, 64)
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	underflow := score == 0 && strings.ContainsAny(digits, "123456789")
	if err != nil || underflow || math.IsNaN(score) || strings.Contains(text, "_") {
		return 0, fmt.Errorf("%s is not a valid float; a score is a number, -inf or +inf", Brief(text))
	}
	return score, nil
}

// ParseRegex compiles a regular expression. It refuses those that would not find what they seem to.
func ParseRegex(text string) (*regexp.Regexp, error) {
	if text == "" || len(text) > MaxPattern {
		return nil, fmt.Errorf("a regular expression must have 1 to %d bytes", MaxPattern)
	}
	if strings.Contains(text, "\b") {
		return nil, errors.New(`between double quotes \b is a backspace; write \\b for the edge of a word`)
	}
	if err := CheckBytes(text); err != nil {
		return nil, err
	}
	return regexp.Compile(text)
}

var highByte = regexp.MustCompile(`\\(x[89a-fA-F][[:xdigit:]]|[23][0-7][0-7])`)

// CheckBytes refuses bytes that are no characters. Expressions and regular expressions would take \xff for ÿ, and so never find it.
func CheckBytes(text string) error {
	if !utf8.ValidString(text) || highByte.MatchString(text) {
		return errors.New("this takes characters, not bytes above 0x7f; select such names with MATCH and EXCEPT")
	}
	return nil
}
