package upstream

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestFreshSharesOnlyAnswersSoughtAfterTheQuestion(t *testing.T) {
	var fresh Fresh[int64]
	var state, seeks atomic.Int64
	seek := func() (int64, error) {
		seen := state.Load()
		seeks.Add(1)
		time.Sleep(time.Millisecond)
		return seen, nil
	}
	const askers, questions = 20, 20
	var group sync.WaitGroup
	for range askers {
		group.Go(func() {
			for range questions {
				before := state.Add(1)
				if seen, _ := fresh.Ask(context.Background(), seek); seen < before {
					t.Errorf("asked at %d, and was told of %d", before, seen)
				}
			}
		})
	}
	group.Wait()
	if seeks.Load() > askers*questions/2 {
		t.Fatalf("%d questions took %d calls", askers*questions, seeks.Load())
	}
}
