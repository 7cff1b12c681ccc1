package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/redsweep/redsweep/rules"
)

const maxName = 128

// Read reads a file of any kind. Its errors name the file, the line and the field.
func Read(path string, o Options) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return parse(path, data, o)
}

func parse(path string, data []byte, o Options) (*File, error) {
	r := &reader{Options: o, path: path}
	file := &File{Given: map[string]any{}}
	switch root := r.tree(data); {
	case r.err != nil:
	case root.empty():
		r.failf(nil, "the file is empty")
	case root.shape == list:
		file.Kind, file.Rules = EnforceExpire, r.enforceExpire(root)
	case root.get("rules") == nil && (root.get("keys") != nil || root.get("redis") != nil):
		file.Kind, file.Rules = CleanRedis, r.cleanRedis(root)
		// That tool reads the dates in names as local time.
		file.Settings.Timezone, file.Given["timezone"] = "Local", "Local"
	default:
		r.native(root, file)
	}
	if r.err != nil {
		return nil, r.err
	}
	return file, nil
}

func (r *reader) tree(data []byte) (root *node) {
	if len(data) > MaxBytes {
		r.failf(nil, "the file is over the limit of 1 MB")
		return nil
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	r.fail(nil, err)
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	r.lines = bytes.SplitAfter(text, []byte("\n"))
	for i, line := range r.lines {
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(c rune) bool { return unicode.IsControl(c) && c != '\t' && c != '\n' }) {
			r.failf(&node{line: i + 1}, "this is not UTF-8 text, or has a control character; save the file as UTF-8")
			return nil
		}
	}
	if strings.EqualFold(filepath.Ext(r.path), ".toml") {
		root = r.fromTOML(text)
	} else if plain, ok := asJSON(text); ok {
		root = r.fromJSON(plain)
	} else {
		root = r.fromYAML(text)
	}
	if at := r.lineWith("\u00a0"); r.err != nil && at > 0 {
		r.err = fmt.Errorf("%w; line %d has a no-break space, which is not a space here", r.err, at)
	}
	return root
}

// lineWith returns the first line that has the text, or 0.
func (r *reader) lineWith(text string) int {
	return 1 + slices.IndexFunc(r.lines, func(line []byte) bool { return bytes.Contains(line, []byte(text)) })
}

// draft is a rule on its way to its Check. It remembers which value each word came from.
type draft struct {
	Rule
	from []*node
}

func (d *draft) say(from *node, words ...string) {
	d.Words = append(d.Words, words...)
	d.from = append(d.from, slices.Repeat([]*node{from}, len(words))...)
}

// check has package rules judge the words, and blames the value at fault, or else the whole rule.
func (r *reader) check(d *draft, whole *node) Rule {
	if r.err != nil {
		return Rule{}
	}
	var fault *rules.Error
	switch err := d.Check(rules.Env{Now: time.Now(), Force: r.Force}); {
	case !errors.As(err, &fault):
		r.fail(whole, err)
	case fault.Word >= 0:
		at := d.from[fault.Word]
		r.failf(at, "%s", strings.TrimPrefix(err.Error(), strings.ToUpper(at.name)+": "))
	case d.Check(rules.Env{Now: time.Now(), Force: r.Force | rules.ForceAll}) == nil:
		r.failf(d.from[0], "this selects every key; narrow it, or if you mean it use run --force ALL (in redsweep's own format, force: ALL)")
	default:
		r.failf(&node{line: whole.line}, "rule %s: %w", rules.Brief(d.Name), err)
	}
	return d.Rule
}

// eachRule reads a list of rules.
func (r *reader) eachRule(n *node, read func(item *node, position int) Rule) (all []Rule) {
	items := r.items(n)
	if len(items) > MaxRules {
		r.failf(n, "a file may have at most %d rules", MaxRules)
	}
	for i := 0; i < len(items) && r.err == nil; i++ {
		all = append(all, read(items[i], i+1))
	}
	return all
}

// plainName makes a name that RULE, which takes a glob, can pick out alone.
func plainName(name string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsGraphic(c) && !unicode.Is(unicode.Join_Control, c) || strings.ContainsRune(`*?[]\`, c) {
			return '_'
		}
		return c
	}, strings.ToValidUTF8(name[:min(len(name), maxName)], ""))
}

// legacyName is the name that another tool's rule has, or else one made of its position.
func (r *reader) legacyName(n *node, position int) string {
	if n.empty() {
		return fmt.Sprintf("rule-%02d", position)
	}
	return r.text(n)
}

// uniqueNames numbers the second and later rules of one name. Other tools let names repeat.
func uniqueNames(all []Rule) []Rule {
	taken, seen := map[string]bool{}, map[string]int{}
	for i := range all {
		all[i].Name = plainName(all[i].Name)
		taken[all[i].Name] = true
	}
	for i := range all {
		name := all[i].Name
		seen[name]++
		for n := seen[name]; n > 1 && taken[all[i].Name]; n++ {
			all[i].Name = fmt.Sprintf("%s-%d", name, n)
		}
		taken[all[i].Name] = true
	}
	return all
}
