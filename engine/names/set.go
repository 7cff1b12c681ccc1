// Package names keeps very many key names in order, in little more than their own bytes.
package names

import (
	"slices"

	"github.com/tidwall/btree"
)

// leafOverhead is about what the heap holds for each leaf, beside its bound.
const leafOverhead = 128

// Set is an ordered set of names, each of which may be marked. It is not safe for concurrent use, and must be closed.
type Set struct {
	leaves     btree.Map[string, *leaf] // by the least name that each may hold
	blocks     blocks
	boundBytes int64
	names      int64
	marked     int64
	entry      []byte // scratch
}

// NewSet returns an empty one.
func NewSet() *Set {
	s := &Set{}
	s.addLeaf("", nil, false)
	return s
}

// Len is how many names it has.
func (s *Set) Len() int64 { return s.names }

// Marked is how many of them are marked.
func (s *Set) Marked() int64 { return s.marked }

// Bytes is about how much memory it takes.
func (s *Set) Bytes() int64 { return s.blocks.bytes + s.boundBytes }

// Close gives the memory back. The set must not be used again.
func (s *Set) Close() {
	s.blocks.close()
	*s = Set{}
}

func (s *Set) addLeaf(bound string, data []byte, marked bool) {
	s.leaves.Set(bound, &leaf{data: s.blocks.hold(data), marked: marked})
	s.boundBytes += leafOverhead + int64(len(bound))
}

// leafOf returns the leaf in which a name belongs.
func (s *Set) leafOf(name string) (bound string, l *leaf) {
	s.leaves.Descend(name, func(b string, found *leaf) bool {
		bound, l = b, found
		return false
	})
	return bound, l
}

// Add adds a name, marks it if asked, and reports whether it is new. It never takes a mark away.
func (s *Set) Add(name string, mark bool) bool {
	_, l := s.leafOf(name)
	start, end := l.find(name)
	present := start < end
	if mark && (!present || l.data[start]&markBit == 0) {
		s.marked++
		l.marked = true
	}
	if present {
		if mark {
			l.data[start] |= markBit
		}
		return false
	}
	s.names++
	s.entry = appendEntry(s.entry[:0], name, mark)
	switch {
	case len(l.data)+len(s.entry) <= cap(l.data):
		l.data = slices.Insert(l.data, start, s.entry...)
	case len(l.data) == 0:
		s.replace(l, s.entry)
	default:
		left, right, bound := halve(slices.Concat(l.data[:start], s.entry, l.data[start:]))
		s.replace(l, left)
		s.addLeaf(bound, right, l.marked)
	}
	return true
}

// markOf returns the byte that holds a name's mark, or nil if it has none.
func (s *Set) markOf(name string) *byte {
	_, l := s.leafOf(name)
	start, end := l.find(name)
	if start == end || l.data[start]&markBit == 0 {
		return nil
	}
	return &l.data[start]
}

// IsMarked is false for a name that it does not have.
func (s *Set) IsMarked(name string) bool { return s.markOf(name) != nil }

// Unmark takes a name's mark away, if it has one.
func (s *Set) Unmark(name string) {
	if mark := s.markOf(name); mark != nil {
		*mark &^= markBit
		s.marked--
	}
}

func (s *Set) replace(l *leaf, data []byte) {
	old := l.data
	if cap(old) == blockBytes && len(data) <= blockBytes {
		l.data = append(old[:0], data...)
		return
	}
	l.data = s.blocks.hold(data)
	s.blocks.release(old)
}

// RemoveUnmarked removes a name unless it is marked, and reports whether it has.
func (s *Set) RemoveUnmarked(name string) bool {
	bound, l := s.leafOf(name)
	start, end := l.find(name)
	if start == end || l.data[start]&markBit != 0 {
		return false
	}
	s.names--
	l.data = slices.Delete(l.data, start, end)
	if cap(l.data) != blockBytes {
		s.replace(l, l.data)
	}
	if bound != "" && len(l.data) < blockBytes/3 {
		s.mergeBack(bound, l)
	}
	return true
}

// mergeBack moves a thin leaf into the one before it, if there is room.
func (s *Set) mergeBack(bound string, l *leaf) {
	var before *leaf
	s.leaves.Descend(bound, func(_ string, found *leaf) bool {
		before = found
		return found == l
	})
	if len(l.data) > 0 && len(before.data)+len(l.data) > blockBytes*7/8 {
		return
	}
	before.data = append(before.data, l.data...)
	before.marked = before.marked || l.marked
	s.blocks.release(l.data)
	s.leaves.Delete(bound)
	s.boundBytes -= leafOverhead + int64(len(bound))
}

// Walk visits the names from one on, until visit returns false. A name is good only during its visit.
func (s *Set) Walk(from string, visit func(name []byte) bool) {
	bound, first := s.leafOf(from)
	at, _ := first.find(from)
	s.leaves.Ascend(bound, func(_ string, l *leaf) bool {
		for at < len(l.data) {
			name, end := entryAt(l.data, at)
			if !visit(name) {
				return false
			}
			at = end
		}
		at = 0
		return true
	})
}

// TakeMarked takes the marks off some names from about one on, and returns those. It goes on until it
// has that many names or bytes, or has looked for a while. next is where to go on from, and "" after the last name.
func (s *Set) TakeMarked(from string, most, mostBytes int) (names []string, next string) {
	const mostLeaves = 2000
	leaves, bytes := 0, 0
	first, _ := s.leafOf(from)
	s.leaves.Ascend(first, func(bound string, l *leaf) bool {
		if leaves == mostLeaves || len(names) >= most || bytes >= mostBytes {
			next = bound
			return false
		}
		leaves++
		for at := 0; l.marked && at < len(l.data); {
			name, end := entryAt(l.data, at)
			if l.data[at]&markBit != 0 {
				l.data[at] &^= markBit
				names = append(names, string(name))
				bytes += len(name)
			}
			at = end
		}
		l.marked = false
		return true
	})
	s.marked -= int64(len(names))
	return names, next
}
