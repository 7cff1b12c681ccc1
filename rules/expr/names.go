package expr

import (
	"reflect"
	"strconv"

	"github.com/redsweep/redsweep/rules/fact"
)

func name[T any](facts fact.Set, read func(input) (T, bool)) node {
	return node{kind: reflect.TypeFor[T](), facts: facts, run: func(in input) any { return known(read(in)) }}
}

func measure(which fact.Set) node {
	return name(which, func(in input) (int, bool) {
		value, ok := in.key.AtStart(which)
		return int(value), ok
	})
}

var keyNames = map[string]node{
	"key":    name(0, func(in input) (string, bool) { return in.key.Name(), true }),
	"db":     name(0, func(in input) (int, bool) { return in.key.DB(), true }),
	"type":   name(fact.Type, func(in input) (string, bool) { return in.key.Type() }),
	"value":  name(fact.Value, func(in input) (string, bool) { return in.key.Value() }),
	"idle":   measure(fact.Idle),
	"size":   measure(fact.Size),
	"length": measure(fact.Length),
	"persistent": name(fact.TTL, func(in input) (bool, bool) {
		ttl, ok := in.key.Lifetime()
		return ttl == fact.NoTTL, ok
	}),
	"ttl": name(fact.TTL, func(in input) (float64, bool) {
		ttl, ok := in.key.Lifetime()
		return float64(ttl) / 1000, ok && ttl != fact.NoTTL
	}),
}

var elementNames = map[string]node{
	"field":  name(0, elementName),
	"member": name(0, elementName),
	"value":  name(0, func(in input) (string, bool) { return elementDetail(in), true }),
	"score": name(0, func(in input) (float64, bool) {
		score, err := strconv.ParseFloat(elementDetail(in), 64)
		return score, err == nil
	}),
}

// elementName needs no guard: a name that is removed is the name that was judged.
func elementName(in input) (string, bool) { return in.element.Name, true }

func elementDetail(in input) string {
	in.key.RestOn(fact.Reads)
	return in.element.Detail
}

var hashField = signature[string](func(in input, args []*node) any {
	field, ok := args[0].run(in).(string)
	if !ok {
		return nil
	}
	reply, ok := in.key.Read(2, "hget", in.key.Name(), field)
	return known(reply.Text, ok && !reply.Null)
}, chars)
