package keylist

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/text"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// drain returns a spool's entries, and closes it.
func drain(t *testing.T, s *Spool) (all []string) {
	defer s.Close()
	for number := range s.Pages() {
		all = append(all, must(s.Page(number))...)
	}
	if int64(len(all)) != s.Len() {
		t.Errorf("Len is %d, with %d entries", s.Len(), len(all))
	}
	return all
}

func utf16(order unicode.Endianness, file string) string {
	return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(file))
}

var goodLists = map[string][]string{
	"":                                      nil,
	"\ufeff\r\n \t\n":                       nil,
	"a\nb":                                  {"a", "b"},
	"\ufeffa\r\n\r\nb\r\n":                  {"a", "b"},
	"b\na\n\"b\"\n1) \"a\"\n":               {"b", "a"},
	"* \\n ?\n# c\n'q'\n12\n1)x\n{\"a\":1}": {`* \n ?`, "# c", "'q'", "12", "1)x", `{"a":1}`},
	` 9) "a\x00\xff\n"` + "\n" + `10) "\"\\ "`: {"a\x00\xff\n", `"\ `},
	`""`:       {""},
	"é\u200d雪": {"é\u200d雪"},
	utf16(unicode.LittleEndian, "é\r\n雪\r\n"): {"é", "雪"},
	utf16(unicode.BigEndian, "é\n雪"):          {"é", "雪"},
}

func TestLists(t *testing.T) {
	for file, want := range goodLists {
		list, err := ReadList(strings.NewReader(file))
		if err != nil {
			t.Errorf("%q: %v", file, err)
		} else if got := drain(t, list); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", file, got, want)
		}
	}
}

func TestAListThatCannotBeReadAsWrittenNamesTheLine(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		`"open`:                      "never closed",
		`"a","b"`:                    "follows the closing quote",
		`2) 1) "a"`:                  "numbered as by redis-cli",
		"a ":                         "a space",
		"  a":                        "a space",
		"a\u00a0":                    "a space",
		"\u200ba":                    "invisible",
		"a\tb":                       "control character",
		"a\rb":                       "a CR stands alone",
		"a\x00b\x00":                 "control character",
		"caf\xe9":                    "not UTF-8",
		"\"caf\xe9\"":                "not UTF-8",
		"\ufeffjoined":               "control character",
		banner:                       "redsweep apply",
		strings.Repeat("x", maxLine): "at most 8 MB",
	} {
		_, err := ReadList(strings.NewReader("fine\n\n" + line + "\nfine too\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q at line 3", text.Brief(line), err, want)
		}
	}
}

func TestRepeatsAreDroppedFromAListThatTakesSeveralLooks(t *testing.T) {
	t.Parallel()
	const different = entriesPerLook - 1000
	spool := must(newSpool(t.TempDir()))
	for i := range different + 2000 {
		name := fmt.Sprint(i % different)
		if err := spool.add(name, name); err != nil {
			t.Fatal(err)
		}
	}
	if err := spool.finish(); err != nil {
		t.Fatal(err)
	}
	names := drain(t, spool)
	if len(names) != different || names[0] != "0" || names[different-1] != fmt.Sprint(different-1) {
		t.Errorf("%d names, from %s to %s", len(names), names[0], names[len(names)-1])
	}
}

func FuzzList(f *testing.F) {
	for file := range goodLists {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		list, err := ReadList(strings.NewReader(file))
		if err != nil {
			return
		}
		names, quoted := drain(t, list), ""
		for _, name := range names {
			quoted += `"` + strings.ReplaceAll(fmt.Sprintf("% #x", name), " ", "") + "\"\n"
		}
		quoted = strings.ReplaceAll(quoted, "0x", `\x`)
		if again := drain(t, must(ReadList(strings.NewReader(quoted)))); !slices.Equal(again, names) {
			t.Errorf("%q became %q", names, again)
		}
	})
}

var sampleHead = Head{
	Command: rules.Named{Form: rules.Clean, Words: []string{"RULE", "*", "ARG", "id", "4 2"}},
	Rules: []rules.Named{
		{Name: "erase", Form: rules.Clean, Words: []string{"PREFIX", "u:<id>", "LREM", "0", "DRY"}, Args: []string{"id"}},
		{Name: "try", Form: rules.Enforce, Words: []string{"PREFIX", "é\n", "MAX", "1d"}, DryRun: true},
	},
	Listed: true, DB: 3, Upstream: sweep.Identity{Addresses: []string{"db:6379"}, IDs: []string{"abc"}},
	Now: time.UnixMilli(1_800_000_000_123).In(must(time.LoadLocation("Asia/Tokyo"))),
}

func deletions(names ...string) (changes []sweep.Change) {
	for _, name := range names {
		changes = append(changes, sweep.Change{Name: name, Effects: []sweep.Effect{{Op: action.OpUnlink}}})
	}
	return changes
}

func planOf(t testing.TB, changes ...sweep.Change) string {
	path := filepath.Join(t.TempDir(), "plan")
	draft := must(NewDraft(path))
	defer draft.Close()
	draft.Head = sampleHead
	for _, change := range changes {
		draft.Add(change)
	}
	if err := draft.Save(); err != nil {
		t.Fatal(err)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("the folder has %v", files)
	}
	return string(must(os.ReadFile(path)))
}

