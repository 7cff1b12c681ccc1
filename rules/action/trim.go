package action

import (
	"cmp"
	"strconv"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
)

// Step is the most elements that one write aims to remove: well under a millisecond of the server's time.
const Step = 1000

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// trim is a command that removes some of the key's length elements.
func trim(elements, length int64, args ...string) Edit {
	return Edit{Op: OpTrim, Args: args, Elements: elements, Empties: elements >= length}
}

// bounds works out an action's two numbers.
func bounds(k fact.Reader, a, b expr.Number) (first, second float64, known bool) {
	first, known = a.For(k)
	if known {
		second, known = b.For(k)
	}
	return first, second, known
}

// goal is the length that the last step aimed for, or 0 before the first.
type goal int64

// from is the length to step down from. It never rises, so a fast writer cannot keep a trim going for ever.
func (g goal) from(length int64) int64 { return min(length, cmp.Or(int64(g), length)) }

// pageSize is how many elements to read, or 0 for the first page.
type pageSize int64

// count starts small, because nothing says how big the elements are.
func (p pageSize) count() int64 { return cmp.Or(int64(p), 10) }

// after sizes the next page from the last, to hold at most 400 elements and about 256 KB.
func (p pageSize) after(last fact.Reply) pageSize { return p.resized(last.Bytes(), 400) }

// pageBytes is about the most text that a page of elements holds.
const pageBytes = 256 << 10

func (p pageSize) resized(bytes, most int64) pageSize {
	return pageSize(max(1, min(most, 8*p.count(), p.count()*pageBytes/max(1, bytes))))
}
