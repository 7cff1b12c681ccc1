package keylist

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"os"

	"github.com/redsweep/redsweep/engine/seen"
)

const (
	// A page ends at either bound.
	pageEntries, pageBytes = 500, 128 << 10
	// entriesPerLook bounds the memory for finding repeats, to about 20 MB.
	entriesPerLook = 2_000_000
)

// Spool keeps entries in a file that has no name, so nothing can change it, and no crash leaves it behind.
// Once it has been filled it is a rules.List.
type Spool struct {
	file    *os.File
	pages   []page
	open    []byte // the entries that are in no page yet
	entries int
	repeats big.Int // has the bit of each entry that an earlier one stands for
	dropped int
}

// page is where a run of entries ends, in bytes and in entries. Each is its length and then its text.
type page struct {
	offset  int64
	entries int
}

func newSpool(dir string) (*Spool, error) {
	file, err := os.CreateTemp(dir, ".redsweep-*")
	if err != nil {
		return nil, err
	}
	return &Spool{file: file, pages: []page{{}}}, os.Remove(file.Name())
}

// Close frees the file's space.
func (s *Spool) Close() { _ = s.file.Close() }

// Len is the number of different entries.
func (s *Spool) Len() int64 { return int64(s.entries - s.dropped) }

// Pages is the number of pages.
func (s *Spool) Pages() int { return len(s.pages) - 1 }

func (s *Spool) end() page { return s.pages[s.Pages()] }

func (s *Spool) add(entry string) error {
	s.open = binary.AppendUvarint(s.open, uint64(len(entry)))
	s.open = append(s.open, entry...)
	s.entries++
	if s.entries-s.end().entries < pageEntries && len(s.open) < pageBytes {
		return nil
	}
	return s.endPage()
}

func (s *Spool) endPage() error {
	_, err := s.file.Write(s.open)
	s.pages = append(s.pages, page{s.end().offset + int64(len(s.open)), s.entries})
	s.open = s.open[:0]
	return err
}

// finish ends the filling, and of the entries that have one name keeps the first.
// Each look at the file takes its own share of the names.
func (s *Spool) finish(name func(entry string) string) error {
	err := s.endPage()
	looks := s.entries/entriesPerLook + 1
	for look := 0; look < looks && err == nil; look++ {
		err = s.dropRepeats(name, look, looks)
	}
	return err
}

func (s *Spool) dropRepeats(name func(entry string) string, look, looks int) error {
	var met seen.Set
	defer met.Close()
	for number := range s.Pages() {
		entries, err := s.read(number)
		if err != nil {
			return err
		}
		for i, entry := range entries {
			fingerprint := seen.Of(0, name(entry), 0)
			if uint64(fingerprint)%uint64(looks) == uint64(look) && !met.Add(fingerprint) {
				s.repeats.SetBit(&s.repeats, s.pages[number].entries+i, 1)
				s.dropped++
			}
		}
	}
	return nil
}

// Page returns a page's entries, less the repeats.
func (s *Spool) Page(number int) ([]string, error) {
	entries, err := s.read(number)
	kept := entries[:0]
	for i, entry := range entries {
		if s.repeats.Bit(s.pages[number].entries+i) == 0 {
			kept = append(kept, entry)
		}
	}
	return kept, err
}

func (s *Spool) read(number int) ([]string, error) {
	from, to := s.pages[number], s.pages[number+1]
	data := make([]byte, to.offset-from.offset)
	if _, err := s.file.ReadAt(data, from.offset); err != nil {
		return nil, fmt.Errorf("the copy of the names cannot be read: %w", err)
	}
	all := string(data) // which the entries share
	entries := make([]string, 0, to.entries-from.entries)
	for at := 0; at < len(data); {
		length, width := binary.Uvarint(data[at:])
		start := at + width
		at = start + int(length)
		entries = append(entries, all[start:at])
	}
	return entries, nil
}
