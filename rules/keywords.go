package rules

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/text"
)

// Form is a set of the places where the grammar is used.
type Form uint8

// The forms.
const (
	Clean   Form = 1 << iota // CLEAN.DRY and CLEAN.RUN
	Enforce                  // ENFORCE.TTL
	Report                   // CLEAN.REPORT
	Undo                     // CLEAN.UNDO, after the id
	Resume                   // CLEAN.RESUME, after the id

	sweeps = Clean | Enforce | Report
)

// Group is the part of a command that a keyword belongs to.
type Group uint8

// The groups.
const (
	Selection Group = iota
	Action
	Modifier // qualifies an action
	Option
	Delivery // belongs to a request, and cannot stand in a named rule
)

// Keyword is one row of the grammar.
type Keyword struct {
	Name    string
	Args    []string
	Group   Group
	Forms   Form
	Repeats bool
	Help    string
	// apply may rewrite v to show the values as understood.
	apply func(p *parser, v []string) error
}

// MaxSample is the most names that a reply lists.
const MaxSample = 100_000

// Keywords is the whole grammar. Clauses are applied and printed in this order,
// so a row may rely on those above it.
var Keywords = []Keyword{
	{"MATCH", []string{"glob"}, Selection, sweeps | Undo, true, "names that match Redis's glob; several MATCH, PREFIX and KEY are a union",
		func(p *parser, v []string) error { return p.glob(&p.rule.match, &v[0]) }},
	{"PREFIX", []string{"text"}, Selection, sweeps | Undo, true, "names that start with this literal text",
		func(p *parser, v []string) error { return p.literalName(&v[0], "*") }},
	{"KEY", []string{"name"}, Selection, sweeps, true, "this literal name. Names alone, like a MATCH with no wildcard, need no scan",
		func(p *parser, v []string) error { return p.literalName(&v[0], "") }},
	{"EXCEPT", []string{"glob"}, Selection, sweeps, true, "leave these names out",
		func(p *parser, v []string) error { return p.glob(&p.rule.except, &v[0]) }},
	{"TYPE", []string{"type"}, Selection, sweeps, false, "only keys of this type: string, list, set, zset, hash, stream or a module's, such as ReJSON-RL",
		func(p *parser, v []string) (err error) {
			p.rule.Type, err = parseType(v[0])
			v[0] = p.rule.Type
			return err
		}},
	{"REGEX", []string{"re"}, Selection, sweeps, false, "the name must contain a match (RE2); its groups feed group()",
		func(p *parser, v []string) (err error) {
			v[0] = p.scope.Fill(v[0], regexp.QuoteMeta)
			p.rule.regex, err = text.ParseRegex(v[0])
			p.scope.Regex = p.rule.regex
			return err
		}},
	{"WHERE", []string{"expression"}, Selection, sweeps, false, "keys for which the expression is true",
		func(p *parser, v []string) (err error) {
			p.rule.where, err = p.scope.Filter(&v[0])
			return err
		}},
	{"DB", []string{"databases"}, Selection, sweeps, false, "3, 0-3,7 or ALL; the default is the connection's SELECT",
		func(p *parser, v []string) (err error) {
			p.rule.DBs, err = parseDatabases(v[0])
			return err
		}},

	{"DEL", nil, Action, Clean, false, "delete the key, always with UNLINK", always(action.Delete{})},
	{"UNLINK", nil, Action, Clean, false, "the same as DEL", always(action.Delete{})},
	{"EXPIRE", []string{"duration"}, Action, Clean, false, "the key is gone within this time; never lengthens a TTL", does(action.Expire)},
	{"PERSIST", nil, Action, Clean, false, "remove the TTL", always(action.Persist{})},
	{"ZREMRANGEBYSCORE", []string{"min", "max"}, Action, Clean, false, "as in Redis; a bound may be an expression, and an unbalanced leading ( makes it exclusive", does(action.ScoreTrim)},
	{"ZREMRANGEBYRANK", []string{"start", "stop"}, Action, Clean, false, "as in Redis; the ranks may be expressions", does(action.RankTrim("zset"))},
	{"LTRIM", []string{"start", "stop"}, Action, Clean, false, "as in Redis; the indexes may be expressions", does(action.RankTrim("list"))},
	{"LREM", []string{"count", "value"}, Action, Clean, false, "as in Redis; the count may be an expression, the value is literal", does(action.ListRemove)},
	{"XTRIM", []string{"MAXLEN|MINID|OLDER", "threshold"}, Action, Clean, false, "trim a stream exactly, to a length, an id or an age; spares what consumer groups still need", does(action.StreamTrim)},
	{"HDEL", []string{"expression"}, Action, Clean, false, "remove the fields for which it is true; it sees field and value", does(action.ElementTrim("hash", "hscan", "hdel", "field", "value"))},
	{"SREM", []string{"expression"}, Action, Clean, false, "remove the members for which it is true; it sees member", does(action.ElementTrim("set", "sscan", "srem", "member"))},
	{"ZREM", []string{"expression"}, Action, Clean, false, "remove the members for which it is true; it sees member and score", does(action.ElementTrim("zset", "zscan", "zrem", "member", "score"))},
	{"LDEL", []string{"expression"}, Action, Clean, false, "remove the list items for which it is true; it sees value", does(action.ListDelete)},
	{"XDEL", []string{"expression"}, Action, Clean, false, "remove the stream entries for which it is true; it sees entry_id and entry(field), and spares what consumer groups still need", does(action.StreamDelete)},

	{"DEFAULT", []string{"duration"}, Modifier, Enforce, false, "the TTL for a key that has none", modifies(action.Default)},
	{"MAX", []string{"duration"}, Modifier, Enforce, false, "the longest TTL allowed; a hard cap, JITTER included", modifies(action.Max)},
	{"JITTER", []string{"duration"}, Modifier, Clean | Enforce, false, "spread the new TTLs over this much time", modifies(action.Jitter)},
	{"EXACT", nil, Modifier, Clean, false, "EXPIRE sets the TTL even where that lengthens it", modifies(action.Exact)},
	{"IGNOREGROUP", []string{"name"}, Modifier, Clean, true, "XTRIM and XDEL do not wait for this consumer group", modifies(action.IgnoreGroup)},

	{"TOP", []string{"n"}, Option, Report, false, "how many groups to list (20); the rest make one more for each database",
		func(p *parser, v []string) error { return count(&p.rule.Top, v[0], 1, 1000) }},
	{"ESTIMATE", nil, Option, Report, false, "answer at once from a sample, with margins; it may miss a few huge keys",
		func(p *parser, _ []string) error { p.rule.Estimate = true; return nil }},
	{"LIMIT", []string{"n"}, Option, sweeps, false, "change (or report on) no more than n keys, over all shards and databases",
		func(p *parser, v []string) error { return count(&p.rule.Limit, v[0], 1, math.MaxInt64) }},
	{"ATMOST", []string{"n"}, Option, Clean | Enforce, false, "fail before any write if more than n keys would change; on a dry run, ATMOST 0 is an audit", parseCeiling},
	{"STRICT", nil, Option, Clean | Enforce, false, "a job with unknown keys ends partial",
		func(p *parser, _ []string) error { p.rule.Strict = true; return nil }},
	{"RATE", []string{"n"}, Option, sweeps | Undo | Resume, false, "change (or report on) no more than n keys a second",
		func(p *parser, v []string) error { return count(&p.rule.Rate, v[0], 1, 1e9) }},
	{"LOAD", []string{"percent"}, Option, sweeps | Undo | Resume, false, "the share of the server's time to use; the default is all of an idle server and under 25 of a busy one",
		func(p *parser, v []string) error { return count(&p.rule.Load, strings.TrimSuffix(v[0], "%"), 1, 100) }},
	{"SAMPLE", []string{"n"}, Option, Clean | Enforce | Undo, false, "how many changed names the reply lists (10), up to 100000",
		func(p *parser, v []string) error { return count(&p.rule.Sample, v[0], 0, MaxSample) }},
	{"BACKUP", nil, Option, Clean | Enforce, false, "record each change first, so that CLEAN.UNDO can take it back",
		func(p *parser, _ []string) error { p.rule.Backup = true; return nil }},
	{"AS", []string{"prefix"}, Option, Undo, false, "restore each key, or the elements that it lost, as a new key with this text before its name", parseAs},
	{"FORCE", []string{"safeguard"}, Option, sweeps | Undo, true,
		"lift one safeguard: of a sweep, " + strings.Join(ForceWords, ", ") + "; of an undo, " + strings.Join(undoWords, ", "), parseForce},
	{"SPARE", []string{strings.Join(spareWords, "|")}, Option, Clean | Enforce, true,
		"leave queue keys, or entries that consumer groups need, and count them as protected and not as skipped", parseSpare},

	{"RULE", []string{"name-or-glob"}, Delivery, Clean, true, "run named rules in place of a selection and an action",
		func(p *parser, v []string) error { return p.glob(&p.request.names, &v[0]) }},
	{"ARG", []string{"name", "value"}, Delivery, Clean, true, "literal text for a named rule's <name>",
		func(p *parser, v []string) error {
			if _, twice := p.request.args[v[0]]; twice || v[1] == "" {
				return fmt.Errorf("%s needs exactly one value, and not an empty one", text.Brief(v[0]))
			}
			p.request.args[v[0]] = v[1]
			return nil
		}},
	{"DRY", nil, Delivery, Clean | Enforce | Undo, false, "count, and write nothing",
		func(p *parser, _ []string) error { p.request.Dry = true; return nil }},
	{"ASYNC", nil, Delivery, sweeps | Undo, false, "reply at once with the job's status",
		func(p *parser, _ []string) error { p.request.Async = true; return nil }},
	{"ID", []string{"name"}, Delivery, sweeps, false, "name the job; the same command with the same ID gets that job",
		func(p *parser, v []string) error {
			if v[0] == "" || len(v[0]) > 128 || strings.ContainsFunc(v[0], func(r rune) bool { return r > unicode.MaxASCII || r <= ' ' || r == 0x7f }) {
				return errors.New("must be 1 to 128 printable ASCII characters, with no spaces")
			}
			p.request.ID = v[0]
			return nil
		}},
}

func findKeyword(word string) int {
	return slices.IndexFunc(Keywords, func(k Keyword) bool { return strings.EqualFold(k.Name, word) })
}

func keywordNames(keep func(Keyword) bool) (names []string) {
	for _, k := range Keywords {
		if keep(k) {
			names = append(names, k.Name)
		}
	}
	return names
}

func always(a action.Action) func(*parser, []string) error {
	return does(func(*expr.Scope, []string) (action.Action, error) { return a, nil })
}

func does(parse action.Parser) func(*parser, []string) error {
	return func(p *parser, v []string) (err error) {
		p.rule.action, err = parse(&p.scope, v)
		return err
	}
}

func modifies(modify action.Modifier) func(*parser, []string) error {
	return func(p *parser, v []string) error { return modify(p.rule.action, &p.scope, v) }
}

func count[N int | int64](into *N, word string, least, most int64) error {
	n, err := text.ParseCount(word, least, most)
	*into = N(n)
	return err
}
