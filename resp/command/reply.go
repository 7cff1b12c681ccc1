package command

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/redsweep/redsweep/engine/aset"
)

// Kind says which fields of a Reply hold its value.
type Kind uint8

// The kinds of reply.
const (
	KindNull    Kind = iota
	KindSimple       // Text
	KindBulk         // Text, which may hold any bytes
	KindInt          // Int
	KindDouble       // Float
	KindArray        // Len and Item
	KindMap          // Fields
	KindError        // Text, Usage and Detail
	kindPending      // wait; the table resolves it, so that no caller sees one
)

// Reply is a node of a command's answer. The zero value is null.
type Reply struct {
	Kind    Kind
	Usage   bool // the error lies in how the command was written
	Counted bool // the session's Room covers it already, so it is never refused
	Int     int64
	Len     int
	Float   float64
	Text    string
	Fields  []Field
	Detail  *Reply // the status of the job that an error is about; not sent over RESP
	wait    func() Reply
	Item    func(i int) Reply
}

// Field is an entry of a map. Maps keep their order.
type Field struct {
	Name  string
	Value Reply
}

// Null is the absence of a value.
func Null() Reply { return Reply{} }

// OK is the usual reply of a command with nothing to tell.
func OK() Reply { return Simple("OK") }

// Simple is a short line of our own words. Text from elsewhere belongs in Bulk.
func Simple(text string) Reply { return Reply{Kind: KindSimple, Text: text} }

// Bulk is any bytes.
func Bulk(text string) Reply { return Reply{Kind: KindBulk, Text: text} }

// Int is an integer.
func Int[N ~int | ~int64](n N) Reply { return Reply{Kind: KindInt, Int: int64(n)} }

// Bool is the integer 1 or 0.
func Bool(b bool) Reply {
	if b {
		return Int(1)
	}
	return Int(0)
}

// Double is a floating-point number, which RESP2 carries as text.
func Double(f float64) Reply { return Reply{Kind: KindDouble, Float: f} }

// Array is a list of replies.
func Array(items ...Reply) Reply { return ArrayOf(items, func(item Reply) Reply { return item }) }

// ArrayOf is the array that holds reply(v) for each of values.
func ArrayOf[T any](values []T, reply func(T) Reply) Reply {
	return arrayOfLen(len(values), func(i int) Reply { return reply(values[i]) })
}

// Strings is an array of bulk strings.
func Strings(texts []string) Reply { return ArrayOf(texts, Bulk) }

// arrayOfLen makes each item when it is asked for, since a Reply is many times the size of a short text.
func arrayOfLen(n int, item func(i int) Reply) Reply {
	return Reply{Kind: KindArray, Len: n, Item: item}
}

// Items returns all of an array's items at once.
func (r Reply) Items() []Reply {
	items := make([]Reply, r.Len)
	for i := range items {
		items[i] = r.Item(i)
	}
	return items
}

// Size is about how much memory the reply keeps in use.
func (r Reply) Size() int {
	const fieldBytes, textBytes = 128, 16
	size := textBytes + len(r.Text)
	for i := range r.Len {
		size += r.Item(i).Size()
	}
	for i := range r.Fields {
		size += fieldBytes + r.Fields[i].Value.Size()
	}
	return size
}

// Map is an ordered map, which RESP2 carries as a flat array of names and values.
func Map(fields ...Field) Reply { return Reply{Kind: KindMap, Fields: fields} }

// Pending is the reply to work that has started: wait is called exactly once,
// later, and returns the real reply. It is only valid as a handler's whole
// result. See Pipelined.
func Pending(wait func() Reply) Reply { return Reply{Kind: kindPending, wait: wait} }

// MarshalJSON keeps the order of maps. Text that is not UTF-8 becomes
// {"base64": "..."}, an infinity "inf" or "-inf", and an error {"error": "..."}.
func (r Reply) MarshalJSON() ([]byte, error) {
	switch r.Kind {
	case KindSimple, KindBulk:
		if !utf8.ValidString(r.Text) {
			return json.Marshal(map[string][]byte{"base64": []byte(r.Text)})
		}
		return json.Marshal(r.Text)
	case KindInt:
		return json.Marshal(r.Int)
	case KindDouble:
		if math.IsInf(r.Float, 0) || math.IsNaN(r.Float) {
			return json.Marshal(aset.FormatScore(r.Float))
		}
		return json.Marshal(r.Float)
	case KindArray:
		return json.Marshal(r.Items())
	case KindMap:
		return marshalFields(r.Fields)
	case KindError:
		return json.Marshal(map[string]string{"error": r.Text})
	default:
		return []byte("null"), nil
	}
}

func marshalFields(fields []Field) ([]byte, error) {
	pairs := make([][]byte, len(fields))
	for i, field := range fields {
		name, errName := json.Marshal(field.Name)
		value, errValue := field.Value.MarshalJSON()
		if err := cmp.Or(errName, errValue); err != nil {
			return nil, err
		}
		pairs[i] = fmt.Appendf(nil, "%s:%s", name, value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(pairs, []byte(","))), nil
}
