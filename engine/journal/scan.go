package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Damage is what could not be read. It is zero for a sound file.
type Damage struct {
	Stretches int   // runs of unreadable bytes before the last whole frame
	TornTail  bool  // the file ends in something that is no whole frame, as after a crash
	Lost      int64 // records known to have been applied and to be unreadable; there may be more
}

// Lossy reports whether records may be missing that a job wrote in full.
func (d Damage) Lossy() bool { return d.Stretches > 0 || d.Lost > 0 }

type frame struct {
	kind    byte
	batch   Batch
	payload []byte // valid until the next frame is read
	// forgotten is how many of an intent's records are.
	forgotten int64
}

const readAhead = 64 << 10

// scanner yields the whole frames of a file and steps over everything else.
type scanner struct {
	src      io.ReaderAt
	size     int64 // of the file
	pos, end int64 // of what is left to read
	marker   marker
	version  uint32
	last     uint64 // the newest intent so far
	damage   Damage
	err      error

	window []byte // the file's bytes from offset base
	base   int64
}

// newScanner reads a file as far as its header.
func newScanner(src io.ReaderAt, size int64) (*scanner, Header, error) {
	s := &scanner{src: src, size: size, end: size}
	for ; s.pos < 2*preambleSize; s.pos += preambleSize {
		p := s.peek(preambleSize)
		if p != nil && string(p[:8]) == magic && sealed(p) {
			s.version, s.marker = max(s.version, le.Uint32(p[8:])), marker(p[12:])
		} else {
			s.damage.Stretches = 1
		}
	}
	if s.version > Version {
		return nil, Header{}, fmt.Errorf("%w: it has format version %d and this one reads up to %d; upgrade redsweep", ErrNewer, s.version, Version)
	}
	if s.version > 0 {
		f, ok := s.next()
		if ok && f.kind == kindHeader {
			if h, ok := decodeHeader(f.payload); ok {
				return s, h, nil
			}
		}
	}
	if s.err != nil {
		return nil, Header{}, s.err
	}
	return nil, Header{}, errors.New("both copies of its header are damaged; replace the file from a copy, or move it away")
}

// peek returns the n bytes at pos, or nil if they cannot be had.
func (s *scanner) peek(n int64) []byte {
	if s.err != nil || n > s.end-s.pos {
		return nil
	}
	if s.pos+n > s.base+int64(len(s.window)) {
		want := int(min(max(n, readAhead), s.end-s.pos))
		s.window, s.base = slices.Grow(s.window[:0], want)[:want], s.pos
		if got, err := s.src.ReadAt(s.window, s.pos); got < want {
			s.err = err
			return nil
		}
	}
	return s.window[s.pos-s.base:][:n]
}

// next returns the next whole frame. When there is none, err says whether a read failed.
func (s *scanner) next() (frame, bool) {
	start := s.pos
	for s.peek(headSize) != nil {
		if f, ok := s.frame(); ok {
			if s.pos > start {
				s.damage.Stretches++
			}
			s.pos += headSize + int64(len(f.payload))
			return f, true
		}
		// Nothing in a bad frame is trusted, least of all its length: look for the next marker.
		rest := s.window[s.pos-s.base+1:]
		skip := bytes.Index(rest, s.marker[:])
		if skip < 0 {
			skip = len(rest) - len(s.marker)
		}
		s.pos += 1 + int64(skip)
	}
	s.damage.TornTail = start < s.end
	return frame{}, false
}

// frame decodes the frame at pos, if a whole one is there.
func (s *scanner) frame() (frame, bool) {
	head := s.peek(headSize)
	if marker(head) != s.marker || !sealed(head) {
		return frame{}, false
	}
	f := frame{kind: head[8], batch: Batch{le.Uint64(head[9:]), le.Uint32(head[17:])}}
	length, sum := le.Uint64(head[21:]), le.Uint32(head[29:])
	// Every batch takes up a frame, so the file's size bounds its number, and with that the reader's memory.
	if length > uint64(s.size) || f.batch.id > uint64(s.size) {
		return frame{}, false
	}
	whole := s.peek(headSize + int64(length))
	if whole == nil || checksum(whole[headSize:]) != sum {
		return frame{}, false
	}
	f.payload = whole[headSize:]
	if f.kind != kindIntent {
		return f, f.kind == kindHeader || f.kind == kindApplied || f.kind == kindAborted
	}
	var sound bool
	f.forgotten, sound = countRecords(f, s.version)
	if f.batch.id <= s.last || !sound {
		return frame{}, false
	}
	s.last = f.batch.id
	return f, true
}
