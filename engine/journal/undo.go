package journal

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"github.com/redsweep/redsweep/engine/seen"
)

// Undo is one attempt to put a backup back. It offers each key's last whole record and all its records of
// elements, less those that earlier attempts restored. What it restores counts only once Commit is called.
type Undo struct {
	// Pending is how many keys it offers, and DBs are their databases.
	Pending int64
	DBs     []int
	// Others means that records are left to restore which it was not asked for.
	Others bool
	// Earlier has, by a doubtful record's number, the key's last TTL change that is known to have been made.
	Earlier map[int64]Record

	reader  *Reader
	earlier marks
	offered bitset
	done    bitset
	newest  bitset // of each key's records on offer
	older   []Step // the others, by key and then newest first
}

// Undo reads the backup through, for the keys that are wanted. With again, it also offers what has been restored before.
func (r *Reader) Undo(again bool, wanted func(key string) bool) (*Undo, error) {
	u := &Undo{Earlier: map[int64]Record{}, reader: r, offered: newBitset(r.records), done: newBitset(r.records), newest: newBitset(r.records)}
	var err error
	u.earlier, err = readMarks(u.marksPath(), r.records)
	ignored := again && errors.Is(err, errMarks)
	if err != nil && !ignored {
		return nil, err
	}
	if r.Undone && !again {
		return u, nil
	}
	var met keysMet
	defer met.close()
	doubtful := map[seen.Fingerprint]int64{}
	for _, part := range slices.Backward(r.parts) {
		var records []Record
		for batch, err := range r.batchesOf(part, false) {
			if err != nil {
				return nil, err
			}
			records = append(records, batch...)
		}
		for _, record := range slices.Backward(records) {
			key := seen.Of(record.DB, record.Key, 0)
			restored := u.earlier.restored.has(record.Number)
			offer := (again || !restored) && wanted(record.Key)
			counts, newest := met.meet(key, record.Trim != "", offer)
			later, hidden := doubtful[key]
			switch {
			case record.Trim != "":
			case counts && record.Doubtful:
				doubtful[key] = record.Number
			case hidden && !record.Doubtful && !record.Deleted:
				u.Earlier[later] = record
				delete(doubtful, key)
			}
			if counts && offer {
				u.offer(&record, newest)
			}
			u.Others = u.Others || counts && !offer && !restored
		}
	}
	slices.Sort(u.DBs)
	slices.SortStableFunc(u.older, func(a, b Step) int { return cmp.Compare(a.key, b.key) })
	return u, nil
}

// keysMet is what a reading from the end has met. A key with one record is in one set.
type keysMet struct {
	wholeOffered, wholePassed, trimOffered seen.Set
}

// meet reports whether a record counts, and whether it would be the key's newest on offer.
func (m *keysMet) meet(key seen.Fingerprint, trim, offer bool) (counts, newest bool) {
	switch {
	case trim:
		return true, offer && m.trimOffered.Add(key) && !m.wholeOffered.Has(key)
	case offer:
		return !m.wholePassed.Has(key) && m.wholeOffered.Add(key), !m.trimOffered.Has(key)
	}
	return !m.wholeOffered.Has(key) && m.wholePassed.Add(key), false
}

func (m *keysMet) close() {
	m.wholeOffered.Close()
	m.wholePassed.Close()
	m.trimOffered.Close()
}

func (u *Undo) offer(record *Record, newest bool) {
	u.offered.set(record.Number)
	if !newest {
		u.older = append(u.older, stepOf(record))
		return
	}
	u.newest.set(record.Number)
	u.Pending++
	if !slices.Contains(u.DBs, record.DB) {
		u.DBs = append(u.DBs, record.DB)
	}
}

// MayBeRestored reports whether an earlier attempt has, or may have, restored a record.
func (u *Undo) MayBeRestored(number int64) bool {
	return u.earlier.interrupted || u.reader.Undone || u.earlier.restored.has(number)
}

func (u *Undo) marksPath() string { return withExt(u.reader.file.Name(), extMarks) }

// Batches streams the newest record of each key on offer, Done or not. Steps says what is left of it. A batch may be empty.
func (u *Undo) Batches() iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		for records, err := range u.reader.Batches() {
			records = slices.DeleteFunc(records, func(r Record) bool { return !u.newest.has(r.Number) })
			if !yield(records, err) {
				return
			}
		}
	}
}

// Begin notes that writes are about to be made, for the next attempt if this one is killed.
// A full disk must not stand in the way of an undo, so it goes on without the note.
func (u *Undo) Begin() {
	if !u.reader.Undone {
		_ = marks{restored: u.earlier.restored, interrupted: true}.write(u.marksPath(), u.reader.records)
	}
}

// Done says that a record's key is as the record has it. It may be called concurrently.
func (u *Undo) Done(number int64) { u.done.set(number) }

// Retract takes back every Done, for a server that may have lost them.
func (u *Undo) Retract() {
	for i := range u.done {
		u.done[i].Store(0)
	}
}

// Commit marks the Done records as restored, and the backup as undone if none is left.
// Unless the attempt came to its end, others may have been restored as well.
func (u *Undo) Commit(ended bool) error {
	r := u.reader
	if r.Undone {
		return nil
	}
	left := 0
	for i := range u.done {
		left += bits.OnesCount64(u.offered[i].Load() &^ u.done[i].Load())
		u.earlier.restored[i].Or(u.done[i].Load())
	}
	if left > 0 || u.Others || r.Damage.Lossy() {
		interrupted := !ended || u.Others && u.earlier.interrupted
		if err := (marks{restored: u.earlier.restored, interrupted: interrupted}).write(u.marksPath(), r.records); err != nil {
			return fmt.Errorf("note what has been restored: %w", err)
		}
		return nil
	}
	if err := r.markUndone(); err != nil {
		return err
	}
	return remove(u.marksPath())
}
