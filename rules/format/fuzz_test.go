package format

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/redsweep/redsweep/rules"
)

// FuzzRead checks that a file gives valid rules with names of their own, or one printable line of error.
func FuzzRead(f *testing.F) {
	for _, name := range samples {
		f.Add(sample(f, name), strings.HasSuffix(name, ".toml"))
	}
	f.Add("users: [&u {name: a, password: '${N}', allow: all}, {<<: *u, name: b}]\nlisten_tls: {ca: x}\n---\n", false)
	f.Add("upstream_tls.ca = 'a'\nusers = [{name = 'default', allow = ['all']}]\n[[keys]]\n[keys.action]\n", true)
	f.Fuzz(func(t *testing.T, text string, toml bool) {
		file, err := parse(map[bool]string{false: "f.yaml", true: "f.toml"}[toml], []byte(text), options)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("unprintable error %q", err)
			}
			return
		}
		seen := map[string]bool{"": true}
		for _, rule := range file.Rules {
			if err := rule.Check(rules.Env{Now: time.Now()}); err != nil || seen[rule.Name] {
				t.Errorf("accepted rule %q: %v", rule.Name, err)
			}
			seen[rule.Name] = true
		}
	})
}
