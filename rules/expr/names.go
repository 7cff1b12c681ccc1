package expr

import (
	"strconv"

	"github.com/expr-lang/expr"

	"github.com/redsweep/redsweep/rules/fact"
)

// keyFacts are the names that stand for something about the key, and what each has fetched.
var keyFacts = map[string]fact.Set{
	"key": 0, "db": 0, "type": fact.Type, "persistent": fact.TTL, "ttl": fact.TTL,
	"idle": fact.Idle, "size": fact.Size, "length": fact.Length, "value": fact.Value,
}

// factFunctions give what is known of the key and the element.
var factFunctions = []expr.Option{
	ofKey("key", func(e *env) (string, bool) { return e.key.Name(), true }),
	ofKey("db", func(e *env) (int, bool) { return e.key.DB(), true }),
	ofKey("type", func(e *env) (string, bool) { return e.key.Type() }),
	ofKey("value", func(e *env) (string, bool) { return e.key.Value() }),
	measure("idle"),
	measure("size"),
	measure("length"),
	ofKey("persistent", func(e *env) (bool, bool) {
		ttl, ok := e.key.Lifetime()
		return ttl == fact.NoTTL, ok
	}),
	ofKey("ttl", func(e *env) (float64, bool) {
		ttl, ok := e.key.Lifetime()
		return float64(ttl) / 1000, ok && ttl != fact.NoTTL
	}),
	// An element's name needs no guard: a name that is removed is the name that was judged.
	ofKey("element", func(e *env) (string, bool) { return e.element.Name, true }),
	ofKey("element_value", func(e *env) (string, bool) { return e.detail(), true }),
	ofKey("element_score", func(e *env) (float64, bool) {
		score, err := strconv.ParseFloat(e.detail(), 64)
		return score, err == nil
	}),
}

func measure(name string) expr.Option {
	which := keyFacts[name]
	return ofKey(name, func(e *env) (int, bool) {
		n, ok := e.key.AtStart(which)
		return int(n), ok
	})
}

func (e *env) detail() string {
	e.key.RestOn(fact.Reads)
	return e.element.Detail
}
