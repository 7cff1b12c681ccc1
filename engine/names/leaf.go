package names

import (
	"encoding/binary"
	"slices"
)

// leaf is a run of entries, in order. An entry is a varint of twice the name's length plus its mark, and then the name.
type leaf struct {
	data   []byte
	marked bool // some entry may be
}

const markBit = 1

func appendEntry(data []byte, name string, mark bool) []byte {
	head := uint64(len(name)) << 1
	if mark {
		head |= markBit
	}
	return append(binary.AppendUvarint(data, head), name...)
}

// entryAt returns the name of the entry that starts there, and where it ends.
func entryAt(data []byte, at int) (name []byte, end int) {
	head, size := uint64(data[at]), 1
	if head >= 0x80 {
		head, size = binary.Uvarint(data[at:])
	}
	end = at + size + int(head>>1)
	return data[at+size : end], end
}

// find returns where the name's entry starts and ends. If there is none, both are where it belongs.
func (l *leaf) find(name string) (start, end int) {
	for start < len(l.data) {
		other, end := entryAt(l.data, start)
		if string(other) >= name {
			if string(other) == name {
				return start, end
			}
			break
		}
		start = end
	}
	return start, start
}

// halve cuts two or more entries near the middle. bound is the shortest text that sorts after the left ones, and not after the right.
func halve(data []byte) (left, right []byte, bound string) {
	last, cut := entryAt(data, 0)
	next, end := entryAt(data, cut)
	for cut < len(data)/2 && end < len(data) {
		last, cut = next, end
		next, end = entryAt(data, cut)
	}
	shared := 0
	for shared < len(last) && last[shared] == next[shared] {
		shared++
	}
	return slices.Clip(data[:cut]), data[cut:], string(next[:shared+1])
}
