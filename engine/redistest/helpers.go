package redistest

import (
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// patience bounds every wait. It is long because only a failing test uses it up.
const patience = 30 * time.Second

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %v", err)
	}
}

// Eventually polls until ok is true, and fails the test after 30 seconds.
func Eventually(t T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Fill writes the persistent string keys prefix0 to prefix<n-1>.
func Fill(t T, c redis.Cmdable, prefix string, n int) {
	t.Helper()
	FillTTL(t, c, prefix, n, 0)
}

// FillTTL is Fill with a TTL on every key.
func FillTTL(t T, c redis.Cmdable, prefix string, n int, ttl time.Duration) {
	t.Helper()
	FillWith(t, c, n, func(p redis.Pipeliner, i int) { p.Set(ctx, prefix+strconv.Itoa(i), "v", ttl) })
}

// FillWith pipelines the commands that add queues for each i from 0 to n-1.
func FillWith(t T, c redis.Cmdable, n int, add func(p redis.Pipeliner, i int)) {
	t.Helper()
	p := c.Pipeline()
	for i := range n {
		if add(p, i); p.Len() >= 2000 || i == n-1 {
			_, err := p.Exec(ctx)
			must(t, err)
		}
	}
}
