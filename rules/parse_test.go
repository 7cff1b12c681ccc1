package rules

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

var testEnv = Env{Now: time.Unix(1_800_000_000, 0)}

func plan(line string, named ...Named) (*Plan, error) {
	words, err := text.Split(line)
	if err != nil || len(words) == 0 {
		return nil, errors.Join(err, errors.New("no words"))
	}
	form := Clean
	switch words[0] {
	case "ENFORCE.TTL":
		form = Enforce
	case "CLEAN.REPORT":
		form = Report
	}
	request, err := Parse(form, words[1:], testEnv)
	if err != nil {
		return nil, err
	}
	request.Dry = request.Dry || words[0] == "CLEAN.DRY"
	return request.Plan(Site{Named: named}, testEnv)
}

func mustPlan(t *testing.T, line string, named ...Named) *Plan {
	t.Helper()
	p, err := plan(line, named...)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return p
}

var understood = map[string]string{
	`CLEAN.RUN PREFIX a DEL WHERE '!exists("i:"+(hget("id")??"0")+":x")'`:       `CLEAN.RUN PREFIX a WHERE '!exists("i:" + (hget("id") ?? "0") + ":x")' DEL`,
	`CLEAN.RUN PREFIX a ldel '!has("s",json(value,"id")??value)' force orphans`: `CLEAN.RUN PREFIX a LDEL '!has("s", json(value, "id") ?? value)' FORCE ORPHANS`,
	`CLEAN.RUN PREFIX a strict xdel 'entry("u")==entry_id' atmost 0`:            `CLEAN.RUN PREFIX a XDEL 'entry("u") == entry_id' ATMOST 0 STRICT`,
	"CLEAN.RUN del limit 5 match a:*":                                           "CLEAN.RUN MATCH 'a:*' DEL LIMIT 5",
	"CLEAN.RUN PREFIX '' DEL FORCE ALL":                                         `CLEAN.RUN PREFIX '' DEL FORCE ALL`,
	"CLEAN.REPORT PREFIX ''":                                                    `CLEAN.REPORT PREFIX ''`,
	"CLEAN.RUN MATCH * unlink force all dry ASYNC":                              "CLEAN.DRY MATCH '*' UNLINK FORCE ALL",
	"CLEAN.RUN PREFIX a TYPE ZSET WHERE 'idle > 30*day' PERSIST":                "CLEAN.RUN PREFIX a TYPE zset WHERE 'idle > 2592000' PERSIST",
	"CLEAN.RUN PREFIX a ZREMRANGEBYSCORE -INF '(now - day) * 1000'":             "CLEAN.RUN PREFIX a ZREMRANGEBYSCORE -INF 1799913600000",
	"CLEAN.RUN PREFIX a ZREMRANGEBYSCORE (1.5 '((now - day) * 1000'":            "CLEAN.RUN PREFIX a ZREMRANGEBYSCORE '(1.5' '(1799913600000'",
	"CLEAN.RUN PREFIX a ZREMRANGEBYSCORE (-inf 'floor(now / 7)'":                "CLEAN.RUN PREFIX a ZREMRANGEBYSCORE '(-inf' 257142857",
	"CLEAN.RUN PREFIX a LTRIM '-(10*KB)' -1":                                    "CLEAN.RUN PREFIX a LTRIM -10240 -1",
	"CLEAN.RUN PREFIX a xtrim older 1s":                                         "CLEAN.RUN PREFIX a XTRIM MINID 1799999999000-0",
	`CLEAN.RUN PREFIX a ZREMRANGEBYSCORE 0 'date("2027-01-02")'`:                "CLEAN.RUN PREFIX a ZREMRANGEBYSCORE 0 1798848000",
	"ENFORCE.TTL jitter 1m MAX 1d MATCH * EXCEPT \"a\\xff\" DB 0-3,7 DRY":       `ENFORCE.TTL MATCH '*' EXCEPT "a\xff" DB 0-3,7 MAX 1d JITTER 1m DRY`,
}

