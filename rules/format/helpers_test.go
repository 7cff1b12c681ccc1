package format

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

var (
	testNow = time.Date(2030, 6, 15, 12, 0, 0, 0, time.UTC) // 1907755200
	options = Options{
		Getenv:        environment(map[string]string{"SECRET": "s3cr3t: #${x}", "EMPTY": "", "HOST": "cache.internal", "N": "7"}),
		CheckSchedule: accepts("schedule", "0 3 * * *", "@every 10m"),
		CheckAccess:   accepts("allow word", "all", "read", "rate"),
	}
)

func environment(vars map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) { value, ok := vars[name]; return value, ok }
}

func accepts(kind string, valid ...string) func(string) error {
	return func(word string) error {
		for _, v := range valid {
			if v == word {
				return nil
			}
		}
		return text.Unknown(kind, word, valid)
	}
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t *testing.T, name, text string) *File {
	t.Helper()
	file, err := parse(name, []byte(text), options)
	if err != nil {
		t.Fatalf("%v\nin: %s", err, text)
	}
	return file
}

// refused checks for an error that holds each wanted part, and never the tests' password.
func refused(t *testing.T, name, text string, want ...string) {
	t.Helper()
	_, err := parse(name, []byte(text), options)
	if err == nil {
		t.Errorf("accepted: %.300s", text)
		return
	}
	for _, part := range append(want, name) {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%.300s\n gave: %v\n want: %s", text, err, part)
		}
	}
	if strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("a password is in: %v", err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func commands(file *File) (lines []string) {
	for _, rule := range file.Rules {
		lines = append(lines, rule.Command())
	}
	return lines
}

// planned is the rule as a job at testNow would have it.
func planned(t *testing.T, rule Rule) *rules.Rule {
	t.Helper()
	env := rules.Env{Now: testNow}
	request, err := rules.Parse(rules.Clean, []string{"RULE", rule.Name}, env)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := request.Plan(rules.Site{Named: []rules.Named{rule.Named}}, env)
	if err != nil {
		t.Fatal(err)
	}
	return plan.Rules[0]
}

// key is what a server would say of one key.
type key struct {
	name, kind string
	ttl        time.Duration // 0 is none
	fields     []string
}

// edit is what the rule would do to the key.
func edit(t *testing.T, rule Rule, of key) action.Edit {
	t.Helper()
	r, k := planned(t, rule), &rules.Key{Name: of.name}
	if !r.Selects(of.name) {
		return action.Edit{}
	}
	if k.Type, k.TTL, k.Length = of.kind, of.ttl.Milliseconds(), int64(max(len(of.fields), 100)); of.ttl == 0 {
		k.TTL = fact.NoTTL
	}
	k.Got(fact.Type|fact.TTL|fact.Length, true)
	var pairs fact.Reply
	for _, field := range of.fields {
		pairs.Items = append(pairs.Items, fact.Reply{Text: field}, fact.Reply{Text: "19990101"})
	}
	var judge rules.Judge
	for range 10 {
		switch judge.Decide(r, k) {
		case rules.Selected:
			return k.Edit
		case rules.Rejected, rules.Undecided:
			return action.Edit{}
		}
		for i := range k.Reads {
			k.Reads[i].Done, k.Reads[i].Reply = true, fact.Reply{Int: 1, Items: []fact.Reply{{Text: "0"}, pairs}}
		}
	}
	t.Fatalf("%s still wants facts %b", of.name, k.Want)
	return action.Edit{}
}
