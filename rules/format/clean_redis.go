package format

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/rules"
)

// cleanRedis reads scp-cleanRedis's configuration.
func (r *reader) cleanRedis(root *node) []Rule {
	r.fields(root, "keys", "redis")
	var server Server
	redis := root.get("redis")
	// That tool hands this object to its Redis client, which also knows a password and a database.
	r.fields(redis, "host", "port", "db", "password", "auth_pass")
	if redis != nil {
		server.URL = r.address("redis", r.expand(redis.get("host")), r.expand(redis.get("port")))
		server.Password = r.text(r.expand(cmp.Or(orNil(redis.get("auth_pass")), orNil(redis.get("password")))))
	}
	return uniqueNames(r.eachRule(r.need(root, "keys"), func(n *node, position int) Rule {
		r.fields(n, "name", "type", "match", "action")
		d := &draft{}
		d.Name, d.Form, d.Server = r.legacyName(n.get("name"), position), rules.Clean, server
		match := r.need(n, "match")
		d.say(match, "MATCH", r.text(match))
		if db := redis.get("db"); db != nil {
			d.say(db, "DB", strconv.Itoa(r.whole(db, 0, math.MaxUint16)))
		}
		r.cleanAction(d, r.choice(r.need(n, "type"), "zset", "list", "key", "hash"), r.need(n, "action"))
		return r.check(d, n)
	}))
}

// cleanAction passes over the fields of other types and styles, as that tool does: its template has them all.
func (r *reader) cleanAction(d *draft, kind string, action *node) {
	if action == nil {
		return
	}
	if action.shape != mapping || !action.empty() {
		r.fields(action, "style", "min", "max", "count", "value", "expire", "regex", "attr")
	}
	regex := action.get("regex")
	re, tests := r.groupTests(action, kind == "hash")
	if kind == "hash" {
		if regex == nil {
			r.failf(action, "a hash rule with no regex would empty every hash that it matches; add a regex for the fields to remove")
		}
		d.say(regex, "HDEL", strings.Join(append([]string{"field matches " + strconv.Quote(re)}, tests...), " && "))
		return
	}
	if regex != nil {
		d.say(regex, "REGEX", re)
	}
	if len(tests) > 0 {
		d.say(action.get("attr"), "WHERE", strings.Join(tests, " && "))
	}
	if kind == "key" {
		expire := action.get("expire")
		d.say(cmp.Or(expire, action), "EXPIRE", cmp.Or(r.number(expire), "900"))
		return
	}
	arg := func(name string, as func(jsValue) (string, error)) string {
		n := r.need(action, name)
		word, err := as(r.javaScript(n))
		r.fail(n, err)
		return word
	}
	styles := map[string][]string{"zset": {"rank", "score"}, "list": {"trim", "rem"}}[kind]
	switch r.choice(r.need(action, "style"), styles...) {
	case "score":
		d.say(action, "ZREMRANGEBYSCORE", arg("min", jsValue.score), arg("max", jsValue.score))
	case "rank":
		d.say(action, "ZREMRANGEBYRANK", arg("min", jsValue.index), arg("max", jsValue.index))
	case "trim":
		d.say(action, "LTRIM", arg("min", jsValue.index), arg("max", jsValue.index))
	case "rem":
		d.say(action, "LREM", arg("count", jsValue.index), arg("value", jsValue.literal))
	}
}

func (r *reader) javaScript(n *node) jsValue {
	value, err := translateJS(r.text(n))
	r.fail(n, err)
	return value
}

// groupTests returns the regex in RE2's syntax, and what each attr asks of its group: in a field's name, or else in the key's.
func (r *reader) groupTests(action *node, ofField bool) (re string, tests []string) {
	regex, attrs := action.get("regex"), action.get("attr")
	if attrs != nil && attrs.shape == list && attrs.empty() {
		attrs = nil
	}
	if regex == nil {
		if attrs != nil {
			r.failf(attrs, "tests the groups of a regex, and there is none")
		}
		return "", nil
	}
	compiled, err := translateRegex(r.text(regex))
	if err != nil {
		r.fail(regex, err)
		return "", nil
	}
	re = compiled.String()
	for i, attr := range r.items(attrs) {
		if i >= compiled.NumSubexp() {
			r.failf(attr, "number %d has no group to test; the regex has %d", i+1, compiled.NumSubexp())
			break
		}
		group := fmt.Sprintf("group(%d)", i+1)
		if ofField {
			group = fmt.Sprintf("capture(field, %q, %d)", re, i+1)
		}
		tests = append(tests, r.attrTests(attr, group)...)
	}
	return re, tests
}

var integer = regexp.MustCompile(`^-?\d+$`)

func (r *reader) attrTests(attr *node, group string) (tests []string) {
	r.fields(attr, "matchtype", "min", "max")
	subject := "int(" + group + ")"
	switch r.choice(r.need(attr, "matchType"), "int", "string", "dateStamp") {
	case "string":
		// JavaScript's == compares a number with text as numbers, so 5 also equals "05".
		want := r.javaScript(r.need(attr, "min"))
		switch {
		case want.kind == jsText:
			return []string{group + " == " + strconv.Quote(want.text)}
		case want.kind != jsNumber:
			r.failf(attr.get("min"), "must be text in quotes or a finite number")
		case integer.MatchString(want.text):
			return []string{subject + " == " + want.text}
		default:
			return []string{"float(" + group + ") == " + want.text}
		}
	case "dateStamp":
		subject = "date(" + group + ") * 1000"
	}
	for _, end := range [][3]string{{"min", " >= ", "-inf"}, {"max", " <= ", "+inf"}} {
		n := attr.get(end[0])
		if n == nil || n.shape == scalar && strings.TrimSpace(n.text) == "" {
			continue
		}
		bound := r.javaScript(n)
		if bound.kind == jsNumber {
			tests = append(tests, subject+end[1]+bound.text)
		} else if bound != (jsValue{jsInfinite, end[2]}) {
			r.failf(n, `must be a number with no inner quotes, or "" for no bound`)
		}
	}
	return tests
}
