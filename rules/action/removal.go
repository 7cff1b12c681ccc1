package action

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// Element is one member, field, item or entry of a collection.
type Element struct {
	Name     string   // the member, field or item, or an entry's id
	Value    string   // a member's score, or a field's value
	Deadline int64    // a field's own, in Unix milliseconds, or 0
	Fields   []string // an entry's fields and values
}

func (e Element) equal(o Element) bool {
	return e.Name == o.Name && e.Value == o.Value && slices.Equal(e.Fields, o.Fields)
}

// Removal is the elements that one edit takes from a collection, and their place: the edit's inverse.
type Removal struct {
	Kind     string // the collection's type
	Length   int64  // before the edit
	Elements []Element

	// A list's items are in the order in which they are pushed back, on its head or its Tail. Neighbour
	// is the digest of the item that they left at that end, if any. Inside means that they lay at no end.
	Tail, Inside bool
	Neighbour    string

	// Stash names the key into which the server copied them, if the edit was made without WATCH.
	Stash string
}

// Empties reports whether the key went with the elements. A stream never does.
func (r *Removal) Empties() bool { return r.Kind != "stream" && int64(len(r.Elements)) >= r.Length }

// Bytes is the length of all its text.
func (r *Removal) Bytes() (n int64) {
	for i := range r.Elements {
		e := &r.Elements[i]
		n += int64(len(e.Name) + len(e.Value))
		for _, word := range e.Fields {
			n += int64(len(word))
		}
	}
	return n
}

// byName is the edit that removes the elements with a command that names each.
func (r *Removal) byName(command, key string) Edit {
	return trim(int64(len(r.Elements)), r.Length, append([]string{command, key}, namesOf(r.Elements)...)...)
}

func namesOf(elements []Element) []string {
	names := make([]string, len(elements))
	for i := range elements {
		names[i] = elements[i].Name
	}
	return names
}

// Recall says how many of the elements that its edit removes a trim's decision holds.
type Recall uint8

// The amounts.
const (
	RecallNone Recall = iota
	RecallFew         // for a preview
	RecallAll         // for BACKUP
)

// few is how many elements a preview shows.
const few = 3

// Preview is the first few elements, each as a short and printable text.
func (r *Removal) Preview() (shown []string) {
	const most = 40
	for _, e := range r.Elements[:min(few, len(r.Elements))] {
		word := text.Quote(e.Name)
		if len(e.Name) > most {
			word = text.Quote(strings.ToValidUTF8(e.Name[:most], "")) + "..."
		}
		shown = append(shown, word)
	}
	return shown
}

// stride is how many elements a step takes when it must read them all, and about how long each is.
type stride struct {
	page  pageSize
	bytes int64
}

// size is the most elements that the next step aims to remove.
func (s stride) size(recall Recall) int64 {
	if recall == RecallAll {
		return s.page.count()
	}
	return Step
}

// read asks for that many elements.
func (s stride) read(k fact.Reader, elements int64, args ...string) fact.Reply {
	reply, _ := k.Read(elements*(1+s.bytes/fact.BytesPerWeight), args...)
	return reply
}

// after sizes the next step from the last one's elements, if they were read.
func (s stride) after(r *Removal) stride {
	if r == nil || len(r.Elements) == 0 {
		return s
	}
	each := max(1, r.Bytes()/int64(len(r.Elements)))
	most := int64(Step)
	if r.Kind == "list" {
		most *= 3 // items are quick to read and to push, and each step waits for the disk
	}
	return stride{s.page.resized(each*s.page.count(), most), each}
}

// elementsOf reads a reply in which each element takes width items.
func elementsOf(items []fact.Reply, width int) []Element {
	elements := make([]Element, len(items)/width)
	for i := range elements {
		elements[i].Name = items[i*width].Text
		if width > 1 {
			elements[i].Value = items[i*width+1].Text
		}
	}
	return elements
}

// entriesOf reads the entries of a reply to XRANGE.
func entriesOf(items []fact.Reply) []Element {
	elements := make([]Element, len(items))
	for i, entry := range items {
		words := entry.At(1).Items
		elements[i] = Element{Name: entry.At(0).Text, Fields: make([]string, len(words))}
		for j := range words {
			elements[i].Fields[j] = words[j].Text
		}
	}
	return elements
}

func digestOfText(s string) string { return strconv.FormatUint(xxhash.Sum64String(s), 16) }

// cutAt takes a list's items from the one that stays next to the cut, outward.
func (r *Removal) cutAt(items []Element) {
	r.Neighbour, r.Elements = "", nil
	if len(items) > 0 {
		r.Neighbour, r.Elements = digestOfText(items[0].Name), items[1:]
	}
}
