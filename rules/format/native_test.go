package format

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/viper"
	"golang.org/x/text/encoding/unicode"

	"github.com/redsweep/redsweep/rules/action"
)

var samples = []string{"redsweep.yaml", "redsweep.json", "redsweep.toml", "enforce-expire.yaml", "clean-redis.json"}

func TestThreeSyntaxesAgree(t *testing.T) {
	file, err := Read("testdata/redsweep.yaml", options)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "commands", commands(file), []string{
		`CLEAN.RUN MATCH '*:history' ZREMRANGEBYSCORE 0 'now - 30*day'`,
		`CLEAN.RUN PREFIX session: PREFIX login: EXCEPT 'session:admin:*' WHERE 'persistent && idle > 30*day' LIMIT 50000 BACKUP DEL`,
		`ENFORCE.TTL MATCH '*' DEFAULT 1d MAX 30d JITTER 1h DRY`,
		`CLEAN.RUN PREFIX 'user:<id>:' DEL`,
	})
	same(t, "schedule", file.Rules[0].Schedule, "0 3 * * *")
	same(t, "args", file.Rules[3].Args, []string{"id"})
	for name, want := range map[string]bool{"login:1": true, "session:1": true, "session:admin:1": false, "other": false} {
		same(t, name, planned(t, file.Rules[1]).Selects(name), want)
	}
	for _, name := range samples[1:3] {
		same(t, name, load(t, name, sample(t, name)), file)
	}
}

func TestSavedInOtherWays(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			out, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			return out
		}
	}
	bare, field := regexp.MustCompile(`(?m)(: | = )([\d_]+|true)([,}]|$)`), regexp.MustCompile(`\b(match|name|dry_run|max_ttl|keys|min|upstream)("?:| =)`)
	whole := regexp.MustCompile(`((port|expire|limit|max_clients|max_ttl|scan_count)"?(: | = )[\d_]+)\b`)
	for _, name := range samples {
		text := sample(t, name)
		for way, change := range map[string]func(string) string{
			"BOM":      func(s string) string { return "\ufeff" + s },
			"CRLF":     func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
			"UTF-16LE": utf16(unicode.LittleEndian),
			"UTF-16BE": utf16(unicode.BigEndian),
			"quoted": func(s string) string {
				return bare.ReplaceAllString(strings.ReplaceAll(s, "50_000", "50000"), `$1"$2"$3`)
			},
			"6379.0":    func(s string) string { return whole.ReplaceAllString(s, "$1.0") },
			"uppercase": func(s string) string { return field.ReplaceAllStringFunc(s, strings.ToUpper) },
		} {
			if change(text) == text {
				t.Errorf("%s does not change %s", way, name)
			}
			same(t, name+" "+way, load(t, name, change(text)), load(t, name, text))
		}
	}
	for _, name := range []string{"redsweep.json", "clean-redis.json"} {
		text := "// nightly\n" + strings.Replace(sample(t, name), ",\n", ", // why /* not */\n", 1) + ";\n"
		same(t, name+" with comments", load(t, "any.conf", text), load(t, name, sample(t, name)))
	}
}

func TestEveryRuleField(t *testing.T) {
	file := load(t, "f.yaml", `
rules:
  - &base
    name: all
    match: ["a:*", "b:*"]
    prefix: 007
    except: "a:keep"
    type: string
    regex: '\d$'
    where: >
      persistent
    db: 0-2
    jitter: 5m
    exact: yes
    limit: 9
    rate: 100
    load: 10%
    sample: 0
    backup: false
    force: [queues, BIG]
    action: EXPIRE 1h
  - {<<: *base, name: merged, limit: 1}
  - {name: fields, match: "*", default: 60, max: 1h, action: enforce.ttl, schedule: "@every 10m", args: []}
  - {name: escapes, match: a*, except: ["a, b"], action: SREM "member matches '\\\\d'"}
  - {name: dollars, regex: "^a${2}$", match: '$\{HOST}*', action: DEL}
`)
	const all = `CLEAN.RUN MATCH 'a:*' MATCH 'b:*' PREFIX 007 EXCEPT a:keep TYPE string REGEX '\d$' WHERE persistent DB 0-2 ` +
		`JITTER 5m EXACT LIMIT 9 RATE 100 LOAD 10% SAMPLE 0 FORCE queues FORCE BIG EXPIRE 1h`
	same(t, "commands", commands(file), []string{
		all, strings.Replace(all, "LIMIT 9", "LIMIT 1", 1),
		`ENFORCE.TTL MATCH '*' DEFAULT 60 MAX 1h`, `CLEAN.RUN MATCH 'a*' EXCEPT 'a, b' SREM "member matches '\\\\d'"`,
		`CLEAN.RUN MATCH '$\{HOST}*' REGEX '^a${2}$' DEL`,
	})
	for k, want := range map[*key]action.Op{
		{name: "0071", kind: "string"}: action.OpExpire, {name: "71", kind: "string"}: action.OpNone,
		{name: "a:1", kind: "hash"}: action.OpNone, {name: "b:1", kind: "string", ttl: 1e12}: action.OpNone,
	} {
		same(t, k.name, edit(t, file.Rules[0], *k).Op, want)
	}
}

