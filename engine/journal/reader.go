package journal

import (
	"errors"
	"fmt"
	"io"
	"iter"
)

// Reader holds one backup, against other undos and Prune, until it is closed.
type Reader struct {
	Header   Header
	Undone   bool
	Total    int64 // records to restore
	Doubtful int64 // those of them whose batch has no outcome
	Damage   Damage

	file   *heldFile
	src    io.ReaderAt
	size   int64
	states []state // by batch number
}

type state byte

const (
	unseen state = iota
	inDoubt
	wasApplied
	dropped // aborted, or its records are unreadable
)

// survey reads a whole file to learn each batch's outcome, which comes after its records.
func survey(src io.ReaderAt, size int64) (*Reader, error) {
	s, header, err := newScanner(src, size)
	if err != nil {
		return nil, err
	}
	r := &Reader{Header: header, src: src, size: size}
	for f, ok := s.next(); ok; f, ok = s.next() {
		id, n := f.batch.id, int64(f.batch.count)
		for id >= uint64(len(r.states)) {
			r.states = append(r.states, unseen)
		}
		switch was := r.states[id]; {
		case f.kind == kindIntent && was == unseen:
			r.states[id] = inDoubt
			r.Total += n
			r.Doubtful += n
		case f.kind == kindApplied && was == inDoubt:
			r.states[id] = wasApplied
			r.Doubtful -= n
		case f.kind == kindAborted && was == inDoubt:
			r.states[id] = dropped
			r.Total -= n
			r.Doubtful -= n
		case f.kind == kindApplied && was == unseen:
			r.states[id] = dropped
			s.damage.Lost += n
		}
	}
	r.Damage = s.damage
	return r, s.err
}

// Batches streams the applied and the doubtful batches in the order written.
// The caller may keep them. An error ends the sequence.
func (r *Reader) Batches() iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		if err := r.stream(yield); err != nil {
			yield(nil, fmt.Errorf("read the backup of job %q: %w", r.Header.Job, err))
		}
	}
}

func (r *Reader) stream(yield func([]Record, error) bool) error {
	s, _, err := newScanner(r.src, r.size)
	if err != nil {
		return err
	}
	left := r.Total
	for f, ok := s.next(); ok; f, ok = s.next() {
		if f.kind != kindIntent || !r.restores(f.batch.id) {
			continue
		}
		records := make([]Record, f.batch.count)
		decodeRecords(f.payload, f.batch.count, records)
		left -= int64(len(records))
		if !yield(records, nil) {
			return nil
		}
	}
	if s.err == nil && left != 0 {
		return errors.New("the file changed while it was open; undo again")
	}
	return s.err
}

func (r *Reader) restores(id uint64) bool {
	return id < uint64(len(r.states)) && (r.states[id] == inDoubt || r.states[id] == wasApplied)
}

// MarkUndone records that the backup has been put back. It renames the file,
// which leaves its bytes and its age as they are.
func (r *Reader) MarkUndone() error {
	if r.Undone {
		return nil
	}
	if _, err := rename(r.file.Name(), extUndone); err != nil {
		return fmt.Errorf("mark the backup as undone: %w", err)
	}
	r.Undone = true
	return nil
}

// Close lets go of the file.
func (r *Reader) Close() error { return r.file.Close() }
