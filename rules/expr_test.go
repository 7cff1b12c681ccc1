package rules

import (
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

func TestExpressions(t *testing.T) {
	for where, want := range map[string]Verdict{
		`group(1) == "20270102" && group("user") == "7"`:         Selected,
		`date(group(1)) == 1798848000`:                           Selected,
		`date("02/01/2027", "02/01/2006") == 1798848000`:         Selected,
		`date("2027-01-02T01:00:00+01:00") == 1798848000`:        Selected,
		`date("20270230") < now`:                                 Undecided,
		`group(3) != "x"`:                                        Undecided,
		`capture(key, ":(\\d)$") == "7"`:                         Selected,
		`capture(key, "(l)(o)", 2) == "o"`:                       Selected,
		`capture(key, "(z)") != "z"`:                             Undecided,
		`ttl > day`:                                              Undecided,
		`!(ttl > day)`:                                           Undecided,
		`ttl > day || true`:                                      Undecided,
		`persistent || ttl > day`:                                Selected,
		`!persistent && ttl > day`:                               Rejected,
		`json(value, "a.b") == "text"`:                           Selected,
		`json(value, "list.1") == "true"`:                        Selected,
		`json(value, "*") != ""`:                                 Undecided,
		`int(json(value, "a.b")) != 5`:                           Undecided,
		`float(json(value, "nan")) != 5`:                         Undecided,
		`float(json(value, "list.0")) == 1.5`:                    Selected,
		`int(json(value, "ns")) * 1000 < now`:                    Undecided,
		`int(json(value, "ns")) / 1000000000 < now + 1`:          Selected,
		`length / (length - 3) > 1`:                              Undecided,
		`split(key, ":")[9] != "x"`:                              Undecided,
		`upper(split(key, ":")[-3]) + "!" in ["LOG!", "x"]`:      Selected,
		`replace(key, "log", "x") startsWith "x:"`:               Selected,
		`key[4:8] == "2027" && key[-1:] == "7"`:                  Selected,
		`key[20:22] != "ab"`:                                     Undecided,
		`1.05 + 1e-05 > 1 && key != "2027-01-02 = 30d"`:          Selected,
		`indexOf(key, "#") < 5`:                                  Undecided,
		`key[:lastIndexOf(key, "#")] != "log"`:                   Undecided,
		`"é:a"[indexOf("é:a", ":") + 1:] == "a"`:                 Selected,
		`key[len(key) - 15:] != "x"`:                             Undecided,
		`key[-len("12"):] == ":7" && key[len(key) - 1:] == "7"`:  Selected,
		`split(key, ":")[length - 4] != "x"`:                     Undecided,
		`split(key, ":")[length - 1] == "7"`:                     Selected,
		`fromBase64("/w==")[:1] == fromBase64("/g==")[:1]`:       Rejected,
		`lower(fromBase64("/w==")) == lower(fromBase64("/g=="))`: Undecided,
		`log2(db) < 3`:                                           Undecided,
		`log2(db - 1) != 3`:                                      Undecided,
		`log2(length + 1) == 2`:                                  Selected,
		`length % db != 1`:                                       Undecided,
		`abs(int("-9223372036854775808")) < 10`:                  Undecided,
		`string(floor(now / 60)) + string(db) + string(persistent) == "300000000true"`: Selected,
		`float(json(value, "ns")) == 1800000000000000001`:                              Undecided,
		`int(json(value, "ns")) + 1 in [1.8e18]`:                                       Undecided,
		`(int(json(value, "ns")) + 1) / 1 == 1800000000000000000`:                      Undecided,
		`int(json(value, "ns")) + 1 == 1800000000000000001`:                            Selected,
		`length in [1.5, 3] && length / 2 == 1.5`:                                      Selected,
		`key not in [json(value, "a.b"), "x"]`:                                         Selected,
		`group("user") > "30"`:                                                         Undecided,
		`group("user") + "" > "30"`:                                                    Undecided,
		`group(1) < "20270103" && key > "a" && "1e5" < "200"`:                          Selected,
		`(persistent ? 0 : ttl) + 1 == 1 && max(0, length / 2) == 1.5`:                 Selected,
		`int(db > 0 ? 1 : (persistent ? 2 : ttl) * 2) == 4`:                            Selected,
		`json("\"[1]\"", "0") == "1"`:                                                  Undecided,
		`1 < length <= 3 && -(length * 2) == -6`:                                       Selected,
		`size * 2 == 4 || -(size + 1) == 2`:                                            Waiting,
		`2 ** length == 8 && length * 0.5 == 1.5 && -length - 1 == -4`:                 Selected,
		`int(json(value, "hits") ?? "7") == 7`:                                         Selected,
		`(json(value, "a.b") ?? hget("f")) == "text"`:                                  Selected,
		`(json(value, "x") ?? json(value, "y") ?? "z") == "z"`:                         Selected,
		`(json(value, "x") ?? json(value, "y")) != "z"`:                                Undecided,
		`(json(json(value, "x"), "y") ?? "z") == "z"`:                                  Selected,
		`(json(json(value, "a.b"), "y") ?? "z") == "z"`:                                Undecided,
		`json(value, "x") + (json(value, "y") ?? "z") == "z"`:                          Undecided,
		`(json(value, "x") ?? "a") + (json(value, "a.b") ?? "b") == "atext"`:           Selected,
		`has(key, "f")`:                    Undecided,
		`!exists("item:" + group("user"))`: Waiting,
		`!exists("log:20270102:8")`:        Undecided,
		`size > KB`:                        Waiting,
		`size > KB && db == 1`:             Rejected,
		`(length > 2 ? db : 5) == 0`:       Selected,
	} {
		r := mustPlan(t, `CLEAN.RUN PREFIX log: REGEX '(\d{8}):(?P<user>\d+)(x)?' DEL WHERE `+text.Quote(where)).Rules[0]
		key := &Key{Name: "log:20270102:7", Facts: fact.Facts{
			Type: "string", TTL: fact.NoTTL, Length: 3,
			Value: `{"a":{"b":"text"},"list":[1.5,true],"nan":"NaN","ns":1800000000000000000}`,
		}}
		key.Got(fact.Type|fact.TTL|fact.Length|fact.Value, true)
		if got := new(Judge).Decide(r, key); got != want {
			t.Errorf("%s: got the verdict %d, want %d", where, got, want)
		}
	}
}

func TestExpressionsThatWouldMislead(t *testing.T) {
	for where, naming := range map[string]string{
		`(ttl ?? 0) == 0`:                       "the left of ??",
		`(hget("n") ?? 0) == 0`:                 "must be text",
		`(hget("n") ?? length) == "0"`:          "all text or all numbers",
		`exists(key)`:                           "true of every key",
		`exists(length)`:                        "string",
		`entry("user") == "7"`:                  "XDEL",
		`(persistent ? "5" : 5) != 5`:           "all text or all numbers",
		`int(persistent ? "5" : 5) != 5`:        "all text or all numbers",
		`log2(key) != 1`:                        "cannot use",
		`int(value != 5 ? 1 : 0) == 1`:          "mismatched types",
		`key[value:] != ""`:                     "cannot use",
		`key not in []`:                         "cannot be empty",
		`key not in [["a"]]`:                    "cannot use",
		`split(key, ":") != ["a", "b"]`:         "all text or all numbers",
		`max(split(key, ":")) != 1`:             "all text or all numbers",
		`key not in (persistent ? [1] : ["a"])`: "all text or all numbers",
		`idle > week // 2 && persistent`:        "comment",
		`date(key) > 2026/12/25`:                "arithmetic",
		`date(key) > 25-12-2026`:                "arithmetic",
		`date(key) > 20261225`:                  "Unix time in seconds",
		`date(key) < (now - day) * 1000`:        "Unix time in seconds",
		`idle < now - day`:                      "an age",
		`indexOf(key, "a") == -1`:               "use contains",
		`ttl in [5, -1]`:                        "persistent",
		`key not matches "\bkeep\b"`:            "backspace",
		`json(value, "..0") != ""`:              "literal path",
		`1 < int(value) < 5`:                    "a < x && x < b",
		strings.Repeat("0<(", 60) + "true" + strings.Repeat("?1:0)<1", 60): "a < x && x < b",
	} {
		if _, err := plan("CLEAN.RUN MATCH a DEL WHERE " + text.Quote(where)); err == nil || !strings.Contains(err.Error(), naming) {
			t.Errorf("%s: got %v, want an error naming %q", where, err, naming)
		}
	}
}

func TestPrintedExpressionsKeepTheirBrackets(t *testing.T) {
	for _, where := range []string{
		`(key + value)[1:] == "a"`,
		`((key + "a")[1:] + "b")[:2] == "a"`,
		`(persistent ? key : value)[1:] == "a"`,
		`(-2) ^ length > 0 && (-0.5) ** length > 0`,
		`2 ^ length > -2 * length && key[1:] == split(key, ":")[0]`,
	} {
		line := "CLEAN.RUN MATCH a WHERE " + text.Quote(where) + " DEL"
		if got := mustPlan(t, line).Command(); got != line {
			t.Errorf("got %s\nwant %s", got, line)
		}
	}
}

func TestDatesAreInTheTimezone(t *testing.T) {
	env := Env{Location: time.FixedZone("east", 3600)}
	request, err := Parse(Clean, []string{"MATCH", "a", "ZREMRANGEBYSCORE", "0", `date("20270102")`}, env)
	if err != nil || request.rule.words[4] != "1798844400" {
		t.Fatalf("got %v, %v", request, err)
	}
}

func TestPrintedBoundsAreReadBack(t *testing.T) {
	for _, bound := range []string{"now * 1e9", "9.223372036854775e18", "2 ^ 63", "1e20", "-1e21", "1e300", "1e-7"} {
		line := mustPlan(t, "CLEAN.RUN MATCH a ZREMRANGEBYSCORE 0 "+text.Quote(bound)).Command()
		if again := mustPlan(t, line).Command(); again != line {
			t.Errorf("%s was read back as %s", line, again)
		}
	}
}

func TestFallbacksAndLookupsArePrintedAsTheyAreRead(t *testing.T) {
	for _, where := range []string{
		`(hget("a") ?? "x") == "x"`,
		`"x" == (hget("a") ?? "x") && persistent`,
		`"p" + (hget("a") ?? "x") + "q" == key`,
		`(hget("a") ?? ("x" + key)) == key`,
		`(hget("a") ?? (persistent ? "x" : "y")) == key`,
		`(hget("a") ?? hget("b") ?? "x")[1:] == key`,
		`(hget("a") ?? "x") not in ["x", "y"]`,
		`!((hget("a") ?? "x") matches "y")`,
		`(persistent ? (hget("a") ?? "x") : (hget("b") ?? "y")) == key`,
		`not exists("i:" + (json(value, "id") ?? key)) || !has("s", hget("a") ?? "")`,
	} {
		first := mustPlan(t, "CLEAN.RUN PREFIX k DEL WHERE "+text.Quote(where))
		again := mustPlan(t, first.Command())
		if again.Command() != first.Command() {
			t.Errorf("%s\nbecame %s\nand then %s", where, first.Command(), again.Command())
		}
	}
}

func TestUnitsAreCheckedThroughAFallback(t *testing.T) {
	for _, where := range []string{
		`int(json(value, "at") ?? "0") > now - day`,
		`int(json(value, "none") ?? json(value, "at")) > now - day`,
		`int(json(value, "at") ?? string(now)) > now - day`,
		`now - float(json(value, "at") ?? string(now)) < day`,
		`int(json(value, "none") ?? string(now * 1000)) > now - day`,
	} {
		key := &Key{Name: "k", Facts: fact.Facts{Type: "string", Value: `{"at":1700000000000}`}}
		key.Got(fact.Type|fact.Value, true)
		new(Judge).Decide(mustPlan(t, "CLEAN.RUN PREFIX k DEL WHERE "+text.Quote(where)).Rules[0], key)
		if key.Skip.Guard != safeguard.Units {
			t.Errorf("%s: got %+v", where, key.Decision)
		}
	}
}
