package journal

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules/action"
)

// prefix stands in for patterns.
type prefix string

func (p prefix) Match(key string) bool         { return strings.HasPrefix(key, string(p)) }
func (p prefix) Mentioned(command string) bool { return strings.Contains(command, string(p)) }

func every(string) bool { return true }

// folderHolds looks for some text in every file.
func folderHolds(t *testing.T, s *Store, text string) bool {
	t.Helper()
	files, err := os.ReadDir(s.dir)
	check(t, err)
	return slices.ContainsFunc(files, func(file os.DirEntry) bool {
		data, err := os.ReadFile(filepath.Join(s.dir, file.Name()))
		check(t, err)
		return bytes.Contains(data, []byte(text))
	})
}

func forget(t *testing.T, s *Store, job string, only Names) Forgotten {
	t.Helper()
	done, err := s.Forget(job, only)
	check(t, err)
	return done
}

func shown(t *testing.T, s *Store, job string) (keys []string) {
	t.Helper()
	page, _, err := s.Show(job, 0, every)
	check(t, err)
	for _, k := range page {
		keys = append(keys, fmt.Sprint(k.Name, " ", k.Restored))
	}
	return keys
}

func TestForgetLeavesNoByteAndLosesNothingElse(t *testing.T) {
	s := NewStore(t.TempDir())
	w, err := s.Create(Header{Job: "j", Command: "CLEAN.RUN KEY secret:1 DEL"})
	check(t, err)
	check(t, w.Settle(intend(t, w, slices.Concat(deleted("secret:1"), deleted("back"), deleted("kept"))), true))
	check(t, w.Settle(intend(t, w, deleted("secret:aborted")), false))
	intend(t, w, slices.Concat(deleted("secret:doubtful"), deleted("doubtful")))
	check(t, w.Close())
	r := mustOpen(t, s, "j")
	undo, err := r.Undo(false, every)
	check(t, err)
	undo.Done(1)
	check(t, undo.Commit(true))
	check(t, r.Close())
	written := time.Now().Add(-time.Hour).Truncate(time.Second)
	check(t, os.Chtimes(w.path, written, written))

	equal(t, "forgotten", forget(t, s, "*", prefix("secret")), Forgotten{1, 2})
	equal(t, "a byte is left", folderHolds(t, s, "secret"), false)
	equal(t, "keys", shown(t, s, "j"), []string{"back true", "kept false", "doubtful false"})
	info, err := os.Stat(w.path)
	check(t, err)
	equal(t, "its age and mode", fmt.Sprint(info.ModTime().Equal(written), info.Mode()), "true -rw-------")
	equal(t, "a second time", forget(t, s, "*", prefix("secret")), Forgotten{})
	r = mustOpen(t, s, "j")
	equal(t, "total, doubtful and damage", fmt.Sprint(r.Total, r.Doubtful, r.Damage), fmt.Sprint(3, 1, Damage{}))
}

func TestForgetFindsANameThatOnlyTheCommandHolds(t *testing.T) {
	s := NewStore(t.TempDir())
	w, err := s.Create(Header{Job: "j", Command: "CLEAN.RUN KEY secret KEY other DEL"})
	check(t, err)
	intend(t, w, deleted("other"))
	check(t, w.Close())
	equal(t, "forgotten", forget(t, s, "j", prefix("secret")), Forgotten{1, 0})
	equal(t, "a byte is left", folderHolds(t, s, "secret"), false)
	equal(t, "keys", shown(t, s, "j"), []string{"other false"})
}

// A FORGET that is killed leaves the backup as it was, and some of its copy.
func TestForgetAfterACrash(t *testing.T) {
	s := NewStore(t.TempDir())
	w := create(t, s, "j")
	check(t, w.Settle(intend(t, w, slices.Concat(deleted("first"), deleted("second"), deleted("kept"))), true))
	check(t, w.Close())
	data, err := os.ReadFile(w.path)
	check(t, err)
	check(t, os.WriteFile(withExt(w.path, extNew), data[:len(data)-50], 0o600))
	orphan, err := rename(backUp(t, s, "never started", "second"), extNew)
	check(t, err)
	equal(t, "keys", len(shown(t, s, "j")), 3)

	forget(t, s, "*", prefix("second"))
	equal(t, "a byte is left, as in "+orphan, folderHolds(t, s, "second"), false)
	equal(t, "keys", shown(t, s, "j"), []string{"first false", "kept false"})
}

