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
	// entriesPerLook bounds the memory for finding repeats, to about 10 MB.
	entriesPerLook   = 400_000
	fingerprintBytes = 8
)

// Spool keeps entries in a file that has no name, so nothing can change it, and no crash leaves it behind.
// Once it has been filled it is a rules.List.
type Spool struct {
	file    *os.File
	pages   []page // with the start of the one after the last
	entries int
	repeats big.Int // has the bit of each entry that an earlier one stands for
	dropped int

	fingerprints, texts []byte // of the page that is being filled
}

// page is where a run of entries starts, in bytes and in entries. It holds
// the fingerprints of their names, and then the length and the text of each.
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

// add takes an entry that stands for the name.
func (s *Spool) add(name, entry string) error {
	s.fingerprints = binary.LittleEndian.AppendUint64(s.fingerprints, uint64(seen.Of(0, name, 0)))
	s.texts = binary.AppendUvarint(s.texts, uint64(len(entry)))
	s.texts = append(s.texts, entry...)
	s.entries++
	if len(s.fingerprints) < pageEntries*fingerprintBytes && len(s.texts) < pageBytes {
		return nil
	}
	return s.endPage()
}

func (s *Spool) endPage() error {
	s.fingerprints = append(s.fingerprints, s.texts...)
	written, err := s.file.Write(s.fingerprints)
	s.pages = append(s.pages, page{s.pages[s.Pages()].offset + int64(written), s.entries})
	s.fingerprints, s.texts = s.fingerprints[:0], s.texts[:0]
	return err
}

// finish ends the filling, and of the entries for one name keeps the first.
// Each look at the fingerprints takes its own share of them.
func (s *Spool) finish() error {
	if err := s.endPage(); err != nil {
		return err
	}
	looks := uint32(s.entries/entriesPerLook + 1)
	met := make(map[uint64]struct{}, s.entries/int(looks))
	buffer := make([]byte, pageEntries*fingerprintBytes)
	for look := range looks {
		clear(met)
		for number, from := range s.pages[:s.Pages()] {
			entries := s.pages[number+1].entries - from.entries
			if _, err := s.file.ReadAt(buffer[:entries*fingerprintBytes], from.offset); err != nil {
				return err
			}
			for i := range entries {
				fingerprint := binary.LittleEndian.Uint64(buffer[i*fingerprintBytes:])
				if uint32(fingerprint)%looks != look {
					continue
				}
				before := len(met)
				met[fingerprint] = struct{}{}
				if len(met) == before {
					s.repeats.SetBit(&s.repeats, from.entries+i, 1)
					s.dropped++
				}
			}
		}
	}
	return nil
}

// Page returns a page's entries, less the repeats.
func (s *Spool) Page(number int) ([]string, error) {
	from, to := s.pages[number], s.pages[number+1]
	count := to.entries - from.entries
	start := from.offset + int64(count*fingerprintBytes)
	data := make([]byte, to.offset-start)
	if _, err := s.file.ReadAt(data, start); err != nil {
		return nil, fmt.Errorf("the copy of the names cannot be read: %w", err)
	}
	texts := string(data) // which the entries share
	entries := make([]string, 0, count)
	at := 0
	for entry := from.entries; entry < to.entries; entry++ {
		length, width := binary.Uvarint(data[at:])
		at += width
		if s.repeats.Bit(entry) == 0 {
			entries = append(entries, texts[at:][:length])
		}
		at += int(length)
	}
	return entries, nil
}
