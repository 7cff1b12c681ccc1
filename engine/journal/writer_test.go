package journal

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
)

// faultyDisk is a real file with limited room and a hook before each sync.
type faultyDisk struct {
	disk
	room   int64
	onSync func() error
}

func (d *faultyDisk) WriteAt(b []byte, at int64) (int, error) {
	if d.room > 0 && at+int64(len(b)) > d.room {
		n, _ := d.disk.WriteAt(b[:d.room-at], at)
		return n, syscall.ENOSPC
	}
	return d.disk.WriteAt(b, at)
}

func (d *faultyDisk) Sync() error {
	if d.onSync != nil {
		return d.onSync()
	}
	return nil
}

func TestConcurrentBatchesAreRestoredByTheirOutcome(t *testing.T) {
	// The disk never fills, or does so at one of many points of a group's write.
	for room := int64(0); room < 40_000; room += 1999 {
		s := NewStore(t.TempDir())
		w := create(t, s, "j")
		w.file = &faultyDisk{disk: w.file, room: room}
		var mu sync.Mutex
		var must, may []string
		var wg sync.WaitGroup
		for g := range 32 {
			wg.Go(func() {
				for i := range 30 {
					key := fmt.Sprint(g, ":", i)
					b, err := w.Intend(deleted(key))
					if err != nil {
						return
					}
					if i%3 < 2 {
						err = w.Settle(b, i%3 == 0)
					}
					mu.Lock()
					if i%3 != 1 {
						must = append(must, key)
					} else if err != nil {
						may = append(may, key)
					}
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		if room == 0 {
			check(t, w.Close())
			equal(t, "kept", len(must), 32*20)
		} else {
			fails(t, w.Close(), syscall.ENOSPC)
		}
		if len(must) == 0 {
			continue
		}
		r := mustOpen(t, s, "j")
		var got []string
		for _, record := range readAll(t, r) {
			if !slices.Contains(may, record.Key) {
				got = append(got, record.Key)
			}
		}
		equal(t, "keys", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(must)))
		equal(t, "damage", r.Damage, Damage{})
	}
}

func TestOneSyncServesAllThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := create(t, NewStore(t.TempDir()), "j")
		release := make(chan error)
		w.file = &faultyDisk{disk: w.file, onSync: func() error { return <-release }}
		var returned atomic.Int64
		for range 32 {
			go func() {
				if _, err := w.Intend(deleted("k")); err == nil {
					returned.Add(1)
				}
			}()
		}
		for _, want := range []int64{0, 1} {
			synctest.Wait()
			equal(t, "returned", returned.Load(), want)
			release <- nil
		}
		synctest.Wait()
		equal(t, "returned after two syncs", returned.Load(), 32)
		close(release)
	})
}

func TestAFailedSyncIsStickyAndItsBatchIsNotRestored(t *testing.T) {
	s := NewStore(t.TempDir())
	w := create(t, s, "j")
	first, second := intend(t, w, deleted("applied")), intend(t, w, deleted("aborted"))
	d := &faultyDisk{disk: w.file, onSync: func() error { return syscall.EIO }}
	w.file = d
	_, err := w.Intend(deleted("unsynced"))
	fails(t, err, syscall.EIO)
	d.onSync = nil
	_, err = w.Intend(deleted("later"))
	fails(t, err, syscall.EIO)
	fails(t, w.Settle(first, true), syscall.EIO)
	fails(t, w.Settle(second, false), syscall.EIO)
	fails(t, w.Close(), syscall.EIO)
	r := mustOpen(t, s, "j")
	equal(t, "records", readAll(t, r), deleted("applied"))
	equal(t, "Doubtful", r.Doubtful, 0)
}

func TestAnAbortOutlivesTheProcess(t *testing.T) {
	s := NewStore(t.TempDir())
	w := create(t, s, "j")
	intend(t, w, deleted("doubtful"))
	check(t, w.Settle(intend(t, w, deleted("aborted")), false))
	check(t, w.file.Close()) // all that a killed process does
	r := mustOpen(t, s, "j")
	equal(t, "records", readAll(t, r), deleted("doubtful"))
	equal(t, "Doubtful", r.Doubtful, 1)
}

func TestCloseRemovesAFileWithNothingToRestore(t *testing.T) {
	w := create(t, NewStore(t.TempDir()), "j")
	check(t, w.Settle(intend(t, w, nil), true))
	b := intend(t, w, deleted("k"))
	check(t, w.Settle(b, false))
	equal(t, "a second outcome is refused", w.Settle(b, true) != nil, true)
	check(t, w.Close())
	_, err := os.Stat(w.path)
	fails(t, err, fs.ErrNotExist)
	_, err = w.Intend(deleted("k"))
	fails(t, err, os.ErrClosed)
}

func TestLargeValuesComeBackWhole(t *testing.T) {
	s := NewStore(t.TempDir())
	key := strings.Repeat("0123456789", maxBuffer/4)
	backUp(t, s, "j", key)
	equal(t, "same", slices.Equal(readAll(t, mustOpen(t, s, "j")), deleted(key)), true)
}

func BenchmarkIntend(b *testing.B) {
	for _, size := range []int{1, 20, 200} {
		b.Run(fmt.Sprint(size, "-records"), func(b *testing.B) {
			w := create(b, NewStore(b.TempDir()), "j")
			records := slices.Repeat(deleted("session:12345678"), size)
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					batch, err := w.Intend(records)
					if err != nil || w.Settle(batch, true) != nil {
						b.Error("the write failed")
					}
				}
			})
		})
	}
}