func TestAPlanAsItIsWritten(t *testing.T) {
	trim := sweep.Effect{Rule: "cap", Op: action.OpTrim, Removed: 1200, Elements: []string{"a", "b\n\x1b", "c", "d", "e", "f"}}
	got := planOf(t, append(deletions("d", "a b", "d"),
		sweep.Change{Name: "c", Effects: []sweep.Effect{trim, {Rule: "ttl", Op: action.OpExpire, TTL: 25 * time.Hour}}},
		sweep.Change{Name: "b", Effects: []sweep.Effect{{Op: action.OpTrim, Removed: 1, Empties: true, Elements: []string{"last"}}}},
		sweep.Change{Name: "a", Effects: []sweep.Effect{{Op: action.OpPersist}}},
	)...)
	// Plans that users hold must keep their seal.
	want := banner + `
plan      1
command   CLEAN.RUN RULE '*' ARG id '4 2'
rule      erase CLEAN.RUN PREFIX 'u:<id>' LREM 0 DRY
args      id
rule      try ENFORCE.TTL PREFIX "é\n" MAX 1d DRY
source    keys
upstream  db:6379
ids       abc
database  3
time      2027-01-15T17:00:00.123+09:00 Asia/Tokyo
seal      f8105c05eb3568217e0719e4

'a b'  # delete
a  # remove the TTL
b  # remove 1 element, and so the key: last
c  # cap: remove 1,200 elements: a, b\n\x1b, c, d, e, ...; ttl: expire in 1d1h
d  # delete
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

var oddNames = []string{"", " ", "#", "# x", "a#b", "seal", "\"", "'", `\`, `a\'`, "a\r\nb", "\xff\x00", "\ufeff", "\ufffd", "é", "e\u0301", "\u00a0", "1) \"a\""}

func TestAPlanSurvivesEditors(t *testing.T) {
	plan := planOf(t, deletions(oddNames...)...)
	crlf := strings.ReplaceAll(plan, "\n", "\r\n")
	for editor, file := range map[string]string{
		"none":          plan,
		"Notepad":       "\ufeff" + crlf,
		"PowerShell":    utf16(unicode.LittleEndian, crlf),
		"no blank line": strings.TrimSpace(strings.ReplaceAll(plan, "\n\n", "\n")),
		"tabs":          strings.ReplaceAll(strings.ReplaceAll(plan, "  ", "\t"), "\n", " \n\t"),
		"remarks":       strings.ReplaceAll(plan, "delete\n", "delete, d'accord \xe9\n#spared  # delete\n"),
	} {
		head, keys, err := ReadPlan(strings.NewReader(file))
		if err != nil {
			t.Fatalf("%s: %v", editor, err)
		}
		if !reflect.DeepEqual(*head, sampleHead) {
			t.Errorf("%s: the head is %+v", editor, *head)
		}
		if got := drain(t, keys); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(oddNames))) {
			t.Errorf("%s: the keys are %q", editor, got)
		}
	}
}

func TestADamagedPlanIsRefused(t *testing.T) {
	plan := planOf(t, deletions("key:123", "é")...)
	for _, c := range []struct{ old, new, want string }{
		{plan, "", "not a plan"},
		{plan, "key:1\n", "line 1: this is not a plan"},
		{plan, banner + "\n" + sampleHead.fields(), "not a plan"},
		{plan, plan + plan, "line 17: 'plan      1' is not a name followed by #"},
		{"plan      1", "plan 2", "format 2"},
		{"'4 2'", "43", "has been changed"},
		{"args      id\n", "", "has been changed"},
		{"source    keys\n", "", "has been changed"},
		{"database  3", "database 4", "has been changed"},
		{"db:6379", "other:6379", "has been changed"},
		{"00.123", "00.124", "has been changed"},
		{"Asia/Tokyo", "UTC", "set TZ"},
		{"Asia/Tokyo", "Mars", "not known"},
		{"23  # delete\né  # delete\n", "2", "line 14: key:12 is not a name followed by #"},
		{"key:123  #", "// key:123  #", "line 14"},
		{"key:123  #", "'key:123  #", "line 14: a quote is never closed"},
		{"\né", "\n\xe9", "line 15: the name \"\\xe9\" is not in UTF-8"},
	} {
		_, _, err := ReadPlan(strings.NewReader(strings.Replace(plan, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestADraftReplacesOnlyAPlan(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for content, replaceable := range map[string]bool{"": true, planOf(t): true, "key:1\n": false, "rules: []\n": false} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := checkReplaceable(path); (err == nil) != replaceable {
			t.Errorf("%q: %v", content, err)
		}
	}
	if _, err := NewDraft(filepath.Dir(path)); err == nil {
		t.Error("a folder would be replaced")
	}
}

func FuzzAnyNameSurvivesAPlan(f *testing.F) {
	for _, name := range oddNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		effect := sweep.Effect{Rule: name, Op: action.OpTrim, Elements: []string{name}}
		_, keys, err := ReadPlan(strings.NewReader(planOf(t, sweep.Change{Name: name, Effects: []sweep.Effect{effect}})))
		if err != nil {
			t.Fatal(err)
		}
		if got := drain(t, keys); !slices.Equal(got, []string{name}) {
			t.Errorf("%q became %q", name, got)
		}
	})
}

func FuzzPlan(f *testing.F) {
	f.Add(planOf(f, deletions(oddNames...)...))
	f.Fuzz(func(t *testing.T, file string) {
		head, keys, err := ReadPlan(strings.NewReader(file))
		if err != nil {
			return
		}
		drain(t, keys)
		if head.Seal() != sampleHead.Seal() {
			t.Errorf("another head was accepted: %+v", head)
		}
	})
}
