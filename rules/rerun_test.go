package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules/text"
)

func TestRerun(t *testing.T) {
	for list, want := range map[string]RerunEffect{
		"PREFIX k DEL":                    Harmless,
		"PREFIX k DEL LIMIT 5":            ExceedsLimit,
		"PREFIX k LTRIM 1 -1 LIMIT 5":     RewritesKeys,
		"PREFIX k DEL; PREFIX l LREM 1 x": RewritesKeys,

		"PREFIX k WHERE 'length == 0' DEL; PREFIX k DEFAULT 1h":           Harmless,
		"PREFIX k WHERE 'ttl < hour' DEL; PREFIX k DEFAULT 30m":           RewritesKeys,
		"PREFIX k DEFAULT 30m; PREFIX k WHERE 'ttl < hour' DEL":           Harmless,
		"PREFIX k WHERE 'ttl < hour' DEL; PREFIX l DEFAULT 30m":           Harmless,
		"PREFIX k WHERE 'ttl < hour' DEL; MATCH *x DEFAULT 30m":           RewritesKeys,
		"PREFIX k WHERE 'ttl < hour' DEL DB 1; PREFIX k DEFAULT 30m":      Harmless,
		"PREFIX k WHERE 'length < 10' DEL; PREFIX k LTRIM 0 4":            RewritesKeys,
		"PREFIX k TYPE set WHERE 'length < 10' DEL; PREFIX k LTRIM 0 4":   Harmless,
		"PREFIX k WHERE 'idle < 60' DEL; PREFIX k WHERE 'length > 9' DEL": RewritesKeys,

		"PREFIX k PERSIST; PREFIX k EXPIRE 1h":    RewritesKeys,
		"PREFIX k EXPIRE 1h; PREFIX k PERSIST":    RewritesKeys,
		"PREFIX k MAX 1h; PREFIX k DEFAULT 1d":    RewritesKeys,
		"PREFIX k MAX 1d; PREFIX k DEFAULT 1h":    Harmless,
		"PREFIX k DEFAULT 1h; PREFIX k EXPIRE 1d": Harmless,
	} {
		var site Site
		for i, line := range strings.Split(list, "; ") {
			rule := Named{Name: fmt.Sprint("r", i), Form: Clean}
			rule.Words, _ = text.Split(line)
			if strings.Contains(line, "DEFAULT") || strings.Contains(line, "MAX") {
				rule.Form = Enforce
			}
			site.Named = append(site.Named, rule)
		}
		env := Env{Now: time.Now()}
		request, _ := Parse(Clean, []string{"RULE", "*"}, env)
		plan, err := request.Plan(site, env)
		if err != nil {
			t.Fatalf("%s: %v", list, err)
		}
		if got := plan.Rerun(); got != want {
			t.Errorf("%s: got the effect %d, want %d", list, got, want)
		}
	}
}