func TestForgetDropsDamageButNotTheKnowledgeOfIt(t *testing.T) {
	s := NewStore(t.TempDir())
	w := create(t, s, "j")
	for _, key := range []string{"secret", "kept"} {
		check(t, w.Settle(intend(t, w, deleted(key)), true))
	}
	check(t, w.Close())
	data, err := os.ReadFile(w.path)
	check(t, err)
	check(t, os.WriteFile(w.path, bytes.Replace(data, []byte("dump of secret"), []byte("dxmp of secret"), 1), 0o600))
	forget(t, s, "j", prefix("secret"))
	equal(t, "a byte is left", folderHolds(t, s, "secret"), false)
	r := mustOpen(t, s, "j")
	equal(t, "records", readAll(t, r), deleted("kept"))
	equal(t, "damage", r.Damage, Damage{Stretches: 1, Lost: 1})
}

func TestForgetNamesABackupInUseAndDealsWithTheOthers(t *testing.T) {
	s := NewStore(t.TempDir())
	backUp(t, s, "ended", "k:ended")
	w := create(t, s, "running")
	intend(t, w, deleted("k:running"))
	_, err := s.Forget("*", prefix("k:"))
	fails(t, err, ErrBusy)
	equal(t, "it is named", strings.Contains(err.Error(), `"running"`), true)
	equal(t, "the other is left", folderHolds(t, s, "k:ended"), false)
	equal(t, "it can be shown", shown(t, s, "running"), []string{"k:running false"})
	check(t, w.Close())
	forget(t, s, "*", nil)
	files, err := os.ReadDir(s.dir)
	check(t, err)
	equal(t, "files", len(files), 0)
}

func TestAFileThatWasReplacedBeforeItsLockIsNotUsed(t *testing.T) {
	path := backUp(t, NewStore(t.TempDir()), "j", "k")
	old, err := os.Open(path)
	check(t, err)
	defer old.Close()
	check(t, replace(path, time.Now(), content(nil)))
	fails(t, stillAt(old, path), ErrBusy)
}

func TestAForgottenIDDoesNotComeToMeanAnOlderRun(t *testing.T) {
	s := NewStore(t.TempDir())
	backUp(t, s, "nightly", "monday")
	backUp(t, s, "nightly", "tuesday")
	for range 2 {
		forget(t, s, "nightly", nil)
		equal(t, "a byte is left", folderHolds(t, s, "tuesday"), false)
		equal(t, "keys", shown(t, s, "nightly"), nil)
	}
	equal(t, "keys", shown(t, s, "nightly~1"), []string{"monday false"})
}

func TestShowGoesOnFromItsCursorAfterAForget(t *testing.T) {
	s := NewStore(t.TempDir())
	w := create(t, s, "j")
	var records []Record
	for i := range 2500 {
		records = append(records, Record{Key: fmt.Sprintf("k:%04d", i), Deleted: true, Dump: strings.Repeat("v", 300)})
	}
	for batch := range slices.Chunk(records, 300) {
		check(t, w.Settle(intend(t, w, batch), true))
	}
	check(t, w.Close())
	var pages []string
	for cursor, more := int64(0), true; more; more = cursor != 0 {
		keys, next, err := s.Show("j", cursor, every)
		check(t, err)
		pages, cursor = append(pages, fmt.Sprint(keys[0].Name, " ", len(keys))), next
		forget(t, s, "j", prefix("k:00"))
	}
	equal(t, "pages", pages, []string{"k:0000 1000", "k:1000 1000", "k:2000 500"})
}

func FuzzRemoval(f *testing.F) {
	var seed Record
	seed.SetRemoval(&action.Removal{
		Kind: "stream", Length: 9, Tail: true, Neighbour: "n", Stash: "s",
		Elements: []action.Element{{Name: "1-0", Fields: []string{"f", ""}}, {Name: "\xff", Value: "v", Deadline: 5}},
	})
	f.Add(seed.Dump)
	f.Fuzz(func(t *testing.T, dump string) {
		record := Record{Trim: "stream", Dump: dump}
		first, err := record.Removal()
		if err != nil {
			return
		}
		record.SetRemoval(first)
		second, err := record.Removal()
		check(t, err)
		equal(t, "read again", second, first)
		equal(t, "elements", record.Elements(), int64(len(first.Elements)))
	})
}