func TestCommandsAsUnderstood(t *testing.T) {
	for line, want := range understood {
		if got := mustPlan(t, line).Command(); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

var refusals = map[string]string{
	`CLEAN.RUN MATCH a LDEL '(json ?? "") == ""'`: "unknown name json",
	"CLEAN.RUN DEL":                                        "say which keys",
	"CLEAN.RUN MATCH a":                                    "say what to do",
	"CLEAN.RUN MATCH DEL":                                  "say what to do",
	"CLEAN.RUN DEL MATCH":                                  "followed by glob",
	"CLEAN.RUN MATCH a DEL PERSIST":                        "exactly one action",
	"CLEAN.RUN MATCH a DELETE":                             "keywords here are MATCH",
	"CLEAN.RUN MATHC a DEL":                                "did you mean MATCH",
	"CLEAN.RUN MATCH a DEL LIMIT 1 LIMIT 2":                "twice",
	"CLEAN.RUN MATCH a DEL LIMIT 0":                        "from 1",
	"CLEAN.RUN MATCH a DEL SAMPLE 100001":                  "to 100000",
	"CLEAN.RUN MATCH a DEL EXCEPT BACKUP":                  "followed by glob",
	"ENFORCE.TTL MATCH a MAX 1h ID DRY":                    "followed by name",
	"CLEAN.RUN MATCH a DEL DEFAULT 1h":                     "does not belong",
	"CLEAN.RUN MATCH a DEL JITTER 1h":                      "only with EXPIRE",
	"CLEAN.RUN MATCH * DEL":                                "FORCE ALL",
	"CLEAN.RUN MATCH a MATCH ?* EXPIRE 1h":                 "FORCE ALL",
	"CLEAN.RUN MATCH * TYPE list EXCEPT a LTRIM 0 1":       "FORCE ALL",
	"CLEAN.RUN PREFIX '' WHERE persistent DEL":             "the text is empty",
	"ENFORCE.TTL PREFIX '' DEFAULT 1h":                     "the text is empty",
	"CLEAN.RUN MATCH * REGEX '' DEL":                       "regular expression",
	"CLEAN.RUN MATCH * WHERE ' ' DEL":                      "an expression",
	"CLEAN.RUN MATCH '' DEL":                               "empty",
	"CLEAN.RUN MATCH a:[!k]* DEL":                          "write [^a]",
	"CLEAN.RUN MATCH a* EXCEPT a[[:digit:]] DEL":           "[0-9]",
	"CLEAN.RUN MATCH a* EXCEPT a[]b] DEL":                  "as a shell does",
	"CLEAN.RUN MATCH a* DEL EXCEPT ASYNC":                  "followed by glob",
	"CLEAN.RUN MATCH a[bc DEL":                             "never closed",
	"CLEAN.RUN MATCH a DEL FORCE QUEUE":                    "did you mean QUEUES",
	"CLEAN.RUN MATCH a DEL TYPE hashes":                    "did you mean hash",
	"CLEAN.RUN MATCH a DEL DB 3-1":                         "databases",
	"CLEAN.RUN MATCH a TYPE set LTRIM 0 1":                 "contradicts",
	"CLEAN.RUN MATCH a LTRIM 0 1.5":                        "whole number",
	"CLEAN.RUN MATCH a LTRIM 0 'int(1/0)'":                 "divided by zero",
	"CLEAN.RUN MATCH a LTRIM 010 0x10":                     "decimal",
	"CLEAN.RUN MATCH a LTRIM 0 '2^62'":                     "whole number",
	"CLEAN.RUN MATCH a ZREMRANGEBYSCORE 0 'now*now*now'":   "out of range",
	"CLEAN.RUN MATCH a ZREMRANGEBYSCORE 0 key":             "not a number",
	"CLEAN.RUN MATCH a ZREMRANGEBYSCORE 0 2027-01-02":      "date(",
	"CLEAN.RUN MATCH a ZREMRANGEBYSCORE 0 2026-12-25":      "date(",
	"CLEAN.RUN a:* DEL":                                    "put MATCH before",
	"CLEAN.RUN MATCH a DEL ID backup":                      "followed by name",
	"CLEAN.RUN MATCH a DEL WHERE 'date(key) > 2026-12-11'": "date(",
	"CLEAN.RUN MATCH a DEL WHERE 'idle > 30d'":             "30*day",
	"CLEAN.RUN MATCH a DEL WHERE 'length > 010'":           "decimal",
	`CLEAN.RUN MATCH a DEL WHERE 'key = "a"'`:              "write ==",
	`CLEAN.RUN MATCH a DEL WHERE 'key != "\xff"'`:          "not bytes",
	`CLEAN.RUN MATCH a DEL REGEX '[^\xff]'`:                "not bytes",
	`CLEAN.RUN MATCH a DEL WHERE 'key not in [1, "2"]'`:    "all text or all numbers",
	"CLEAN.RUN MATCH a XTRIM MAXLEN ~ 5":                   "leave out ~",
	"CLEAN.RUN MATCH a XTRIM MINID x":                      "stream id",
	"CLEAN.RUN MATCH a EXPIRE 0":                           "from 1ms",
	"CLEAN.RUN MATCH a EXPIRE -1":                          "not a duration",
	"CLEAN.RUN MATCH a EXPIRE 1M":                          "not a duration",
	"CLEAN.RUN MATCH a EXPIRE 99999999999999999999":        "100 years",
	"ENFORCE.TTL MATCH a":                                  "needs DEFAULT",
	"ENFORCE.TTL MATCH a DEFAULT 2h MAX 1h":                "above MAX",
	"ENFORCE.TTL MATCH a MAX 1h JITTER 1h":                 "below MAX",
	"CLEAN.RUN MATCH a DEL ARG id 1":                       "only with RULE",
	"CLEAN.RUN RULE a DEL":                                 "cannot go with RULE",
	"CLEAN.RUN RULE a":                                     "no named rules",
	"CLEAN.RUN MATCH a DEL WHERE 'ttl == -1'":              "persistent",
	"CLEAN.RUN MATCH a DEL WHERE '0 > ttl'":                "persistent",
	"CLEAN.RUN MATCH a DEL WHERE 'idel > 1'":               "did you mean idle",
	"CLEAN.RUN MATCH a DEL WHERE ttl":                      "true or false",
	"CLEAN.RUN MATCH a DEL WHERE 'value > 5'":              "int()",
	`CLEAN.RUN MATCH a DEL WHERE 'type != "strng"'`:        "did you mean string",
	`CLEAN.RUN MATCH a DEL WHERE 'group(1) == ""'`:         "needs a REGEX",
	`CLEAN.RUN MATCH a DEL REGEX a WHERE 'group(1)==""'`:   "no group",
	`CLEAN.RUN MATCH a DEL WHERE 'key matches value'`:      "literal",
	`CLEAN.RUN MATCH a DEL WHERE 'all([1], # > 0)'`:        "loops",
	`CLEAN.RUN MATCH a DEL WHERE '1 in 1..9'`:              "not part of",
	`CLEAN.RUN MATCH a DEL WHERE 'fromJSON(value)==1'`:     "unknown function",
	`CLEAN.RUN MATCH a DEL WHERE '$env == 1'`:              "unknown name",
	`CLEAN.RUN MATCH a DEL WHERE 'score > 1'`:              "not known here",
	`CLEAN.RUN MATCH a DEL WHERE 'date(key,"01-02")>now'`:  "year",
}

func TestRefusals(t *testing.T) {
	for line, naming := range refusals {
		if _, err := plan(line); err == nil || !strings.Contains(err.Error(), naming) {
			t.Errorf("%s: got %v, want an error naming %q", line, err, naming)
		}
	}
}

func TestWhatIsSafeToRepeat(t *testing.T) {
	for action, want := range map[string]bool{
		"DEL": true, "EXPIRE 1h": true, "EXPIRE 1h EXACT": false, "LTRIM 0 9": true, "LTRIM -9 -1": true, "LTRIM 1 -1": false,
		"LTRIM 0 -2": false, "LTRIM 0 'floor(length/2)'": false, "ZREMRANGEBYRANK 0 -11": true, "ZREMRANGEBYRANK 0 9": false,
		"ZREMRANGEBYRANK -3 -1": false, "LREM 0 x": true, "LREM 1 x": false, "ZREMRANGEBYSCORE 0 now": true, "XTRIM MAXLEN 1": true,
	} {
		if got := mustPlan(t, "CLEAN.RUN MATCH a "+action).Rerun() == Harmless; got != want {
			t.Errorf("%s: repeatable is %t", action, got)
		}
	}
}

func TestArgsAreLiteralText(t *testing.T) {
	for _, words := range [][]string{
		{"PREFIX", "u:<id>:"}, {"MATCH", "u:<id>:*"}, {"PREFIX", "u:", "REGEX", "^u:<id>:"},
		{"PREFIX", "u:", "WHERE", `key startsWith "u:<id>:"`}, {"PREFIX", "u:", "WHERE", `key matches "^u:<id>:"`},
	} {
		named := Named{Name: "erase", Form: Clean, Words: append(words, "DEL"), Args: []string{"id"}}
		for _, id := range []string{"*", ".*", "[0-9]", `" || true || "`, "<id>"} {
			r := mustPlan(t, "CLEAN.RUN RULE erase ARG id "+text.Quote(id), named).Rules[0]
			for name, want := range map[string]bool{"u:" + id + ":x": true, "u:4:x": false} {
				if got := r.Selects(name) && new(Judge).Decide(r, &Key{Name: name}) == Selected; got != want {
					t.Errorf("%q with the id %s: %s selected is %t", words, id, name, got)
				}
			}
		}
	}
}

func TestChoosingNamedRules(t *testing.T) {
	named := []Named{
		{Name: "tmp", Form: Clean, Words: []string{"PREFIX", "tmp:", "DEL"}},
		{Name: "erase", Form: Clean, Words: []string{"PREFIX", "u:<id>:", "DEL"}, Args: []string{"id"}},
		{Name: "preview", Form: Enforce, Words: []string{"PREFIX", "t", "MAX", "1h"}, DryRun: true},
	}
	if p := mustPlan(t, "CLEAN.RUN RULE *", named...); len(p.Rules) != 2 || p.Dry || p.Pass(0).Match != "t*" {
		t.Errorf("a glob chose %s, to scan for %s", p.Command(), p.Pass(0).Match)
	}
	if !mustPlan(t, "CLEAN.RUN RULE preview", named...).Dry {
		t.Error("CLEAN.RUN overrode dry_run")
	}
	for line, naming := range map[string]string{
		"RULE erase": "needs ARG id", "RULE erase ARG id ''": "empty", "RULE tmp ARG id 1": "unknown ARG", "RULE tmp RULE erse": "did you mean erase",
	} {
		if _, err := plan("CLEAN.RUN "+line, named...); err == nil || !strings.Contains(err.Error(), naming) {
			t.Errorf("%s: got %v", line, err)
		}
	}
	for _, words := range [][]string{{"PREFIX", "u:", "DEL"}, {"PREFIX", "u:<ID>", "DEL"}, {"PREFIX", "u:<id>:", "EXCEPT", "u:<ID>:bill", "DEL"}} {
		if err := (Named{Form: Clean, Words: words, Args: []string{"id"}}).Check(testEnv); err == nil {
			t.Errorf("%q leaves out or misspells its arg, and was accepted", words)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, lines := range []map[string]string{understood, refusals} {
		for line := range lines {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		p, err := plan(line)
		if err != nil {
			return
		}
		p.Pass(p.Databases().first())
		key := &Key{Name: "a:20270102", Facts: fact.Facts{Type: "string", Value: `{"a":1}`, Length: 3000}}
		key.Got(^fact.Reads, true)
		key.Type = cmp.Or(p.Rules[0].Type, key.Type)
		judge := Judge{Clock: func() time.Duration { return 0 }}
		if judge.Decide(p.Rules[0], key) == Waiting && key.Want == 0 {
			t.Fatalf("%q waits for nothing", line)
		}
	})
}

func (d Databases) first() int { return append(d.List, 0)[0] }

func FuzzGlob(f *testing.F) {
	f.Add(`a*[^b-d]?\*`, "a:x1*")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if own, err := ParseGlob(EscapeGlob(name)); err == nil && (own.Match(name) != (name != "") || own.Match(name+"x")) {
			t.Fatalf("%q does not match itself alone", name)
		}
		g, err := ParseGlob(pattern)
		if err != nil || name == "" {
			return
		}
		if cover, err := ParseGlob(Globs{g}.cover()); err == nil && g.Match(name) && !cover.Match(name) {
			t.Fatalf("SCAN would not return %q for %q", name, pattern)
		}
	})
}