func TestEverySetting(t *testing.T) {
	file := load(t, "f.yaml", `
upstream: rediss://${HOST}:6380/2
upstream_password: ${SECRET}
upstream_tls: {ca: ca.pem, cert: c.pem, key: k.pem, server_name: redis, insecure_skip_verify: "TRUE"}
listen: ":6390"
listen_tls: {ca: clients.pem, cert: l.pem, key: lk.pem}
metrics: ":9121"
state_dir: /var/lib/redsweep
backup_keep: 3600
timezone: UTC
max_clients: ${N}
protect: ["Config:*", "${HOST}:*", "$${HOST}"]
users:
  - {name: Ops, password: 0123, allow: ALL}
  - {name: app, password: "a$b$${N}${N}", allow: [read, rate]}
  - {name: default, allow: [read]}
`)
	want := Settings{
		Upstream: "rediss://cache.internal:6380/2", UpstreamPassword: "s3cr3t: #${x}",
		UpstreamTLS: UpstreamTLS{TLS{"ca.pem", "c.pem", "k.pem"}, "redis", true},
		Listen:      ":6390", ListenTLS: TLS{"clients.pem", "l.pem", "lk.pem"}, Metrics: ":9121",
		StateDir: "/var/lib/redsweep", BackupKeep: time.Hour, Timezone: time.UTC, MaxClients: 7,
		Users: []User{{"Ops", "0123", []string{"all"}}, {"app", "a$b${N}7", []string{"read", "rate"}}, {"default", "", []string{"read"}}},
	}
	v := viper.New()
	if err := v.MergeConfigMap(file.Given); err != nil {
		t.Fatal(err)
	}
	got, err := Resolve(v.Get)
	same(t, "error", err, nil)
	same(t, "settings", got, want)
	same(t, "protect", file.Protect.String(), "'Config:*' 'cache.internal:*' '${HOST}'")

	file = load(t, "f.toml", "protect = '$${N}'\nrules = []\n[upstream_tls]\nca = 'a'")
	same(t, "only what was set", file.Given, map[string]any{"upstream_tls": map[string]any{"ca": "a"}})
	same(t, "protect", file.Protect.String(), "'${N}'")
}

func TestTextIsDecodedAsInAFile(t *testing.T) {
	text := map[string]any{"backup_keep": "3600", "upstream_password": "0123", "max_clients": "010", "upstream_tls.insecure_skip_verify": "TRUE"}
	got, err := Resolve(func(key string) any { return text[key] })
	same(t, "error", err, nil)
	same(t, "settings", got, Settings{BackupKeep: time.Hour, UpstreamPassword: "0123", MaxClients: 10, UpstreamTLS: UpstreamTLS{InsecureSkipVerify: true}})
}

