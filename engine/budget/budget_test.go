package budget

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"
)

func awaitQueue(p *Pool, n int) {
	for _, waiting := p.Usage(); waiting != n; _, waiting = p.Usage() {
		time.Sleep(time.Millisecond)
	}
}

func TestLargeSharesTakeTurnsAndModestOnesPass(t *testing.T) {
	p := New(1600, time.Minute)
	first, second := p.Share(0), p.Share(0)
	first.Try(1000)
	done := make(chan error)
	go func() { done <- second.Wait(t.Context(), 1000) }()
	awaitQueue(p, 1)
	if p.Share(0).Try(200) {
		t.Error("a large share passed the queue")
	}
	if !first.Try(1400) || !p.Share(0).Try(100) {
		t.Error("a holder could not grow, or left nothing for a modest share")
	}
	first.Release()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if used, waiting := p.Usage(); used != 1100 || waiting != 0 {
		t.Errorf("%d are used and %d wait", used, waiting)
	}
}

func TestAWaitEndsEmptyHanded(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for ctx, patience := range map[context.Context]time.Duration{t.Context(): time.Millisecond, ended: time.Hour} {
		p := New(1600, patience)
		p.Share(0).Try(1000)
		s := p.Share(10)
		s.Try(300)
		if err := s.Wait(ctx, 1000); !errors.Is(err, ErrBusy) || s.Borrowed() {
			t.Errorf("got %v, and holds %d", err, s.held)
		}
		if used, waiting := p.Usage(); used != 1000 || waiting != 0 {
			t.Errorf("%d are used and %d wait", used, waiting)
		}
	}
}

func TestHoldersThatAllWantMoreDoNotDeadlock(t *testing.T) {
	p := New(1600, 20*time.Second)
	var shares []*Share
	for range 14 {
		shares = append(shares, p.Share(0))
		shares[len(shares)-1].Try(100)
	}
	var all sync.WaitGroup
	for _, s := range shares {
		all.Go(func() {
			defer s.Release()
			if err := s.Wait(t.Context(), 1<<30); err != nil {
				t.Error(err)
			}
			if used, _ := p.Usage(); used > 1600 {
				t.Errorf("%d are used", used)
			}
		})
	}
	all.Wait()
}
