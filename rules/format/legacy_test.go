package format

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

func TestEnforceExpireFields(t *testing.T) {
	file := load(t, "f.yaml", `
- rule_name: carts
  client_name: sweeper
  dry_run: no
  redis_addr: "${HOST}:7000"
  redis_password: 0123
  redis_db: "2-4"
  tls: false
  tls_insecure_skip_verify: true
  scan_match: "cart:*"
  scan_count: 5_000
  scan_type: hash
  multiple_goroutines: true
  default_ttl: 1h0m0s
  max_ttl: 2.5h
  crash_on_scan_error: true
  add_random_ttl: 10m
  pipeline_batch_size: 300
`)
	rule := file.Rules[0]
	same(t, "command", rule.Command(), `ENFORCE.TTL MATCH 'cart:*' TYPE hash DB 2-4 DEFAULT 1h MAX 2h40m JITTER 10m`)
	same(t, "server", rule.Server, Server{"rediss://cache.internal:7000", "0123", true, "sweeper"})
	same(t, "legacy", rule.Legacy, Legacy{"carts[1/1]", true, true, 300, 5000, "cart:*", time.Hour, 150 * time.Minute})
	same(t, "page", rule.PageMax, 300)

	// The new TTLs lie where that tool puts them: from each setting up to the jitter above it.
	for i := range 50 {
		name := fmt.Sprint("cart:", i)
		for ttl, least := range map[time.Duration]time.Duration{0: time.Hour, 161 * time.Minute: 150 * time.Minute} {
			got := time.Duration(edit(t, rule, key{name: name, kind: "hash", ttl: ttl}).Millis) * time.Millisecond
			if got < least || got > least+10*time.Minute {
				t.Errorf("%s with TTL %v gets %v", name, ttl, got)
			}
		}
	}
	for _, k := range []key{{name: "cart:1", kind: "hash", ttl: 160 * time.Minute}, {name: "cart:1", kind: "list"}, {name: "other", kind: "hash"}} {
		same(t, k.name, edit(t, rule, k).Op, action.OpNone)
	}
}

func TestEnforceExpireEdges(t *testing.T) {
	for fields, want := range map[string]string{
		"max_ttl: 300": "MAX 5m",
		"max_ttl: 300, scan_match: '', redis_db: ''":         "MAX 5m",
		"max_ttl: 7d, default_ttl: 0s":                       "MAX 7d",
		"default_ttl: 1m, max_ttl: 0, add_random_ttl: 1h":    "DEFAULT 1m JITTER 1h",
		"default_ttl: 1m, max_ttl: 1m, add_random_ttl: 1h":   "DEFAULT 1m MAX 1h1m JITTER 1h",
		"default_ttl: 1m, add_random_ttl: 0s, scan_type: ''": "DEFAULT 1m",
		"default_ttl: 1m, dry_run: 'true', redis_password: ": "DEFAULT 1m DRY",
	} {
		rule := load(t, "f.yaml", "- {"+fields+"}").Rules[0]
		same(t, fields, rule.Command(), "ENFORCE.TTL MATCH '*' DB 0-15 "+want)
		same(t, fields, rule.Server, Server{})
	}
	// That tool deletes both of these keys.
	same(t, "no max_ttl", edit(t, load(t, "f.yaml", "- default_ttl: 1m").Rules[0], key{name: "a", kind: "string", ttl: time.Hour}).Op, action.OpNone)
	same(t, "no default_ttl", edit(t, load(t, "f.yaml", "- max_ttl: 1m").Rules[0], key{name: "a", kind: "string"}).Op, action.OpNone)

	for fields, want := range map[string]Server{
		"tls: true":                   {URL: "rediss://localhost:6379"},
		"redis_password: '${SECRET}'": {URL: "redis://localhost:6379", Password: "s3cr3t: #${x}"},
		"redis_addr: '[::1]:7000'":    {URL: "redis://[::1]:7000"},
		"redis_addr: ':7000'":         {URL: "redis://localhost:7000"},
		"redis_addr: /run/redis.sock": {URL: "unix:///run/redis.sock"},
	} {
		same(t, fields, load(t, "f.yaml", "- {max_ttl: 1h, "+fields+"}").Rules[0].Server, want)
	}
	for fields, want := range map[string]int{"scan_count: 0": 10_000, "scan_count: 50, pipeline_batch_size: -1": 50} {
		same(t, fields, load(t, "f.yaml", "- {max_ttl: 1h, "+fields+"}").Rules[0].PageMax, want)
	}
}

