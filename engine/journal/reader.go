package journal

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
)

// Reader holds one backup, against other undos and Prune, until it is closed.
type Reader struct {
	Header   Header
	Version  int
	Undone   bool  // every record has been restored
	Total    int64 // records to restore
	Doubtful int64 // those of them whose batch has no outcome
	Damage   Damage

	file    *heldFile
	src     io.ReaderAt
	size    int64
	states  []state // by batch number
	marker  marker
	records int64 // in all whole intents, whatever their outcome
	parts   []part
}

// part is a stretch of the file that can be read by itself.
type part struct {
	from, to       int64 // offsets
	first, records int64 // the number of its first record, and how many it has
}

const partBytes = 256 << 10

// note counts an intent that ends at an offset.
func (r *Reader) note(f frame, end int64) {
	n := len(r.parts)
	if n == 0 || r.parts[n-1].to-r.parts[n-1].from > partBytes {
		r.parts = append(r.parts, part{from: end - headSize - int64(len(f.payload)), first: r.records})
	}
	last := &r.parts[len(r.parts)-1]
	last.to = end
	last.records += int64(f.batch.count)
	r.records += int64(f.batch.count)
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
	r := &Reader{Header: header, Version: int(s.version), src: src, size: size, marker: s.marker}
	forgotten := map[uint64]int64{} // by batch, until its outcome
	for f, ok := s.next(); ok; f, ok = s.next() {
		id := f.batch.id
		n := int64(f.batch.count) - f.forgotten - forgotten[id]
		delete(forgotten, id)
		for id >= uint64(len(r.states)) {
			r.states = append(r.states, unseen)
		}
		if f.kind == kindIntent {
			r.note(f, s.pos)
			forgotten[id] = f.forgotten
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
func (r *Reader) Batches() iter.Seq2[[]Record, error] { return r.batchesOf(r.partFrom(0), true) }

// partFrom is the rest of the file, from the part that has a record.
func (r *Reader) partFrom(number int64) part {
	for _, p := range r.parts {
		if number < p.first+p.records {
			return part{from: p.from, to: r.parts[len(r.parts)-1].to, first: p.first, records: r.records - p.first}
		}
	}
	return part{}
}

func (r *Reader) scanner(from, to int64) *scanner {
	return &scanner{src: r.src, pos: from, end: to, size: r.size, marker: r.marker, version: uint32(r.Version)}
}

func (r *Reader) batchesOf(p part, withDumps bool) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		s := r.scanner(p.from, p.to)
		number := p.first
		for f, ok := s.next(); ok; f, ok = s.next() {
			if f.kind != kindIntent {
				continue
			}
			first := number
			number += int64(f.batch.count)
			if number > p.first+p.records || !r.restores(f.batch.id) {
				continue
			}
			d, records := decoder{rest: f.payload}, make([]Record, f.batch.count)
			for i := range records {
				left := int64(len(d.rest))
				records[i] = d.record(s.version, withDumps)
				records[i].Link = Link{first + int64(i), s.pos - left, left - int64(len(d.rest))}
				records[i].Doubtful = r.states[f.batch.id] == inDoubt
			}
			if !yield(slices.DeleteFunc(records, func(r Record) bool { return r.forgotten }), nil) {
				return
			}
		}
		if s.err == nil && number != p.first+p.records {
			s.err = errors.New("the file changed while it was open; undo again")
		}
		if s.err != nil {
			yield(nil, fmt.Errorf("read the backup of job %q: %w", r.Header.Job, s.err))
		}
	}
}

func (r *Reader) restores(id uint64) bool {
	return id < uint64(len(r.states)) && (r.states[id] == inDoubt || r.states[id] == wasApplied)
}

// markUndone records that the backup has been put back. It renames the file,
// which leaves its bytes and its age as they are.
func (r *Reader) markUndone() error {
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
