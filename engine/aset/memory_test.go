package aset

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/redistest"
)

func long(n, length int) []Member {
	members := numbered("m", n, 1)
	for i := range members {
		members[i].Name += strings.Repeat("x", length)
	}
	return members
}

func TestLongMembersMakeShortPagesAndReplies(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := redistest.NewProxy(t, server.Addr)
	s, writer := sidecar(t, p.URL()), sidecar(t, server.URL())
	const length = 100_000
	members := long(130, length)
	must(t, writer.Create(jobs, 2, 1))
	must(t, add(writer, members...))
	p.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "ZRANGE" {
			from, _ := strconv.Atoi(args[2])
			if to, _ := strconv.Atoi(args[3]); 2*(to-from+1)*length > roundBytes {
				t.Errorf("%v is not a short page", args)
			}
		}
		return redistest.Pass
	})
	if _, err := s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1); !errors.Is(err, errTooLong) {
		t.Errorf("a range past the limit: %v", err)
	}
	first, err := s.Pop(t.Context(), nil, jobs, 1000)
	must(t, err)
	sameMembers(t, first, members[:MaxReplyBytes/first[0].size()])
	rest, err := s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1)
	must(t, err)
	sameMembers(t, rest, members[len(first):])
	if used, _ := s.pages.Usage(); used != 0 {
		t.Errorf("%d bytes of pages are still held", used)
	}
}

func TestReadersThatStartTogetherShareOneProbe(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := redistest.NewProxy(t, server.Addr)
	s, writer := sidecar(t, p.URL()), sidecar(t, server.URL())
	must(t, writer.Create(jobs, 1, 1))
	must(t, add(writer, numbered("m", 3, 1)...))
	var probes atomic.Int64
	p.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "ZRANGE" && args[3] == "0" {
			probes.Add(1)
		}
		return redistest.Pass
	})
	var readers sync.WaitGroup
	for range 20 {
		readers.Go(func() { _, _ = s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1) })
	}
	readers.Wait()
	if n := probes.Load(); n != 1 {
		t.Errorf("%d probes were sent", n)
	}
}

func TestRangeWaitsForRoomWithNothingInHand(t *testing.T) {
	t.Parallel()
	s := sidecar(t, redistest.Start(t).URL())
	members := long(500, 1000)
	must(t, add(s, members...))
	pool := budget.New(1<<20, time.Minute)
	other, room := pool.Share(0), pool.Share(0)
	other.Try(700_000) // leaves room for the first guess, but not for these members
	var got []Member
	var err error
	var reader sync.WaitGroup
	reader.Go(func() { got, err = s.Range(t.Context(), room, jobs, lowest, highest, 0, -1) })
	redistest.Eventually(t, "the range waits", func() bool {
		used, waiting := pool.Usage()
		return used == 700_000 && waiting == 1
	})
	other.Release()
	reader.Wait()
	must(t, err)
	sameMembers(t, got, members)
	if used, _ := pool.Usage(); used < 500*1000 {
		t.Errorf("the reply holds only %d bytes", used)
	}
}

func TestPopClaimsOnlyWhatItHasRoomFor(t *testing.T) {
	t.Parallel()
	s := sidecar(t, redistest.Start(t).URL())
	members := long(400, 1000)
	must(t, add(s, members...))
	pool := budget.New(1<<20, time.Millisecond)
	for pool.Share(0).Try(1024) {
	}
	// The first has no room for its count, and the second none for even one of these members.
	for _, count := range []int{100, 1} {
		if got, err := s.Pop(t.Context(), pool.Share(500), jobs, count); !errors.Is(err, budget.ErrBusy) || len(got) > 0 {
			t.Fatalf("got %d members, %v", len(got), err)
		}
	}
	popped := make([][]Member, 8)
	var consumers sync.WaitGroup
	for i := range popped {
		consumers.Go(func() {
			for {
				got, err := s.Pop(t.Context(), pool.Share(5000), jobs, 50)
				if err != nil || len(got) > 4 {
					t.Errorf("got %d members, %v", len(got), err)
				}
				if len(got) == 0 {
					return
				}
				popped[i] = append(popped[i], got...)
			}
		})
	}
	consumers.Wait()
	all := slices.Concat(popped...)
	slices.SortFunc(all, compare)
	sameMembers(t, all, members)
}

func TestReadsShareTheMemoryForPages(t *testing.T) {
	t.Parallel()
	s := sidecar(t, redistest.Start(t).URL())
	must(t, add(s, long(10, 100_000)...))
	s.pages = budget.New(pagesBytes, time.Millisecond)
	other := s.pages.Share(0)
	other.Try(pagesBytes)
	_, errRange := s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1)
	_, errPop := s.Pop(t.Context(), nil, jobs, 1)
	if !errors.Is(errRange, budget.ErrBusy) || !errors.Is(errPop, budget.ErrBusy) {
		t.Errorf("got %v and %v", errRange, errPop)
	}
	if info, err := s.Info(jobs); err != nil || info.Members != 10 {
		t.Errorf("a small read got %+v, %v", info, err)
	}
}

func TestARoundThatReadsNothingDoesNotLengthenPages(t *testing.T) {
	t.Parallel()
	s := sidecar(t, redistest.Start(t).URL())
	const length = 20_000
	must(t, s.Create(jobs, 1, 1))
	must(t, add(s, long(10, length)...))
	_, err := s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1)
	must(t, err)
	for range 5 { // as a consumer polls a set that it has emptied
		_, err = s.Pop(t.Context(), nil, jobs, 100)
		must(t, err)
	}
	if page, _ := s.recall(jobs).plan(step); page*length > roundBytes {
		t.Errorf("the next page would have %d such members", page)
	}
}