func TestEnforceExpireRefusals(t *testing.T) {
	for field, want := range map[string]string{
		"dryrun: true":                     "unknown field dryrun; did you mean dry_run?",
		"dry_run:":                         "dry_run: is empty",
		"redis_db: 3-1":                    "redis_db: DB:",
		"scan_type: hashes":                "did you mean hash?",
		"default_ttl: 2h":                  "default_ttl: is above max_ttl",
		"default_ttl: -1m":                 "default_ttl: -1m is not a duration",
		"default_ttl: 5us":                 "default_ttl: 5us is not a duration",
		"add_random_ttl: 2000000h":         "add_random_ttl: the duration",
		"scan_count: many":                 "scan_count: many is not",
		"client_name: two words":           "client_name:",
		"redis_addr: localhost":            "redis_addr: must be host:port",
		"redis_addr: localhost:70000":      "redis_addr: 70000 is not",
		"redis_addr: user:s3cr3t@host":     "redis_addr: must be host:port",
		"redis_addr: redis://:s3cr3t@h:1":  "redis_addr: must be host:port",
		"redis_password: vault::s3cr3t":    "redis_password: names a secret store",
		"redis_password: '#http::s3cr3t'":  "${VAR}",
		"redis_password: aws-s3:r:s3cr3t,": "names a secret store",
	} {
		refused(t, "f.yaml", "- max_ttl: 1h\n  "+field, "line 2", want)
	}
	refused(t, "f.yaml", "- {max_ttl: 0s, add_random_ttl: 1m}", "needs a default_ttl, a max_ttl or both")
}

func TestLegacyNamesBecomeUnique(t *testing.T) {
	var text string
	for _, name := range []string{"a", "a", "a-2", "", "a", "rule-04", "x*\\n"} {
		text += `- {max_ttl: 1h, rule_name: "` + name + "\"}\n"
	}
	var names []string
	all := load(t, "f.yaml", text).Rules
	for _, rule := range all {
		names = append(names, planned(t, rule).Name)
	}
	same(t, "names", names, []string{"a", "a-3", "a-2", "rule-04", "a-4", "rule-04-2", "x__"})
	same(t, "labels", []string{all[1].Legacy.Label, all[6].Legacy.Label}, []string{"a[2/7]", `"x*\n"[7/7]`})
}

func TestCleanRedisSample(t *testing.T) {
	file := load(t, "f.json", sample(t, "clean-redis.json")+";")
	same(t, "settings", file.Implied, map[string]any{"timezone": time.Local})
	same(t, "server", file.Rules[3].Server, Server{URL: "redis://127.0.0.1:6379"})
	same(t, "commands", commands(file), []string{
		`CLEAN.RUN MATCH '*:orders' REGEX '([0-9]{4}):*' WHERE 'int(group(1)) == 42' ZREMRANGEBYSCORE -inf 'int(now * 1000 / 1000) - 86400 * 7'`,
		`CLEAN.RUN MATCH game:winners LTRIM 0 9`,
		`CLEAN.RUN MATCH '*:totals' HDEL 'field matches "([0-9]{8})" && date(capture(field, "([0-9]{8})", 1)) * 1000 >= 0 && ` +
			`date(capture(field, "([0-9]{8})", 1)) * 1000 <= now * 1000 - 86400000 * 14'`,
		`CLEAN.RUN MATCH 'ticket:20??????:*' REGEX '([0-9]{8}):([0-9]{1,}):([a-z]+)' WHERE 'date(group(1)) * 1000 <= now * 1000 - 86400000 * 14 && ` +
			`int(group(2)) >= 1 && int(group(2)) <= 4 && group(3) == "closed"' EXPIRE 7200`,
	})
	same(t, "0042", edit(t, file.Rules[0], key{name: "0042:orders", kind: "zset"}).Args, []string{"zremrangebyscore", "0042:orders", "-inf", "1907150400"})
	for _, k := range []key{{name: "0043:orders", kind: "zset"}, {name: "no:orders", kind: "zset"}, {name: "0042:orders", kind: "list"}} {
		same(t, k.name, edit(t, file.Rules[0], k).Op, action.OpNone)
	}
	same(t, "fields are judged by name",
		edit(t, file.Rules[2], key{name: "a:totals", kind: "hash", fields: []string{"20300601", "20300602", "d20200101", "20201345", "total", "19600101"}}).Args,
		[]string{"hdel", "a:totals", "20300601", "d20200101"})
	for name, want := range map[string]int64{
		"ticket:20300101:1:closed": 7200_000, "ticket:20300101:04:closed": 7200_000, "ticket:20300101:5:closed": 0, "ticket:20300101:0:closed": 0,
		"ticket:20300101:1:open": 0, "ticket:20300614:1:closed": 0, "ticket:20300231:1:closed": 0, "ticket:20300101:x": 0,
	} {
		same(t, name, edit(t, file.Rules[3], key{name: name, kind: "set"}).Millis, want)
	}
	same(t, "a rerun", edit(t, file.Rules[3], key{name: "ticket:20300101:1:closed", kind: "set", ttl: time.Minute}).Op, action.OpNone)
}

