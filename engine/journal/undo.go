package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/bits"
	"os"
	"slices"

	"github.com/redsweep/redsweep/engine/seen"
)

// Undo is one attempt to put a backup back. It offers each key's last whole record, less those
// that earlier attempts restored. What it restores counts only once Commit is called.
type Undo struct {
	// Pending is how many records it offers, and DBs are their databases.
	Pending int64
	DBs     []int
	// Version is the backup's format.
	Version int
	// Earlier has, by a doubtful record's number, the key's last TTL change that is known to have been made.
	Earlier map[int64]Record

	reader  *Reader
	earlier marks
	offered bitset
	done    bitset
}

// Undo reads the backup through. With again, it also offers what has been restored before.
func (r *Reader) Undo(again bool) (*Undo, error) {
	u := &Undo{Version: r.Version, Earlier: map[int64]Record{}, reader: r, offered: newBitset(r.records), done: newBitset(r.records)}
	var err error
	u.earlier, err = readMarks(u.marksPath(), r.records)
	ignored := again && errors.Is(err, errMarks)
	if err != nil && !ignored {
		return nil, err
	}
	if r.Undone && !again {
		return u, nil
	}
	var keys seen.Set
	defer keys.Close()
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
			isLast := keys.Add(key)
			later, hidden := doubtful[key]
			switch {
			case isLast && record.Doubtful:
				doubtful[key] = record.Number
			case hidden && !record.Doubtful && !record.Deleted:
				record.Dump = ""
				u.Earlier[later] = record
				delete(doubtful, key)
			}
			if isLast && (again || !u.earlier.restored.has(record.Number)) {
				u.offer(&record)
			}
		}
	}
	slices.Sort(u.DBs)
	return u, nil
}

func (u *Undo) offer(record *Record) {
	u.offered.set(record.Number)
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

// Batches streams the records that are on offer and not yet Done. A batch may be empty.
func (u *Undo) Batches() iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		for records, err := range u.reader.Batches() {
			records = slices.DeleteFunc(records, func(r Record) bool { return !u.offered.has(r.Number) || u.done.has(r.Number) })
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
	if left > 0 || r.Damage.Lossy() {
		if err := (marks{restored: u.earlier.restored, interrupted: !ended}).write(u.marksPath(), r.records); err != nil {
			return fmt.Errorf("note what has been restored: %w", err)
		}
		return nil
	}
	if err := r.markUndone(); err != nil {
		return err
	}
	if err := os.Remove(u.marksPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
