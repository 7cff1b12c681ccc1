package journal

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Reasons for which Open refuses.
var (
	ErrNotFound = errors.New("no backup")
	ErrBusy     = errors.New("in use by a running job, an undo or CLEAN.FORGET; try again when that has ended")
	ErrNewer    = errors.New("written by a newer release")
)

const (
	extNew    = ".new" // until its header is on disk
	extBackup = ".backup"
	extUndone = ".undone"
	extMarks  = ".restored" // beside a backup that is partly undone
	extEnding = ".ended"    // beside one whose job has ended
)

// ownName is a hash of the job's id, which run of that id it is, and the file's marker.
var ownName = regexp.MustCompile(`^[0-9a-f]{32}-([0-9]{10})-[0-9a-f]{16}\.(new|backup|undone|restored|ended)$`)

func jobPrefix(job string) string {
	sum := sha256.Sum256([]byte(job))
	return fmt.Sprintf("%x-", sum[:16])
}

func runOf(path string) int64 {
	run, _ := strconv.ParseInt(ownName.FindStringSubmatch(filepath.Base(path))[1], 10, 64)
	return run
}

// Store is a folder of backups, which several processes may share.
type Store struct {
	dir string

	mu    sync.Mutex
	shown *surveyed // the last file that Show read
}

// NewStore does no I/O: the folder is made by the first Create.
func NewStore(dir string) *Store { return &Store{dir: filepath.Clean(dir)} }

// files returns the paths of our files that start with prefix and have one of
// exts. Those of one job come newest first.
func (s *Store) files(prefix string, exts ...string) ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	var paths []string
	for _, e := range slices.Backward(entries) {
		name := e.Name()
		if strings.HasPrefix(name, prefix) && slices.Contains(exts, filepath.Ext(name)) && e.Type().IsRegular() && ownName.MatchString(name) {
			paths = append(paths, filepath.Join(s.dir, name))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	return paths, nil
}

// Create starts a new backup, beside any earlier ones of the same job id.
func (s *Store) Create(h Header) (*Writer, error) {
	if err := makeDir(s.dir); err != nil {
		return nil, fmt.Errorf("make the backup folder: %w", err)
	}
	prefix := jobPrefix(h.Job)
	earlier, err := s.files(prefix, extBackup, extUndone)
	if err != nil {
		return nil, err
	}
	// Runs are counted, not timed, so their order survives a clock that is set back.
	var run int64
	if len(earlier) > 0 {
		run = runOf(earlier[0])
	}
	w := &Writer{unsettled: map[uint64]struct{}{}}
	w.idle.L = &w.mu
	rand.Read(w.marker[:])
	w.path = filepath.Join(s.dir, fmt.Sprintf("%s%010d-%x%s", prefix, run+1, w.marker, extNew))
	w.file, err = hold(w.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, fmt.Errorf("create the backup: %w", err)
	}
	w.buf = w.marker.appendStart(nil, h)
	w.flush()
	w.fail(w.file.Sync())
	if w.err == nil {
		w.path, err = rename(w.path, extBackup)
		w.fail(err)
	}
	if w.err != nil {
		return nil, w.Close()
	}
	return w, nil
}

// find returns the path of a backup by its Entry.Name.
// An id alone always means its newest run, so that undoing twice cannot reach an older one.
func (s *Store) find(name string) (string, error) {
	paths, err := s.files(jobPrefix(name), extBackup, extUndone)
	at := strings.LastIndexByte(name, '~')
	if at > 0 && len(paths) == 0 {
		paths, err = s.files(jobPrefix(name[:at]), extBackup, extUndone)
		paths = slices.DeleteFunc(paths, func(p string) bool { return fmt.Sprint(runOf(p)) != name[at+1:] })
	}
	if err != nil {
		return "", err
	}
	if len(paths) == 0 {
		return "", fmt.Errorf("job %q has %w in %s; CLEAN.JOBS lists those that can be undone", name, ErrNotFound, s.dir)
	}
	return paths[0], nil
}

// Open takes a backup by its Entry.Name, and reads it through to count and check its records.
func (s *Store) Open(name string) (*Reader, error) {
	path, err := s.find(name)
	if err != nil {
		return nil, err
	}
	r, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("backup %s: %w", path, err)
	}
	return r, nil
}

func holdBackup(path string) (*heldFile, error) {
	f, err := hold(path, os.O_RDWR) // NFS gives an exclusive lock to writers only
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrBusy // its holder has just renamed or removed it
	}
	return f, err
}

func open(path string) (*Reader, error) {
	f, err := holdBackup(path)
	if err != nil {
		return nil, err
	}
	var r *Reader
	info, err := f.Stat()
	if err == nil {
		r, err = survey(f, info.Size())
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	r.file, r.Undone = f, isUndone(path)
	return r, nil
}

// Entry describes one backup, which may still be being written.
type Entry struct {
	Name   string // the job's id, or id~run where a later job had the same id
	Header Header
	Undone bool
	Path   string
	Err    error // why Header could not be read
}

// List returns every backup, newest first. It reads only their headers.
func (s *Store) List() ([]Entry, error) { return s.list("") }

// Runs is List for the jobs that had one id. It opens no other file.
func (s *Store) Runs(job string) ([]Entry, error) { return s.list(jobPrefix(job)) }

func (s *Store) list(prefix string) ([]Entry, error) {
	paths, err := s.files(prefix, extBackup, extUndone)
	var entries []Entry
	later := map[string]bool{}
	for _, path := range paths {
		e := Entry{Path: path, Undone: isUndone(path)}
		e.Err = e.read()
		if errors.Is(e.Err, fs.ErrNotExist) {
			continue
		}
		e.Name = e.Header.Job
		if later[e.Name] {
			e.Name += fmt.Sprint("~", runOf(path))
		}
		later[e.Header.Job], entries = true, append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Header.Created.Compare(a.Header.Created) })
	return entries, err
}

func (e *Entry) read() error {
	f, err := os.Open(e.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	_, e.Header, err = newScanner(f, info.Size())
	return err
}

// Prune removes the backups last written more than keep ago, except those in use.
func (s *Store) Prune(keep time.Duration) error {
	paths, errs := s.files("", extNew, extBackup, extUndone, extMarks, extEnding)
	for _, path := range paths {
		err := prune(path, keep)
		if !errors.Is(err, ErrBusy) && !errors.Is(err, fs.ErrNotExist) {
			errs = errors.Join(errs, err)
		}
	}
	return errs
}

func prune(path string, keep time.Duration) error {
	if filepath.Ext(path) == extNew {
		keep = max(keep, time.Minute) // Create may be just about to lock it
	}
	info, err := os.Stat(path)
	if err != nil || time.Since(info.ModTime()) < keep {
		return err
	}
	_, err = os.Stat(withExt(path, extBackup))
	if err == nil && (filepath.Ext(path) == extMarks || filepath.Ext(path) == extEnding) {
		return nil // they stay for as long as their backup does
	}
	f, err := hold(path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer f.Close()
	// Its writer may have written and closed since the first look.
	info, err = f.Stat()
	if err != nil || time.Since(info.ModTime()) < keep {
		return err
	}
	return os.Remove(path)
}

func isUndone(path string) bool { return filepath.Ext(path) == extUndone }

// WriteEnding keeps a note of how its job ended beside the backup, for as long as that stays.
func (e *Entry) WriteEnding(note []byte) error {
	return os.WriteFile(withExt(e.Path, extEnding), note, 0o600)
}

// ReadEnding returns that note.
func (e *Entry) ReadEnding() ([]byte, error) { return os.ReadFile(withExt(e.Path, extEnding)) }