func cleanFile(kind, action string) string {
	return fmt.Sprintf("{\"keys\": [{\"type\": %q, \"match\": \"k*\",\n\"action\": {%s}}]}", kind, action)
}

func TestCleanRedisActions(t *testing.T) {
	for _, c := range [][3]string{
		{"zset", `"style": "RANK", "min": 0, "max": "-(100 + 1)", "expire": 5`, "ZREMRANGEBYRANK 0 -101"},
		{"zset", `"style": "score", "min": "'(5'", "max": "'+inf'"`, "ZREMRANGEBYSCORE '(5' +inf"},
		{"zset", `"style": "score", "min": "-Infinity", "max": "'(' + (Date.now() - 1e3)"`, "ZREMRANGEBYSCORE -inf '(1907755199000'"},
		{"zset", `"style": "score", "min": "(1 + 2) * 3", "max": "25 / 2"`, "ZREMRANGEBYSCORE 9 12.5"},
		{"list", `"style": "trim", "min": "'-5'", "max": -1`, "LTRIM -5 -1"},
		{"list", `"style": "rem", "count": "-2", "value": "'it\\'s'", "min": ""`, `LREM -2 "it's"`},
		{"list", `"style": "rem", "count": 0, "value": "05"`, "LREM 0 5"},
		{"key", ``, "EXPIRE 900"},
		{"KEY", `"regex": "^k\\d+$", "attr": []`, `REGEX '^k\d+$' EXPIRE 900`},
		{"key", `"regex": "(.):(.*)", "attr": [{"matchType": "int", "min": "", "max": "Infinity"}, {"matchType": "string", "min": 1.5}]`,
			`REGEX '(.):(.*)' WHERE 'float(group(2)) == 1.5' EXPIRE 900`},
		{"hash", `"regex": "^[\\u4e00-\\u9fa5]"`, `HDEL 'field matches "^[\\x{4e00}-\\x{9fa5}]"'`},
	} {
		rule := load(t, "f.json", cleanFile(c[0], c[1])).Rules[0]
		same(t, c[1], text.Join(planned(t, rule).Words()), "MATCH 'k*' "+c[2])
	}
	rule := load(t, "f.json", `{"redis": {"port": "7000", "db": 2, "password": "${N}"}, "keys": [{"type": "key", "match": "k*", "action": {}}]}`).Rules[0]
	same(t, "server", rule.Server, Server{URL: "redis://localhost:7000", Password: "7"})
	same(t, "db", rule.Command(), "CLEAN.RUN MATCH 'k*' DB 2 EXPIRE 900")
}

