package format

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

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
	file := &File{}
	root := r.tree(data)
	switch {
	case r.err != nil:
	case root.empty():
		r.failf(nil, "the file is empty")
	case root.shape == list:
		file.Rules = r.enforceExpire(root)
	case root.get("rules") == nil && (root.get("keys") != nil || root.get("redis") != nil):
		file.Rules = r.cleanRedis(root)
		// That tool reads the dates in names as local time.
		file.Implied = map[string]any{"timezone": time.Local}
	default:
		r.native(root, file)
	}
	if r.err != nil {
		return nil, r.err
	}
	return file, nil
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
	err := d.Check(rules.Env{Now: time.Now(), Force: r.Force})
	fault, isFault := errors.AsType[*rules.Error](err)
	switch {
	case !isFault:
		r.fail(whole, err)
	case fault.Word >= 0:
		at := d.from[fault.Word]
		r.failf(at, "%s", strings.TrimPrefix(err.Error(), strings.ToUpper(at.name)+": "))
	case d.Check(rules.Env{Now: time.Now(), Force: r.Force | safeguard.All}) == nil:
		r.failf(d.from[0], "this selects every key; narrow it, or if you mean it use run --force ALL (in redsweep's own format, force: ALL)")
	default:
		r.failf(&node{line: whole.line}, "rule %s: %w", text.Brief(d.Name), err)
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
