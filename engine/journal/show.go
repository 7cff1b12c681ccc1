package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Key sums up the records of one kind that a page holds for a key.
type Key struct {
	Change
	Elements, Bytes int64
}

// Change is what was done to which key, and whether an undo has taken that back.
type Change struct {
	DB                         int
	Name                       string
	Deleted, Trimmed, Restored bool
}

// A page ends at this many keys, or bytes of their names.
const pageKeys, pageBytes = 1000, 256 << 10

// Show lists the wanted keys of a backup from a record's number on, and returns the number to go on from, or 0.
// It takes no lock, so it works on a backup that is in use, and stands in nobody's way.
func (s *Store) Show(name string, from int64, wanted func(key string) bool) (keys []Key, next int64, err error) {
	path, err := s.find(name)
	if err != nil {
		return nil, 0, err
	}
	keys, next, err = s.show(path, from, wanted)
	if err != nil {
		return nil, 0, fmt.Errorf("backup %s: %w", path, err)
	}
	return keys, next, nil
}

func (s *Store) show(path string, from int64, wanted func(key string) bool) (keys []Key, next int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	r, err := s.surveyOnce(f)
	if err != nil {
		return nil, 0, err
	}
	marks, err := readMarks(withExt(path, extMarks), r.records)
	if err != nil && !errors.Is(err, errMarks) {
		return nil, 0, err
	}
	index, bytes := map[Change]int{}, 0
	for records, err := range r.batchesOf(r.partFrom(from), true) {
		if err != nil {
			return nil, 0, err
		}
		for i := range records {
			record := &records[i]
			if record.Number < from || !wanted(record.Key) {
				continue
			}
			change := Change{record.DB, record.Key, record.Deleted, record.Trim != "", isUndone(path) || marks.restored.has(record.Number)}
			at, listed := index[change]
			if !listed {
				if len(keys) == pageKeys || bytes > pageBytes {
					return keys, record.Number, nil
				}
				at, index[change] = len(keys), len(keys)
				keys, bytes = append(keys, Key{Change: change}), bytes+len(record.Key)
			}
			keys[at].Elements += record.Elements()
			keys[at].Bytes += int64(len(record.Dump))
		}
	}
	return keys, 0, nil
}

// surveyed is a survey, which holds no name or value, and the file as it was then.
type surveyed struct {
	reader *Reader
	info   fs.FileInfo
}

// surveyOnce spares each further page of a file the reading of all of it.
func (s *Store) surveyOnce(f *os.File) (*Reader, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.shown
	if last == nil || !os.SameFile(last.info, info) || last.info.Size() != info.Size() || !last.info.ModTime().Equal(info.ModTime()) {
		r, err := survey(f, info.Size())
		if err != nil {
			return nil, err
		}
		r.Header.Command = ""
		s.shown = &surveyed{r, info}
	}
	r := *s.shown.reader
	r.src = f
	return &r, nil
}
