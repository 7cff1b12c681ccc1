package command

import (
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"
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
	KindArray        // Len and Item; in what Table.Do returns, also Items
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
	Float   float64
	Text    string
	Items   []Reply
	Fields  []Field
	Detail  *Reply // the status of the job that an error is about; not sent over RESP
	wait    func() Reply
	item    func(i int) Reply // with Int, in place of Items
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
func Array(items ...Reply) Reply { return Reply{Kind: KindArray, Items: items} }

// ArrayOf is the array that holds reply(v) for each of values.
func ArrayOf[T any](values []T, reply func(T) Reply) Reply {
	items := make([]Reply, len(values))
	for i, v := range values {
		items[i] = reply(v)
	}
	return Array(items...)
}

// Strings is an array of bulk strings.
func Strings(texts []string) Reply {
	return lazyArray(len(texts), func(i int) Reply { return Bulk(texts[i]) })
}

// lazyArray makes each item as it is written, since a Reply is many times the size of a short text.
func lazyArray(n int, item func(i int) Reply) Reply {
	return Reply{Kind: KindArray, Int: int64(n), item: item}
}

// Len is the number of an array's items.
func (r *Reply) Len() int {
	if r.item != nil {
		return int(r.Int)
	}
	return len(r.Items)
}

// Item is an item of an array.
func (r *Reply) Item(i int) Reply {
	if r.item != nil {
		return r.item(i)
	}
	return r.Items[i]
}

// Size is about how much memory the reply keeps in use.
func (r Reply) Size() int {
	const replyBytes, textBytes = 128, 16
	size := textBytes + len(r.Text) + replyBytes*(len(r.Items)+len(r.Fields))
	for i := range r.Len() {
		size += r.Item(i).Size()
	}
	for i := range r.Fields {
		size += r.Fields[i].Value.Size()
	}
	return size
}

// expand gives every array in the reply its Items.
func (r *Reply) expand() {
	if r.item != nil {
		items := make([]Reply, r.Len())
		for i := range items {
			items[i] = r.item(i)
		}
		*r = Array(items...)
	}
	for i := range r.Items {
		r.Items[i].expand()
	}
	for i := range r.Fields {
		r.Fields[i].Value.expand()
	}
	if r.Detail != nil {
		r.Detail.expand()
	}
}

// Map is an ordered map, which RESP2 carries as a flat array of names and values.
func Map(fields ...Field) Reply { return Reply{Kind: KindMap, Fields: fields} }

// Pending is the reply to work that has started: wait is called exactly once,
// later, and returns the real reply. It is only valid as a handler's whole
// result. See Pipelined.
func Pending(wait func() Reply) Reply { return Reply{Kind: kindPending, wait: wait} }

// Get returns the named field of a map, or null.
func (r Reply) Get(name string) Reply {
	for i := range r.Fields {
		if r.Fields[i].Name == name {
			return r.Fields[i].Value
		}
	}
	return Null()
}

// FormatDouble writes a number as Redis writes a score.
func FormatDouble(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case size >= 1 && size < 1e17:
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return strconv.FormatFloat(f, 'g', -1, 64)
}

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
			return json.Marshal(FormatDouble(r.Float))
		}
		return json.Marshal(r.Float)
	case KindArray:
		r.expand()
		if r.Items == nil {
			return []byte("[]"), nil
		}
		return json.Marshal(r.Items)
	case KindMap:
		return marshalFields(r.Fields)
	case KindError:
		return json.Marshal(map[string]string{"error": r.Text})
	default:
		return []byte("null"), nil
	}
}

func marshalFields(fields []Field) ([]byte, error) {
	out := []byte{'{'}
	for i, field := range fields {
		name, err := json.Marshal(field.Name)
		if err != nil {
			return nil, err
		}
		value, err := field.Value.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, name...), ':'), value...)
	}
	return append(out, '}'), nil
}
