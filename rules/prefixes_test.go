package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPrefixes(t *testing.T) {
	p := NewPrefixes([]string{"user:4", "cache:", "user:", "cache:", "z"})
	if !slices.Equal(p, Prefixes{"cache:", "user:", "z"}) {
		t.Fatalf("got %q", p)
	}
	for name, want := range map[string]bool{"": false, "cache": false, "cache:": true, "cache;": false, "user:1": true, "v": false, "zz": true} {
		if p.Has(name) != want {
			t.Errorf("%q: want %t", name, want)
		}
	}
	if !p.Covers(Prefixes{"user:1", "z"}) || p.Covers(Prefixes{"user"}) || p.Covers(Prefixes{""}) || !(Prefixes{""}).Covers(p) {
		t.Error("Covers is wrong")
	}
	if two := (Prefixes{"a:1", "a:2", "b:1"}).Fewer(2); !slices.Equal(two, Prefixes{"a:", "b:"}) || p.Pass().Match != "*" {
		t.Errorf("got %q and %q", two, p.Pass().Match)
	}
	for pattern, want := range map[string]string{"*": "", `a\*b*`: "a*b", "a": "error", "*a": "error", "a?*": "error", "a*b*": "error", "": "error"} {
		got, err := ParsePrefix(pattern)
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", pattern, got, want)
		}
	}
}

func TestAUnionGivesEachPassWhatItsOwnScanWould(t *testing.T) {
	u := NewUnion([]*Pass{{Match: "u:1:*", Type: "set"}, {Match: "u:*:x"}, {Match: "u:1:*"}})
	if u.Match != "u:*" || u.Type != "" {
		t.Fatalf("it scans for %q of the type %q", u.Match, u.Type)
	}
	for name, want := range map[string][]int{"u:1:x": {0, 1, 2}, "u:2:x": {1}, "u:1:y": {0, 2}, "u:2:y": nil} {
		var got []int
		u.Each(name, func(at int) { got = append(got, at) })
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestWhatMayBeLive(t *testing.T) {
	env := Env{Now: time.Now()}
	for lines, want := range map[string]string{
		"PREFIX a LTRIM 0 9; PREFIX a EXPIRE 1h":         "<nil>",
		"PREFIX a PERSIST; PREFIX b EXPIRE 1h":           "<nil>",
		"PREFIX a PERSIST; PREFIX ab EXPIRE 1h":          "hear each other's writes",
		"PREFIX a WHERE ttl<60 DEL; PREFIX a EXPIRE 30s": "hear each other's writes",
		"PREFIX a LTRIM 1 -1":                            "safe to repeat",
		"PREFIX a EXPIRE 1h EXACT":                       "safe to repeat",
		"PREFIX a WHERE idle>5 DEL":                      "idle",
		"PREFIX a DEL LIMIT 5":                           "LIMIT",
		"PREFIX a DEL BACKUP":                            "BACKUP",
	} {
		var all []Named
		var err error
		for line := range strings.SplitSeq(lines, ";") {
			n := Named{Name: "r", Form: Clean, Words: strings.Fields(line), Live: DefaultLive}
			all, err = append(all, n), n.Check(env)
		}
		if err == nil {
			err = CheckTogether(all, env)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}
