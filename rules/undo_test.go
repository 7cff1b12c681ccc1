package rules

import "testing"

func TestACommandMentionsANameInAnyForm(t *testing.T) {
	names, err := ParseNames([]string{"PREFIX", "user:zoë's:", "match", "*:42"})
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]bool{
		`CLEAN.RUN KEY "user:zoë's:cart" DEL`:         true,
		`CLEAN.RUN MATCH * WHERE 'key == "a:42"' DEL`: true,
		`CLEAN.RUN PREFIX a WHERE 'it was cut sh...`:  true,
		`CLEAN.RUN PREFIX user: DEL`:                  false,
	} {
		if names.Mentioned(line) != want {
			t.Errorf("%s: want %t", line, want)
		}
	}
}
