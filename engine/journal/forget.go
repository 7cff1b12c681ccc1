package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Names are the keys to forget.
type Names interface {
	Match(key string) bool
	// Mentioned reports whether a job's command may give one away.
	Mentioned(command string) bool
}

// Forgotten counts the backups that were changed or removed, and the records that could have been restored from them.
type Forgotten struct{ Backups, Records int64 }

// ForgottenCommand takes the place of a header's command.
const ForgottenCommand = "(forgotten)"

// Forget removes a backup by its Entry.Name, or with "*" every one. If only is not nil, it removes just what they
// hold of those keys. A file that it cannot deal with, such as one in use, is named in the error and stops no other.
func (s *Store) Forget(name string, only Names) (done Forgotten, err error) {
	paths, prefix := make([]string, 1), ""
	if name == "*" {
		paths, err = s.files("", extBackup, extUndone)
	} else {
		paths[0], err = s.find(name)
	}
	if err != nil {
		return done, err
	}
	if name != "*" {
		prefix = prefixOf(paths[0])
	}
	var failures []error
	for _, path := range slices.Backward(paths) { // older runs first
		if err := s.forget(path, only, &done); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", describe(path), err))
		}
	}
	if err := s.removeLeftovers(prefix); err != nil {
		failures = append(failures, err)
	}
	if done.Backups > 0 {
		err = syncDir(s.dir)
	}
	if failures != nil {
		return done, fmt.Errorf("%d records are forgotten, but %d files are not dealt with; the first is %w", done.Records, len(failures), failures[0])
	}
	return done, err
}

func prefixOf(path string) string { return filepath.Base(path)[:len(jobPrefix(""))] }

func describe(path string) string {
	e := Entry{Path: path}
	if e.read() != nil {
		return path
	}
	return fmt.Sprintf("the backup of job %q", e.Header.Job)
}

func (s *Store) forget(path string, only Names, done *Forgotten) error {
	f, err := holdBackup(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r, err := survey(f, info.Size())
	switch {
	case err != nil && only != nil:
		return err
	case err != nil:
		done.Backups++
		return removeBackup(path)
	}
	records, concerned := r.Total, true
	if only != nil {
		records, concerned, err = r.search(only)
	}
	if err != nil || !concerned {
		return err
	}
	if only == nil || records == r.Total && !r.Damage.Lossy() {
		err = s.drop(r, path, info.ModTime())
	} else {
		err = replace(path, info.ModTime(), func(w io.Writer) error { return r.copyWithout(only, w) })
	}
	if err == nil {
		done.Backups, done.Records = done.Backups+1, done.Records+records
	}
	return err
}

// search counts the keys' records, and reports whether any byte of the file may be theirs:
// also in an aborted batch, in what cannot be read, or in the command.
func (r *Reader) search(names Names) (records int64, concerned bool, err error) {
	concerned = r.Damage != Damage{} || r.Header.Command != ForgottenCommand && names.Mentioned(r.Header.Command)
	s := r.scanner(2*preambleSize, r.size)
	for f, ok := s.next(); ok; f, ok = s.next() {
		d := decoder{rest: f.payload}
		for f.kind == kindIntent && len(d.rest) > 0 {
			record := d.record(s.version, false)
			if record.forgotten || !names.Match(record.Key) {
				continue
			}
			concerned = true
			if r.restores(f.batch.id) {
				records++
			}
		}
	}
	return records, concerned, s.err
}

// copyWithout writes the file anew, in today's format. Every batch and record keeps its number, so the marks beside it stay right.
func (r *Reader) copyWithout(names Names, w io.Writer) error {
	buf := r.start()
	if r.Damage.Stretches > 0 {
		buf = append(buf, 0) // the damage is not copied, but an undo must still learn of it
	}
	s := r.scanner(2*preambleSize, r.size)
	for f, ok := s.next(); ok; f, ok = s.next() {
		var records []Record
		d := decoder{rest: f.payload}
		for f.kind == kindIntent && len(d.rest) > 0 {
			record := d.record(s.version, true)
			if names.Match(record.Key) {
				record = Record{forgotten: true}
			}
			records = append(records, record)
		}
		if f.kind != kindHeader {
			buf = r.marker.appendFrame(buf, f.kind, f.batch, func(b []byte) []byte { return appendRecords(b, records) })
		}
		if _, err := w.Write(buf); err != nil {
			return err
		}
		buf = buf[:0]
	}
	return s.err
}

// start is the beginning of the file, without its command.
func (r *Reader) start() []byte {
	header := r.Header
	header.Command = ForgottenCommand
	return r.marker.appendStart(nil, header)
}

// drop removes a backup. If its id has older runs its header stays, so that the id does not come to mean one of them.
func (s *Store) drop(r *Reader, path string, written time.Time) error {
	runs, err := s.files(prefixOf(path), extBackup, extUndone)
	if err != nil {
		return err
	}
	if slices.Index(runs, path) != 0 || len(runs) == 1 {
		return removeBackup(path)
	}
	err = replace(path, written, content(r.start()))
	if err == nil {
		_, err = rename(path, extUndone)
	}
	return errors.Join(err, remove(withExt(path, extMarks), withExt(path, extEnding)))
}

// removeBackup takes the marks last: without them a backup would be restored twice.
func removeBackup(path string) error {
	return remove(withExt(path, extNew), path, withExt(path, extMarks), withExt(path, extEnding))
}

// removeLeftovers removes the temporary files of processes that were killed.
func (s *Store) removeLeftovers(prefix string) error {
	paths, err := s.files(prefix, extNew)
	for _, path := range paths {
		if failure := removeLeftover(path); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
			err = fmt.Errorf("%s: %w", path, failure)
		}
	}
	return err
}

func removeLeftover(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 { // its maker may be just about to lock it
		return err
	}
	f, err := hold(path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.Remove(path)
}
