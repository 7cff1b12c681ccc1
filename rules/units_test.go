package rules

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// The plans' now is 1800000000. Each filter has x for the key's data, and is right for data in seconds.
func TestUnitsAreCheckedWhateverSurroundsTheComparison(t *testing.T) {
	for _, where := range []string{
		"x < now - day", "now - day > x", "!(x >= now - day)", "x != now", "x + day < now", "now - x > day", "x - now < -day",
		"(now - x) / day > 1", "x * 1000 < (now - day) * 1000", "1000 * now - 1000 * x > day * 1000", "abs(now - x) > day",
		"x / now < 0.9999", "floor(x / day) < floor(now / day)", "max(x, 5) < now", "min(x, now) < now - day", "max(now - x, 0) > day",
		`x < date("2027-01-10")`, "x < (db == 0 ? now : 0)", "(x < now ? 1 : 0) == 1", "db == 1 || x < now", "x + length < now",
		"x < now - length", "float(x) < float(now)", "x not in [now, now - 1]",
	} {
		r := mustPlan(t, "CLEAN.RUN PREFIX k DEL WHERE "+text.Quote(regexp.MustCompile(`\bx\b`).ReplaceAllString(where, "int(value)"))).Rules[0]
		for data, skipped := range map[int64]bool{1790000000: false, 1790000000_000: true, 1790000000_000000: true, 20260101: true} {
			k := stringKey(fmt.Sprint(data))
			verdict := new(Judge).Decide(r, k)
			if verdict != Selected || (k.Skip.Guard == safeguard.Units) != skipped || (k.Edit.Op == action.OpNone) != skipped {
				t.Errorf("%s on %d: the verdict is %d, with %+v", where, data, verdict, k.Decision)
			}
		}
	}
}

func TestALongDurationHidesNoWrongUnits(t *testing.T) {
	for _, where := range []string{
		"int(value) + 3*365*day*1000 < now*1000",
		"(int(value) + 5*365*day*1000) / 1000 < now",
		"now*1000 - int(value) > length * 365*day*1000",
	} {
		r := mustPlan(t, "CLEAN.RUN PREFIX k DEL WHERE "+text.Quote(where)).Rules[0]
		for value, want := range map[string]safeguard.Set{"1800000000": safeguard.Units, "1500000000000": 0} {
			k := stringKey(value)
			new(Judge).Decide(r, k)
			if k.Skip.Guard != want || (k.Edit.Op == action.OpUnlink) != (want == 0) {
				t.Errorf("%s on %s: %+v", where, value, k.Decision)
			}
		}
	}
}

func TestDurationsAndMarkersAreNoWrongUnits(t *testing.T) {
	for where, value := range map[string]string{
		"int(value) < now":                              "0",
		"float(value) > now":                            "9999999999",
		"date(value) < now - day":                       "1970-01-02",
		"date(value) + length < now":                    "2020-01-02",
		`int(value) < now - date("2020-01-01")`:         "60",
		"now - int(value) > 1700000000":                 "60",
		"int(value) > day && now > 5":                   "90000",
		"int(value) < now / day":                        "20000",
		"int(value) < (now - day) * 1000 - length * 10": "1790000000000",
	} {
		k := stringKey(value)
		new(Judge).Decide(mustPlan(t, "CLEAN.RUN PREFIX k DEL WHERE "+text.Quote(where)).Rules[0], k)
		if k.Edit.Op != action.OpUnlink {
			t.Errorf("%s on %s: %+v", where, value, k.Decision)
		}
	}
}

func stringKey(value string) *Key {
	k := &Key{Name: "k", Facts: fact.Facts{Type: "string", Value: value, Length: 3}}
	k.Got(fact.Type|fact.Value|fact.Length, true)
	return k
}