func TestBadRules(t *testing.T) {
	for fields, want := range map[string]string{
		"dryrun: true":                         "line 5: unknown field dryrun; did you mean dry_run?",
		"dry_run:":                             "line 5: dry_run: is empty",
		"dry_run: maybe":                       "line 5: dry_run: maybe is neither",
		"where: ''":                            "line 5: where: is empty",
		"where: ~":                             "line 5: where: is empty",
		"except: []":                           "line 5: except: is empty",
		"except: [a, '']":                      "line 5: except: is empty",
		"except: a:1*, a:2*":                   "line 5: except: has a comma or a space",
		"except:\n      a:1*\n      a:2*":      "line 5: except: has a comma or a space",
		"except: a:${HOST}*":                   "line 5: except: '${HOST}' is not replaced in a rule",
		"limit: 1.000":                         "line 5: limit: 1.000 is not a whole number",
		"LİMİT: 1":                             "line 5: unknown field",
		"limit:":                               "line 5: limit: is empty",
		"limit: 0":                             "line 5: limit: 0 is not a whole number",
		"type: [hash, set]":                    "line 5: type: takes one value",
		"type: hsah":                           "line 5: type: unknown type hsah; did you mean hash?",
		"where: idel > 5":                      "line 5: where: unknown name idel; did you mean idle?",
		"where: ! persistent":                  "line 5: where: YAML takes a leading !",
		"where: !persistent":                   "line 5: where: YAML takes a leading !",
		"except:\n      - a\n      - a[":       "line 7: except: the pattern",
		"except: *:x":                          "line 5",
		"MATCH: b*":                            "line 5: MATCH: is given twice; the first is on line 3",
		"async: true":                          "line 5: unknown field async",
		"schedule: often":                      "line 5: schedule: unknown schedule",
		"args: id":                             "line 2: rule r: the arg id is never used",
		"args: [id, id]":                       "line 5: args: takes up to",
		"jitter: 5m":                           "line 5: jitter: goes only with",
		"regex: \"\\e(\"":                      `\x1b`,
		"args: id\n    schedule: '@every 10m'": "line 6: schedule: a rule with args",
		"\n  - {name: r, match: b*, action: DEL}": "line 6: name: there is already a rule r, on line 2",
	} {
		refused(t, "f.yaml", "rules:\n  - name: r\n    match: a*\n    action: DEL\n    "+fields+"\n", want)
	}
	for rule, want := range map[string]string{
		"name: r, match: a*":                                     "action: is missing",
		"match: a*, action: DEL":                                 "name: is missing",
		"name: 'r*', match: a*, action: DEL":                     "name: must be",
		"name: r, action: DEL":                                   "rule r: say which keys",
		"name: r, match: '*', action: DEL":                       "match: this selects every key",
		`name: r, match: a*, action: SREM "member matches '\d'"`: "action: double quotes drop a backslash",
		"name: r, match: a*, action: DELL":                       "action: unknown keyword DELL; did you mean DEL?",
		"name: r, match: a*, action: ENFORCE_TTL MAX 1d":         "did you mean ENFORCE.TTL?",
		"name: r, match: a*, action: LREM 0, backup: true":       "action: LREM must be followed by",
		"name: r, match: a*, action: \"HDEL 'field == 1\"":       "action: a quote is never closed",
		"name: r, match: a*, limit: 5, action: DEL LIMIT 6":      "action: LIMIT is given twice",
	} {
		refused(t, "f.yaml", "rules:\n  - {"+rule+"}", "line 2", want)
	}
}

func TestBadSettings(t *testing.T) {
	for text, want := range map[string]string{
		"upstrem: x":                   "line 1: unknown field upstrem; did you mean upstream?",
		"upstream:":                    "upstream: is empty",
		"protect:":                     "protect: is empty",
		"protect: ['a[']":              "protect: the pattern",
		"protect: a:*,b:*":             "protect: has a comma",
		"users:":                       "users: is empty",
		"rules:":                       "rules: is empty",
		"timezone: Mars/Olympus":       "timezone: unknown time zone",
		"backup_keep: soon":            "backup_keep: soon is not a duration",
		"max_clients: 0":               "max_clients: 0 is not",
		"upstream_tls: true":           "upstream_tls: expected fields",
		"listen_tls: {server_name: x}": "unknown field server_name",

		"upstream_password: s3cr3t${MISSING}": "upstream_password: the environment variable MISSING is unset or empty",
		"upstream_password: s3cr3t${EMPTY}":   "variable EMPTY is unset or empty",
		"upstream_password: ${s3cr3t":         "write $${",
		"\nupstream_password: *s3cr3t":        "line 2: an alias with no anchor",
		"upstream_password: !s3cr3t":          "leading !",
		"upstream_password: [s3cr3t]":         "takes one value",
		"upstream_password: {s3cr3t}":         "takes one value",

		"users: [s3cr3t]": "users: expected fields",
		"users: [{name: a, password: x,s3cr3t, allow: all}]":                 "line 1: an unknown field;",
		"users: [{name: a, password:s3cr3t, allow: all}]":                    "line 1: an unknown field;",
		"users: [{name: a, allow: all}]":                                     "password: is missing",
		"users: [{name: default, password: '', allow: all}]":                 "password: is empty",
		"users: [{name: a, password: s3cr3t}]":                               "allow: is missing",
		"users: [{name: a, password: s3cr3t, allow: [raed]}]":                "allow: unknown allow word raed; did you mean read?",
		"users: [{name: default, allow: all}, {name: default, allow: read}]": "there is already a user default",
	} {
		refused(t, "f.yaml", text, want)
	}
}

