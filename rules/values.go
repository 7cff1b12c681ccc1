package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	day         = 24 * time.Hour
	year        = 365 * day
	maxDuration = 100 * year
	maxDB       = 65535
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
	if total < float64(time.Millisecond) || total > float64(maxDuration) {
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
	if out == "" {
		return "0s"
	}
	return out
}

// ParseCount reads a whole number from least to most.
func ParseCount(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is not a whole number from %d to %d", Brief(text), least, most)
	}
	return n, nil
}

// Databases is a choice of databases. The zero value leaves the choice to the caller.
type Databases struct {
	All  bool
	List []int // ascending
}

// Chosen reports whether DB was said.
func (d Databases) Chosen() bool { return d.All || len(d.List) > 0 }

// Has reports whether db is among them.
func (d Databases) Has(db int) bool {
	_, found := slices.BinarySearch(d.List, db)
	return d.All || found
}

func parseDatabases(text string) (Databases, error) {
	if strings.EqualFold(text, "all") {
		return Databases{All: true}, nil
	}
	var list []int
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := ParseCount(strings.TrimSpace(from), 0, maxDB)
		last, errLast := ParseCount(strings.TrimSpace(to), first, maxDB)
		if errFirst != nil || errLast != nil || len(list) > maxDB {
			return Databases{}, fmt.Errorf("%s is not a choice of databases such as 3, 0-3,7 or ALL", Brief(text))
		}
		for db := first; db <= last; db++ {
			list = append(list, int(db))
		}
	}
	slices.Sort(list)
	return Databases{List: slices.Compact(list)}, nil
}

// types are the server's own, then those of the modules that Redis and Valkey bundle.
var types = []string{
	"string", "list", "set", "zset", "hash", "stream", "array", "vectorset",
	"ReJSON-RL", "TSDB-TYPE", "MBbloom--", "MBbloomCF", "CMSk-TYPE", "TopK-TYPE", "TDIS-TYPE", "bloomfltr",
}

// moduleType is the form that the server demands of a module's name for its type.
var moduleType = regexp.MustCompile(`^[A-Za-z0-9_-]{9}$`)

// typeAliases have that form, and are what people call the server's own types and encodings.
var typeAliases = map[string]string{
	"sortedset": "zset", "scoredset": "zset", "hashtable": "hash", "quicklist": "list", "arraylist": "list", "bitfields": "string",
}

// parseType reads the value of TYPE. It takes any module's type, because a wrong one selects nothing.
func parseType(word string) (string, error) {
	if i, err := oneOf("type", word, types); err == nil {
		return types[i], nil
	}
	meant := cmp.Or(typeAliases[strings.ToLower(word)], Slip(word, types))
	if meant == "" && moduleType.MatchString(word) {
		return word, nil
	}
	meant = cmp.Or(meant, Nearest(word, types))
	if meant != "" {
		return "", fmt.Errorf("unknown type %s; did you mean %s?", Brief(word), meant)
	}
	return "", fmt.Errorf("unknown type %s; use string, list, set, zset, hash, stream, or the nine characters that TYPE gives for a module's key", Brief(word))
}

func oneOf(kind, word string, valid []string) (int, error) {
	i := slices.IndexFunc(valid, func(name string) bool { return strings.EqualFold(name, word) })
	if i < 0 {
		return 0, UnknownWord(kind, word, valid)
	}
	return i, nil
}
