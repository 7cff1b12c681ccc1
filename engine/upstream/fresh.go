package upstream

import (
	"context"
	"sync"
)

// Fresh lets those who ask a question at once share an answer, and yet gives
// each one that was sought after it asked. Its zero value is ready for use.
type Fresh[T any] struct {
	mu      sync.Mutex
	seeking bool
	next    *question[T]
}

type question[T any] struct {
	seek     func() (T, error)
	answered chan struct{}
	value    T
	err      error
}

// Ask has seek called, or that of another who waits. No two calls overlap, and ctx does not end one.
func (f *Fresh[T]) Ask(ctx context.Context, seek func() (T, error)) (value T, err error) {
	f.mu.Lock()
	if f.next == nil {
		f.next = &question[T]{seek: seek, answered: make(chan struct{})}
	}
	q := f.next
	if !f.seeking {
		f.seeking = true
		go f.answerAll()
	}
	f.mu.Unlock()
	select {
	case <-q.answered:
		return q.value, q.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (f *Fresh[T]) answerAll() {
	for q := f.take(); q != nil; q = f.take() {
		q.value, q.err = q.seek()
		close(q.answered)
	}
}

func (f *Fresh[T]) take() *question[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	q := f.next
	f.next, f.seeking = nil, q != nil
	return q
}
