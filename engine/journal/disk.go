package journal

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// heldFile is a file under an exclusive flock.
type heldFile struct{ *os.File }

// Close unlocks first, because a child process that is just starting shares the lock until its exec.
func (f *heldFile) Close() error {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // Close reports a bad file
	return f.File.Close()
}

// hold opens and locks a file. The lock ends with the file or the process.
func hold(path string, flag int) (*heldFile, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		err = ErrBusy
	case err != nil:
		err = &fs.PathError{Op: "lock", Path: path, Err: err}
	default:
		err = stillAt(f, path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &heldFile{f}, nil
}

// stillAt fails if the file's last holder has renamed, removed or replaced it.
func stillAt(f *os.File, path string) error {
	named, err := os.Stat(path)
	if err != nil {
		return err
	}
	opened, err := f.Stat()
	if err == nil && !os.SameFile(named, opened) {
		return ErrBusy
	}
	return err
}

func withExt(path, ext string) string { return strings.TrimSuffix(path, filepath.Ext(path)) + ext }

// rename durably gives a file another extension, and returns where the file is now.
func rename(path, ext string) (string, error) {
	to := withExt(path, ext)
	if err := os.Rename(path, to); err != nil {
		return path, err
	}
	return to, syncDir(filepath.Dir(to))
}

// replace gives a backup, or a file beside it, new content and a time in one step. The backup must be held.
func replace(path string, written time.Time, write func(io.Writer) error) error {
	f, err := hold(withExt(path, extNew), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	defer f.Close()
	w := bufio.NewWriterSize(f, readAhead)
	err = cmp.Or(write(w), w.Flush(), os.Chtimes(f.Name(), time.Time{}, written), f.Sync())
	if err != nil {
		return errors.Join(err, remove(f.Name()))
	}
	_, err = rename(f.Name(), filepath.Ext(path))
	return err
}

func content(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// remove is content with files that are not there.
func remove(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// makeDir is MkdirAll that also syncs the entry of each folder it makes.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	_, err := os.Stat(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}
