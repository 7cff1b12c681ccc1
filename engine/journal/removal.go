package journal

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/redsweep/redsweep/rules/action"
)

const (
	placeTail   = 1
	placeInside = 2
)

// SetRemoval makes it the record of a trim.
func (r *Record) SetRemoval(removal *action.Removal) {
	const framing = 5 // about what the numbers of an element take
	b := make([]byte, 0, removal.Bytes()+framing*int64(len(removal.Elements)+10))
	b = binary.AppendVarint(b, int64(len(removal.Elements)))
	b = binary.AppendVarint(b, removal.Length)
	b = binary.AppendVarint(b, flagIf(removal.Tail, placeTail)|flagIf(removal.Inside, placeInside))
	b = appendText(appendText(b, removal.Neighbour), removal.Stash)
	for i := range removal.Elements {
		e := &removal.Elements[i]
		b = appendText(appendText(b, e.Name), e.Value)
		b = binary.AppendVarint(b, e.Deadline)
		b = binary.AppendVarint(b, int64(len(e.Fields)))
		for _, word := range e.Fields {
			b = appendText(b, word)
		}
	}
	r.Trim, r.Dump = removal.Kind, string(b)
}

// Removal returns what a trim's record holds.
func (r *Record) Removal() (*action.Removal, error) {
	d := decoder{rest: []byte(r.Dump)}
	count := d.number()
	removal := &action.Removal{Kind: r.Trim, Length: d.number()}
	place := d.number()
	removal.Tail, removal.Inside = place&placeTail != 0, place&placeInside != 0
	removal.Neighbour, removal.Stash = string(d.text()), string(d.text())
	for ; count > 0 && !d.bad; count-- {
		e := action.Element{Name: string(d.text()), Value: string(d.text()), Deadline: d.number()}
		for words := d.number(); words > 0 && !d.bad; words-- {
			e.Fields = append(e.Fields, string(d.text()))
		}
		removal.Elements = append(removal.Elements, e)
	}
	if d.bad || len(d.rest) > 0 || !slices.Contains([]string{"list", "set", "zset", "hash", "stream"}, r.Trim) {
		return nil, errors.New("a record of elements is malformed")
	}
	return removal, nil
}

// Elements is how many a trim's record holds, and 0 for any other.
func (r *Record) Elements() int64 {
	if r.Trim == "" {
		return 0
	}
	count, _ := binary.Varint([]byte(r.Dump[:min(len(r.Dump), binary.MaxVarintLen64)]))
	return count
}