func TestBadFiles(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, c := range [][3]string{
		{"f.yaml", "", "the file is empty"},
		{"f.yaml", "---\n# nothing\n", "the file is empty"},
		{"f.json", "{}", "the file is empty"},
		{"f.json", "[]", "the file is empty"},
		{"f.toml", "# nothing", "the file is empty"},
		{"f.yaml", "just words", "expected fields"},
		{"f.yaml", "listen: a\n---\nlisten: b\n", "line 3: a second YAML document"},
		{"f.yaml", "listen: a\n\tmetrics: b\n", "line 2"},
		{"f.yaml", "listen: a\nstate_dir: caf\xe9\n", "line 2: this is not UTF-8"},
		{"f.yaml", "- {name: r, match: a*, action: DEL}", `under "rules:"`},
		{"f.yaml", "listen:\u00a0a\nmetrics: b\n", "line 1 has a no-break space"},
		{"f.yaml", "```yaml\nlisten: a\n", "line 1: found character"},
		{"f.yaml", bomb, "too many values"},
		{"f.yaml", "rules: &a [*a]", "nested too deeply"},
		{"f.yaml", "rules: &a {<<: *a}", "nested too deeply"},
		{"f.yaml", strings.Repeat("- max_ttl: 1h\n", MaxRules+1), "at most 1000 rules"},
		{"f.json", "{\"listen\": \"a\",\n\"listen\": \"b\"}", "line 2: listen: is given twice"},
		{"f.json", "{\"listen\": \"a\"\n\n\"metrics\": \"b\"}", "line 3: bad JSON"},
		{"f.json", "{\"listen\": \"a\"}\n{\"listen\": \"b\"}", "line 2: bad JSON"},
		{"f.json", "{\n\"upstream_password\": s3cr3t}", "line 2: bad JSON: invalid character looking"},
		{"f.json", "{\"rules\": [\n{\"name\": \"r\", \"action\": \"DEL\",\n\"match\": null}]}", "line 3: match: is empty"},
		{"f.toml", "listen = 'a'\nlisten = 'b'", "line 2: listen: is given twice"},
		{"f.toml", "listen = 'a'\n\nupstream_password = s3cr3t\nmetrics = 'b'", "line 3: bad TOML"},
		{"f.toml", "[[rules]]\nname = 'r'\n[rules]\nname = 's'", "line 3: rules: is given twice"},
		{"f.toml", "[[rules]]\nname = 'r'\naction = 'DEL'\nmatch = [\n'a',\n'b[',\n]", "line 6: match: the pattern"},
		{"f.toml", "[[rules]]\nname = 'r'\ndryrun = true", "line 3: unknown field dryrun; did you mean dry_run?"},
	} {
		refused(t, c[0], c[1], c[2])
	}
}

func TestSizeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f.yaml")
	for size, ok := range map[int]bool{MaxBytes: true, MaxBytes + 1: false} {
		const start = "listen: a\n#"
		if err := os.WriteFile(path, []byte(start+strings.Repeat("x", size-len(start))), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path, options); (err == nil) != ok || !ok && !strings.Contains(err.Error(), "1 MB") {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
