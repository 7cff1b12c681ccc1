package journal

import (
	"cmp"
	"errors"
	"slices"

	"github.com/redsweep/redsweep/engine/seen"
)

// Step is a record that an undo offers, without its content.
type Step struct {
	Link
	key      seen.Fingerprint
	doubtful bool
	entries  bool // of a stream
}

func stepOf(r *Record) Step {
	return Step{Link: r.Link, key: seen.Of(r.DB, r.Key, 0), doubtful: r.Doubtful, entries: r.Trim == "stream"}
}

// Steps lists the records of a key that are not yet Done, and reports whether some are. They come in the order in which
// they go back: newest first, and then a stream's oldest first, since it takes entries only at its end.
func (u *Undo) Steps(newest *Record) (steps []Step, begun bool) {
	steps = []Step{stepOf(newest)}
	key := steps[0].key
	at, _ := slices.BinarySearchFunc(u.older, key, func(s Step, key seen.Fingerprint) int { return cmp.Compare(s.key, key) })
	for ; at < len(u.older) && u.older[at].key == key; at++ {
		steps = append(steps, u.older[at])
	}
	all := len(steps)
	steps = slices.DeleteFunc(steps, func(s Step) bool { return u.done.has(s.Number) })
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Compare(a.turn(), b.turn()) })
	return steps, len(steps) < all
}

func (s *Step) turn() int64 {
	if s.entries {
		return 1 + s.Number
	}
	return -s.Number
}

// Read returns a step's record. It may be called concurrently.
func (u *Undo) Read(s Step) (Record, error) {
	d := decoder{rest: make([]byte, s.length)}
	if _, err := u.reader.src.ReadAt(d.rest, s.offset); err != nil {
		return Record{}, err
	}
	record := d.record(uint32(u.reader.Version), true)
	if d.bad || seen.Of(record.DB, record.Key, 0) != s.key {
		return Record{}, errors.New("the file changed while it was open; undo again")
	}
	record.Link, record.Doubtful = s.Link, s.doubtful
	return record, nil
}
