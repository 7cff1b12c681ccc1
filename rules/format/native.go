package format

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// ruleKeywords are the keywords that may be fields of a rule, and ruleFields all of its fields.
var ruleKeywords, ruleFields = func() (keywords []rules.Keyword, fields []string) {
	fields = []string{"name", "action", "schedule", "live", "dry_run", "args"}
	for _, k := range rules.Keywords {
		if k.Group != rules.Action && k.Group != rules.Delivery && k.Forms&(rules.Clean|rules.Enforce|rules.Report) != 0 {
			keywords, fields = append(keywords, k), append(fields, strings.ToLower(k.Name))
		}
	}
	return keywords, fields
}()

var (
	argName       = regexp.MustCompile(`^[\w-]+$`)
	variableName  = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)
	patternEscape = regexp.MustCompile(`\\[^nrtbax"'\\]`)
)

func (r *reader) native(root *node, file *File) {
	file.Given = r.section(root, "", "protect", "rules")
	file.Protect = r.protect(root.get("protect"))
	all := root.get("rules")
	if all != nil && all.shape == list && all.empty() {
		return // [] is said on purpose, where a bare "rules:" may be a half-written file
	}
	lines := map[string]int{}
	file.Rules = r.eachRule(all, func(item *node, _ int) Rule {
		rule := r.nativeRule(item)
		if first, twice := lines[rule.Name]; twice {
			r.failf(item.get("name"), "there is already a rule %s, on line %d", text.Brief(rule.Name), first)
		}
		lines[rule.Name] = item.line
		return rule
	})
}

func (r *reader) nativeRule(n *node) Rule {
	r.fields(n, ruleFields...)
	d := &draft{}
	d.Name, d.DryRun, d.Schedule = r.text(r.need(n, "name")), r.boolean(n.get("dry_run")), r.text(n.get("schedule"))
	d.Live = r.live(n.get("live"))
	if d.Name != plainName(d.Name) {
		r.failf(n.get("name"), `must be up to %d bytes of printable text with none of * ? [ ] \`, maxName)
	}
	for _, arg := range r.items(orNil(n.get("args"))) {
		name := r.text(arg)
		if !argName.MatchString(name) || slices.Contains(d.Args, name) || len(d.Args) == maxFields {
			r.failf(arg, "takes up to %d different names made of letters, digits, _ and -, as in [id, region]", maxFields)
			break
		}
		d.Args = append(d.Args, name)
	}
	if d.Schedule != "" && len(d.Args) > 0 {
		r.failf(n.get("schedule"), "a rule with args cannot have a schedule, as nobody would give their values")
	} else if d.Schedule != "" {
		r.fail(n.get("schedule"), r.CheckSchedule(d.Schedule))
	}
	for _, k := range ruleKeywords {
		if field := n.get(k.Name); field != nil {
			r.keyword(d, k, field)
		}
	}
	// The action comes last, so that one which lacks a value cannot take another field's keyword for it.
	r.action(d, r.need(n, "action"))
	for i, word := range d.Words {
		if mark := variableName.FindString(word); mark != "" {
			r.failf(d.from[i], "%s is not replaced in a rule; use args, or in a pattern write $\\{ for those characters", text.Brief(mark))
		}
	}
	return r.check(d, n)
}

// live reads true, false or a period.
func (r *reader) live(n *node) time.Duration {
	if n == nil || strings.IndexAny(n.text, "0123456789") != 0 {
		if r.boolean(n) {
			return rules.DefaultLive
		}
		return 0
	}
	period := r.duration(n)
	if period < rules.LeastLive || period > rules.MostLive {
		r.failf(n, "takes true, false, or a period from %s to %s", text.FormatDuration(rules.LeastLive), text.FormatDuration(rules.MostLive))
	}
	return period
}

func (r *reader) keyword(d *draft, k rules.Keyword, field *node) {
	switch {
	case len(k.Args) == 0:
		if r.boolean(field) {
			d.say(field, k.Name)
		}
	case k.Repeats:
		items := r.items
		if k.Name == "EXCEPT" {
			items = r.spared
		}
		for _, item := range items(field) {
			d.say(item, k.Name, r.text(item))
		}
	case k.Group == rules.Selection:
		d.say(field, k.Name, r.text(field))
	default:
		d.say(field, k.Name, r.number(field))
	}
}

func (r *reader) action(d *draft, n *node) {
	written := r.text(n)
	words, err := text.Split(written)
	r.fail(n, err)
	// redis-cli reads "\d" as d, which is a different regular expression.
	if len(patternEscape.FindAllString(strings.Join(words, " "), -1)) < len(patternEscape.FindAllString(written, -1)) {
		r.failf(n, "double quotes drop a backslash; write two, or put the word in single quotes")
	}
	d.Form = rules.Clean
	commands := []string{"ENFORCE.TTL", "REPORT"}
	switch {
	case len(words) == 0:
	case strings.EqualFold(words[0], "ENFORCE.TTL"):
		d.Form, words = rules.Enforce, words[1:]
	case strings.EqualFold(words[0], "REPORT"):
		d.Form, words = rules.Report, words[1:]
	case text.Slip(words[0], commands) != "":
		r.fail(n, text.UnknownWord("action", words[0], commands))
	}
	d.say(n, words...)
}
