package sweep_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

// Keys that do not fit in a step are put off. If new keys went first, they would pile up in memory.
func TestKeysThatWerePutOffDoNotPileUp(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	const keys = 8000
	members := []any{}
	for i := range 25 {
		members = append(members, i, i)
	}
	redistest.FillWith(t, c, keys, func(p redis.Pipeliner, i int) {
		p.Do(ctx, append([]any{"zadd", fmt.Sprint("z:", i)}, members...)...)
	})
	var mu sync.Mutex
	begun, longest, written := map[string]int{}, 0, 0
	proxy.Intercept(func(args []string) redistest.Verdict {
		mu.Lock()
		defer mu.Unlock()
		if args[0] == "ZREM" {
			written++
			longest = max(longest, written-begun[args[1]])
		} else if args[0] == "ZCARD" && begun[args[1]] == 0 {
			begun[args[1]] = written + 1
		}
		return redistest.Pass
	})
	equal(t, "changed", r.run("CLEAN.RUN PREFIX z: ZREM 'score < 5' LOAD 100").Changed, keys)
	if longest > keys/2 {
		t.Fatalf("%d keys overtook one that had been begun", longest)
	}
}

// On a crowded server every round trip waits, however little it asks for. Smaller steps would not help.
func TestStepsKeepTheirSizeWhenEveryRoundTripIsSlow(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	const keys = 10_000
	redistest.Fill(t, c, "k:", keys)
	var steps atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "UNLINK" && steps.Add(1) == 1 {
			proxy.SetDelay(40 * time.Millisecond)
		}
		if steps.Load() > keys/10 {
			proxy.SetDelay(0)
		}
		return redistest.Pass
	})
	equal(t, "changed", r.run("CLEAN.RUN PREFIX k: DEL LOAD 100").Changed, keys)
	if n := steps.Load(); n > keys/10 {
		t.Fatalf("it took %d steps", n)
	}
}
