package names

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func all(s *Set, from string) (names []string) {
	s.Walk(from, func(name []byte) bool {
		names = append(names, string(name))
		return true
	})
	return names
}

func unmarkAll(s *Set) (names []string) {
	for from, more := "", true; more; more = from != "" {
		var page []string
		page, from = s.TakeMarked(from, 50, 1<<20)
		names = append(names, page...)
	}
	return names
}

func TestASetAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string {
		switch n := random.IntN(3000); {
		case n < 3:
			return strings.Repeat("\x00", n)
		case n < 40:
			return strings.Repeat("k", 300*n) // from a tenth of a block to three blocks
		default:
			return fmt.Sprint("k\xff", n%7, ":", n)
		}
	}
	s, marks := NewSet(), map[string]bool{}
	defer s.Close()
	for round := range 30 {
		for range 2000 {
			name := name()
			marked, present := marks[name]
			right := s.IsMarked(name) == marked
			switch {
			case marked && random.IntN(4) == 0:
				s.Unmark(name)
				marks[name] = false
			case random.IntN(30) >= round:
				mark := random.IntN(8) == 0
				right = right && s.Add(name, mark) != present
				marks[name] = marked || mark
			case s.RemoveUnmarked(name):
				right = right && present && !marked
				delete(marks, name)
			default:
				right = right && (marked || !present)
			}
			if !right {
				t.Fatalf("round %d: a wrong answer for %.20q", round, name)
			}
		}
		want, from := slices.Sorted(maps.Keys(marks)), name()
		at, _ := slices.BinarySearch(want, from)
		if !slices.Equal(all(s, ""), want) || !slices.Equal(all(s, from), want[at:]) || s.Len() != int64(len(want)) {
			t.Fatalf("round %d: the names differ", round)
		}
		want = slices.DeleteFunc(want, func(name string) bool { return !marks[name] })
		if s.Marked() != int64(len(want)) || !slices.Equal(unmarkAll(s), want) || s.Marked() != 0 {
			t.Fatalf("round %d: the marks differ", round)
		}
		for _, name := range want {
			marks[name] = false
		}
	}
}

func TestRemovedNamesGiveTheirRoomBack(t *testing.T) {
	s := NewSet()
	defer s.Close()
	empty, random := s.Bytes(), rand.New(rand.NewPCG(3, 4))
	names := make([]string, 20_000)
	for i := range names {
		names[i] = fmt.Sprintf("session:%019d", random.Uint64()>>1)
		s.Add(names[i], false)
	}
	full := s.Bytes()
	for _, name := range names[len(names)/10:] {
		s.RemoveUnmarked(name)
	}
	if s.Bytes() > full/3 {
		t.Fatalf("a tenth of the names take %d of %d bytes", s.Bytes(), full)
	}
	for _, name := range names {
		s.RemoveUnmarked(name)
	}
	if s.Bytes() != empty {
		t.Fatalf("no names take %d bytes, and at first %d", s.Bytes(), empty)
	}
}
