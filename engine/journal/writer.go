package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// Batch names the records of one Intend. The zero Batch has none.
type Batch struct {
	id    uint64
	count uint32
}

// disk is what a Writer needs of its file.
type disk interface {
	io.WriterAt
	io.Closer
	Sync() error
	Truncate(size int64) error
}

// maxBuffer is the most that is gathered for one write, or kept after it.
const maxBuffer = 1 << 20

// A sync costs as much as many small transactions, and on a cluster each has few keys.
// So it waits for the batches that are out to come round again, until it has fullGroup records or gatherTime has passed.
const fullGroup, gatherTime = 128, time.Millisecond

// Writer appends to one backup and holds it until it is closed. It is safe for
// concurrent use. After one failure every new call fails.
type Writer struct {
	path   string
	file   disk
	marker marker

	mu         sync.Mutex
	idle       sync.Cond // signalled when a sync ends
	syncing    bool
	gathered   chan struct{} // closed when the next sync need wait no longer
	records    int           // that wait for it
	syncFailed bool          // a later sync could succeed without having saved the same bytes
	closed     bool
	err        error

	buf  []byte
	size int64 // of the file

	issued, written, synced uint64              // the newest batch that is in buf, with the OS, on disk
	unsettled               map[uint64]struct{} // batches with no outcome yet
	anyApplied              bool
}

// Intend returns once records are on disk. If it fails, they must not be applied.
func (w *Writer) Intend(records []Record) (Batch, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil || len(records) == 0 {
		return Batch{}, w.err
	}
	b := w.issue(records)
	w.unsettled[b.id] = struct{}{}
	w.checkGathered()
	if w.awaitDisk(b) {
		return b, nil
	}
	delete(w.unsettled, b.id)
	if b.id <= w.written {
		w.abort(b)
	}
	return Batch{}, w.err
}

// Amend settles a batch that was applied, though not as intended, and returns once the true records are on disk.
// They go in one write with its abort, so that the file does not hold both.
func (w *Writer) Amend(old Batch, records []Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	b := w.issue(records)
	w.anyApplied = true
	w.buf = w.marker.appendFrame(w.buf, kindApplied, b, nil)
	delete(w.unsettled, old.id)
	w.abort(old)
	w.awaitDisk(b)
	return w.err
}

func (w *Writer) issue(records []Record) Batch {
	w.issued++
	w.records += len(records)
	b := Batch{w.issued, uint32(len(records))}
	w.buf = w.marker.appendFrame(w.buf, kindIntent, b, func(buf []byte) []byte { return appendRecords(buf, records) })
	return b
}

// awaitDisk reports whether the batch got there.
func (w *Writer) awaitDisk(b Batch) bool {
	if len(w.buf) > maxBuffer {
		w.flush()
	}
	// Whoever finds no sync under way does one for all who have come so far.
	// A batch that is in the file sees its sync through even if a later write
	// fails: there may be no room left to abort it.
	for w.synced < b.id && !w.syncFailed && (w.err == nil || b.id <= w.written) {
		if w.syncing {
			w.idle.Wait()
		} else {
			w.sync()
		}
	}
	return b.id <= w.synced
}

// Settle records a batch's outcome, once. An abort is with the OS when it
// returns. Even a failed Writer tries to record it, to leave less in doubt.
func (w *Writer) Settle(b Batch, applied bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.id == 0 || w.closed {
		return w.err
	}
	if _, ok := w.unsettled[b.id]; !ok {
		return fmt.Errorf("batch %d of the backup is settled already", b.id)
	}
	delete(w.unsettled, b.id)
	w.checkGathered()
	if applied {
		w.anyApplied = true
		w.buf = w.marker.appendFrame(w.buf, kindApplied, b, nil)
	} else {
		w.abort(b)
	}
	return w.err
}

// abort writes its frame twice, so that damage to one does not bring the batch back.
func (w *Writer) abort(b Batch) {
	for range 2 {
		w.buf = w.marker.appendFrame(w.buf, kindAborted, b, nil)
	}
	w.flush()
}

// flush hands buf to the OS. A write that fails is cut off again: it may have
// left whole intents that will never be applied.
func (w *Writer) flush() {
	if _, err := w.file.WriteAt(w.buf, w.size); err != nil {
		w.fail(errors.Join(err, w.file.Truncate(w.size)))
		w.issued = w.written // the intents in buf are gone
	} else {
		w.size += int64(len(w.buf))
		w.written = w.issued
	}
	w.buf = w.buf[:0]
	if cap(w.buf) > 2*maxBuffer {
		w.buf = nil
	}
}

func (w *Writer) isGathered() bool {
	return w.records >= fullGroup || uint64(len(w.unsettled)) <= w.issued-w.synced
}

func (w *Writer) checkGathered() {
	if w.gathered != nil && w.isGathered() {
		close(w.gathered)
		w.gathered = nil
	}
}

// gather lets go of the lock while it waits.
func (w *Writer) gather() {
	if w.isGathered() {
		return
	}
	gathered := make(chan struct{})
	w.gathered = gathered
	w.mu.Unlock()
	select {
	case <-gathered:
	case <-time.After(gatherTime):
	}
	w.mu.Lock()
	w.gathered = nil
}

// sync lets go of the lock while it waits for the disk, so the next group can gather.
func (w *Writer) sync() {
	w.syncing = true
	w.gather()
	w.flush()
	upTo := w.written
	w.records = 0
	w.mu.Unlock()
	err := w.file.Sync()
	w.mu.Lock()
	w.syncing, w.syncFailed = false, err != nil
	w.fail(err)
	if err == nil {
		w.synced = upTo
	}
	w.idle.Broadcast()
}

func (w *Writer) fail(err error) {
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("write the backup: %w", err)
	}
}

// Close syncs the file, or removes it if it has nothing to restore. It returns
// the Writer's first failure. A second Close does nothing.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.syncing {
		w.idle.Wait()
	}
	if w.closed {
		return nil
	}
	w.closed = true
	if w.anyApplied || len(w.unsettled) > 0 {
		w.flush()
		w.fail(w.file.Sync())
	} else {
		w.fail(os.Remove(w.path))
	}
	w.fail(w.file.Close())
	err := w.err
	w.fail(os.ErrClosed)
	return err
}
