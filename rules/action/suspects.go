package action

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// suspects are elements that a first look has selected, the oldest first. A second's worth
// of them may wait, so each is only a name and a mark. No method changes its receiver.
type suspects struct {
	pages []suspectPage
	bytes int
}

type suspectPage struct {
	packed []byte // for each: a mark, the length of its name, and the name
	due    time.Duration
}

const markBytes = 4

// mark sums up what an element's selection rested on, besides its name.
func (a *elementTrim) mark(e *Element, absence uint64) uint32 {
	if a.filter.Calls() == 0 {
		return 0
	}
	detail := xxhash.Sum64String(e.Value)
	if a.kind == "zset" { // ZSCAN writes scores in its own way
		score, _ := strconv.ParseFloat(e.Value, 64)
		detail = math.Float64bits(score)
	}
	sum := absence ^ detail
	return uint32(sum ^ sum>>32)
}

func (s suspects) empty() bool { return len(s.pages) == 0 }

func (s suspects) due() time.Duration { return s.pages[0].due }

func (s suspects) with(elements []Element, marks []uint32, due time.Duration) suspects {
	size := 0
	for i := range elements {
		size += markBytes + 2 + len(elements[i].Name)
	}
	packed := make([]byte, 0, size)
	for i := range elements {
		packed = binary.LittleEndian.AppendUint32(packed, marks[i])
		packed = binary.AppendUvarint(packed, uint64(len(elements[i].Name)))
		packed = append(packed, elements[i].Name...)
	}
	return suspects{append(s.pages, suspectPage{packed, due}), s.bytes + len(packed)}
}

// oldest are all from one page.
func (s suspects) oldest(most int) (names []string, marks []uint32) {
	for rest := s.pages[0].packed; len(rest) > 0 && len(names) < most; {
		marks = append(marks, binary.LittleEndian.Uint32(rest))
		var name []byte
		name, rest = cutSuspect(rest)
		names = append(names, string(name))
	}
	return names, marks
}

func (s suspects) without(oldest int) suspects {
	rest := s.pages[0].packed
	for range oldest {
		_, rest = cutSuspect(rest)
	}
	left := suspects{s.pages[1:], s.bytes - len(s.pages[0].packed) + len(rest)}
	if len(rest) > 0 {
		left.pages = slices.Concat([]suspectPage{{rest, s.due()}}, left.pages)
	}
	return left
}

func cutSuspect(packed []byte) (name, rest []byte) {
	length, size := binary.Uvarint(packed[markBytes:])
	packed = packed[markBytes+size:]
	return packed[:length], packed[length:]
}