func TestCleanRedisRefusals(t *testing.T) {
	attr := func(fields string) string { return `"regex": "(.)", "attr": [{` + fields + `}]` }
	for _, c := range [][3]string{
		{"hash", ``, "would empty every hash"},
		{"hash", `"regex": ""`, "regex: is empty"},
		{"key", `"expire": 0`, "expire: the duration 0"},
		{"key", `"expires": 5`, "did you mean expire?"},
		{"key", `"attr": [{"matchType": "int", "min": 1}]`, "attr: tests the groups of a regex"},
		{"key", `"regex": "(.)", "attr": null`, "attr: is empty"},
		{"key", `"regex": "(.)", "attr": [{"matchType": "int"}, {"matchType": "int"}]`, "attr: number 2 has no group"},
		{"key", attr(`"matchType": "dateStramp"`), "did you mean dateStamp?"},
		{"key", attr(`"matchType": "string", "min": ""`), "min: is empty"},
		{"key", attr(`"matchType": "string", "min": "closed"`), "min: cannot translate the JavaScript closed"},
		{"key", attr(`"matchType": "int", "max": "'5'"`), "max: must be a number"},
		{"key", attr(`"matchType": "int", "max": null`), "max: is empty"},
		{"key", attr(`"matchType": "int", "min": "Infinity"`), "min: must be a number"},
		{"key", `"regex": "("`, "regex: error parsing"},
		{"zset", `"min": 0, "max": 1`, "style: is missing"},
		{"zset", `"style": "trim", "min": 0, "max": 1`, "style: unknown value trim"},
		{"zset", `"style": "score", "min": 0`, "max: is missing"},
		{"zset", `"style": "score", "min": "", "max": 1`, "min: is empty"},
		{"zset", `"style": "score", "min": "'now'", "max": 1`, "min: now is not a score"},
		{"zset", `"style": "score", "min": 0, "max": "1/0"`, "divided by zero"},
		{"list", `"style": "trim", "min": 0, "max": "7/2"`, "not a usable whole number"},
		{"list", `"style": "trim", "min": 0, "max": "'+inf'"`, "max: must be a whole number"},
		{"list", `"style": "rem", "count": 0, "value": "Date.now()"`, "value: must be 'text'"},
	} {
		refused(t, "f.json", cleanFile(c[0], c[1]), "line 2", c[2])
	}
	refused(t, "f.json", cleanFile("set", ""), "type: unknown value set")
	refused(t, "f.json", `{"redis": {"host": "a"}}`, "keys: is missing")
	refused(t, "f.json", `{"redis": {"host": "s3cr3t@a"}, "keys": []}`, "host: is not a host name")

	everything := strings.Replace(cleanFile("key", ""), "k*", "*", 1)
	refused(t, "f.json", everything, "match: this selects every key", "--force ALL")
	if _, err := parse("f.json", []byte(everything), Options{Force: safeguard.All}); err != nil {
		t.Error(err)
	}
}

func TestScanExpire(t *testing.T) {
	read := func(line string) (Rule, error) {
		vars := map[string]string{}
		for pair := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(pair, "=")
			vars[name] = value
		}
		return ScanExpireRule(environment(vars))
	}
	for line, want := range map[string][2]string{
		"pattern=u:* ttl=60":                      {"MATCH 'u:*' EXPIRE 60 EXACT LIMIT 10", ""},
		"pattern=* ttl=60 limit=0 host=db":        {"MATCH '*' EXPIRE 60 EXACT", "redis://db:6379"},
		"pattern=u:* ttl=60 limit=3 port=7000":    {"MATCH 'u:*' EXPIRE 60 EXACT LIMIT 3", "redis://localhost:7000"},
		"pattern=u:* ttl=60 host=fd00::1 port=81": {"MATCH 'u:*' EXPIRE 60 EXACT LIMIT 10", "redis://[fd00::1]:81"},
	} {
		rule, err := read(line)
		if err != nil {
			t.Fatal(err)
		}
		same(t, line, [2]string{rule.Command(), rule.Server.URL}, [2]string{"CLEAN.RUN " + want[0] + " FORCE ALL", want[1]})
		same(t, "a shorter TTL is lengthened", edit(t, rule, key{name: "u:1", kind: "string", ttl: time.Second}).Millis, 60_000)
	}
	for line, want := range map[string]string{
		"ttl=1": "pattern: is missing", "pattern= ttl=1": "pattern: is empty", "pattern=a": "ttl: is missing", "pattern=a ttl=0": "ttl: EXPIRE:",
		"pattern=a ttl=1 limit=": "limit: is empty", "pattern=a ttl=1 limit=-1": "limit: -1 is not", "pattern=a ttl=1 port=x": "port: x is not",
	} {
		if _, err := read(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}
