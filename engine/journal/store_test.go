package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t interface {
	Helper()
	Fatalf(string, ...any)
}, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func deleted(key string) []Record {
	return []Record{{Key: key, Deleted: true, Dump: "dump of " + key, Before: -1, After: -1}}
}

func create(t testing.TB, s *Store, job string) *Writer {
	t.Helper()
	w, err := s.Create(Header{Job: job, Created: time.Now()})
	check(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

func intend(t testing.TB, w *Writer, records []Record) Batch {
	t.Helper()
	b, err := w.Intend(records)
	check(t, err)
	return b
}

// backUp makes a finished backup of one key and returns its path.
func backUp(t testing.TB, s *Store, job, key string) string {
	t.Helper()
	w := create(t, s, job)
	check(t, w.Settle(intend(t, w, deleted(key)), true))
	check(t, w.Close())
	return w.path
}

func mustOpen(t testing.TB, s *Store, job string) *Reader {
	t.Helper()
	r, err := s.Open(job)
	check(t, err)
	t.Cleanup(func() { r.Close() })
	return r
}

func readAll(t testing.TB, r *Reader) []Record {
	t.Helper()
	var all []Record
	for records, err := range r.Batches() {
		check(t, err)
		for _, record := range records {
			record.Link, record.Doubtful = Link{}, false
			all = append(all, record)
		}
	}
	equal(t, "Total", r.Total, int64(len(all)))
	return all
}

func TestNothingIsMadeUntilCreate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "backups")
	s := NewStore(dir)
	_, err := s.Open("j")
	fails(t, err, ErrNotFound)
	entries, err := s.List()
	check(t, err)
	equal(t, "entries", len(entries), 0)
	check(t, s.Prune(0))
	_, err = os.Stat(dir)
	fails(t, err, fs.ErrNotExist)
}

func TestAnyJobIDStaysPrivateAndInTheFolder(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "state", "backups")
	s := NewStore(dir)
	jobs := []string{"", ".", "../x", "a/b", "job", "JOB", "\x00\xff\n", strings.Repeat("é", 500)}
	for _, job := range jobs {
		backUp(t, s, job, job)
	}
	for _, job := range jobs {
		r := mustOpen(t, s, job)
		equal(t, "job", r.Header.Job, job)
		equal(t, "records", readAll(t, r), deleted(job))
	}
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		check(t, err)
		if !info.IsDir() {
			equal(t, "folder", filepath.Dir(path), dir)
			equal(t, path, info.Mode().Perm(), 0o600)
		} else if path != root {
			equal(t, path, info.Mode().Perm(), 0o700)
		}
		return nil
	}))
}

func TestCreateNamesAFolderThatCannotBeMade(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	if _, err := NewStore(filepath.Join(file, "backups")).Create(Header{}); err == nil || !strings.Contains(err.Error(), file) {
		t.Fatalf("got %v", err)
	}
}

func TestAReusedIDMeansItsNewestRun(t *testing.T) {
	s := NewStore(t.TempDir())
	undo := func(name, key string, undone bool) {
		t.Helper()
		r := mustOpen(t, s, name)
		equal(t, "records", readAll(t, r), deleted(key))
		equal(t, "Undone", r.Undone, undone)
		check(t, r.markUndone())
		check(t, r.markUndone())
		check(t, r.Close())
	}
	backUp(t, s, "nightly", "mon")
	backUp(t, s, "nightly", "tue")
	undo("nightly", "tue", false)
	backUp(t, s, "nightly", "wed")
	undo("nightly", "wed", false)
	undo("nightly", "wed", true)
	undo("nightly~1", "mon", false)
}

func TestAHeldFileIsNeitherOpenedNorPruned(t *testing.T) {
	s := NewStore(t.TempDir())
	held := func() {
		t.Helper()
		check(t, s.Prune(0))
		_, err := s.Open("j")
		fails(t, err, ErrBusy)
	}
	w := create(t, s, "j")
	intend(t, w, deleted("k"))
	held()
	check(t, w.Close())
	r := mustOpen(t, s, "j")
	held()
	check(t, r.markUndone())
	held()
	check(t, r.Close())
	check(t, s.Prune(0))
	_, err := s.Open("j")
	fails(t, err, ErrNotFound)
}

func TestPruneTakesOnlyOurOldFiles(t *testing.T) {
	s := NewStore(t.TempDir())
	old, fresh := backUp(t, s, "old", "k"), backUp(t, s, "fresh", "k")
	abandoned, err := rename(backUp(t, s, "crashed", "k"), extNew)
	check(t, err)
	notes, copied := filepath.Join(s.dir, "notes.backup"), old+".copy"
	check(t, os.WriteFile(notes, nil, 0o600))
	check(t, os.WriteFile(copied, nil, 0o600))
	for _, path := range []string{old, abandoned, notes, copied} {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	check(t, s.Prune(time.Hour))
	for path, stays := range map[string]bool{old: false, abandoned: false, fresh: true, notes: true, copied: true} {
		_, err := os.Stat(path)
		equal(t, path+" stays", err == nil, stays)
	}
}

func TestListShowsEveryBackupNewestFirst(t *testing.T) {
	s := NewStore(t.TempDir())
	ruined := backUp(t, s, "ruined", "k")
	check(t, os.Truncate(ruined, 30))
	backUp(t, s, "undone", "k")
	check(t, mustOpen(t, s, "undone").markUndone())
	create(t, s, "running")

	entries, err := s.List()
	check(t, err)
	equal(t, "entries", len(entries), 3)
	equal(t, "jobs", []string{entries[0].Header.Job, entries[1].Header.Job}, []string{"running", "undone"})
	equal(t, "Undone", []bool{entries[0].Undone, entries[1].Undone}, []bool{false, true})
	equal(t, "unreadable", entries[2].Path == ruined && entries[2].Err != nil, true)
	if _, err := s.Open("ruined"); err == nil || !strings.Contains(err.Error(), ruined) {
		t.Fatalf("got %v, want an error that names the file", err)
	}
}

func TestANewerVersionIsRefusedByName(t *testing.T) {
	s := NewStore(t.TempDir())
	path := backUp(t, s, "j", "k")
	data, err := os.ReadFile(path)
	check(t, err)
	for _, p := range [][]byte{data, data[preambleSize:]} {
		le.PutUint32(p[8:], 7)
		le.PutUint32(p[20:], checksum(p[:20]))
	}
	check(t, os.WriteFile(path, data, 0o600))
	_, err = s.Open("j")
	fails(t, err, ErrNewer)
	equal(t, "names the version", strings.Contains(err.Error(), "version 7"), true)
}
