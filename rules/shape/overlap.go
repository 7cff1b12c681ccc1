package shape

import (
	"bytes"
	"slices"
)

const (
	maxIsolated = 20        // groups; each is compared with every entry
	maxExcept   = 8         // keeps a selection short enough to read
	maxSteps    = 2_000_000 // for one group; some milliseconds
)

// spelling bounds what the wildcards of an entry stand for. It is taken from the names themselves,
// so it holds however they were grouped.
type spelling struct {
	bytes [4]uint64 // those that any name has
	hard  int       // the most hard separators in one name
}

func spellingOf[T string | []byte](name T) (s spelling) {
	for i := range len(name) {
		c := name[i]
		s.bytes[c/64] |= 1 << (c % 64)
		if kinds[c] == hard {
			s.hard++
		}
	}
	return s
}

func (s *spelling) has(c byte) bool { return s.bytes[c/64]&(1<<(c%64)) != 0 }

func (s *spelling) add(o *spelling) {
	for i := range s.bytes {
		s.bytes[i] |= o.bytes[i]
	}
	s.hard = max(s.hard, o.hard)
}

// isolate finds the patterns to take from a group's own so that exactly its keys are left.
// It fails if that cannot be shown, or if the pattern reaches into a queue, whose other names may come at any time.
func (t *Tally) isolate(own, all []*entry) (except []string, ok bool) {
	pattern := widen(own[0].shape)
	m := matcher{steps: maxSteps}
	for _, other := range all {
		if !m.mayMatch(other, pattern) {
			continue
		}
		if t.kinds[other.kind].queue != "" {
			return nil, false
		}
		theirs := widen(other.shape)
		if bytes.Equal(theirs, pattern) || slices.Contains(except, glob(theirs)) {
			continue
		}
		oneName := !bytes.Contains(theirs, []byte{masked})
		takesOwn := !oneName && slices.ContainsFunc(own, func(e *entry) bool { return m.mayMatch(e, theirs) })
		if takesOwn || len(except) == maxExcept {
			return nil, false
		}
		except = append(except, glob(theirs))
	}
	slices.Sort(except)
	return except, true
}

// matcher compares entries with patterns, until its steps are used up.
type matcher struct{ steps int }

// mayMatch is false only if none of the entry's names matches a pattern, which is written as a shape.
func (m *matcher) mayMatch(e *entry, pattern []byte) bool {
	shape := e.shape
	for len(shape) > 0 && len(pattern) > 0 && shape[0] > learned && pattern[0] > learned {
		if shape[0] != pattern[0] {
			return false
		}
		shape, pattern = shape[1:], pattern[1:]
	}
	for _, c := range pattern {
		if c != masked && !e.spelling.has(c) {
			return false
		}
	}
	m.steps -= len(shape) * len(pattern)
	return m.steps < 0 || intersect(shape, pattern, e.spelling.hard > spellingOf(e.shape).hard)
}

// intersect reports whether some text matches both. The shape's wildcards may be known to hold no hard separator.
func intersect(shape, pattern []byte, hardInWildcards bool) bool {
	// reached[j] means that some text matches both the pattern so far and shape[:j].
	reached := make([]bool, len(shape)+1)
	reached[0] = true
	skip := func(anything bool) {
		for j, c := range shape {
			reached[j+1] = reached[j+1] || reached[j] && (anything || c <= learned)
		}
	}
	skip(false)
	for _, c := range pattern {
		if c != masked {
			inWildcards := kinds[c] != hard || hardInWildcards
			for j := len(shape); j >= 0; j-- {
				absorbed := reached[j] && j < len(shape) && shape[j] <= learned && inWildcards
				reached[j] = absorbed || j > 0 && reached[j-1] && shape[j-1] == c
			}
		}
		skip(c == masked)
	}
	return reached[len(shape)]
}
