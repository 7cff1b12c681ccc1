package ratelimit

import (
	"math"

	"github.com/redsweep/redsweep/engine/upstream"
)

// rewind moves state that lies in the server's future to its present, as after a failover to a clock that is behind.
//
// A request that was delayed also finds such state, and to move that would give quota away.
// So this is no part of the request's transaction, and goes by a time read after it.
// If it fails, the next request tries again.
func (l *Limiter) rewind(a *attempt) {
	key := a.request.Key
	write := &upstream.Request{DB: a.DB, Key: key, Write: true}
	if a.Algorithm == Fixed {
		_, _ = l.batcher.Do(write.Add("PEXPIRE", key, upstream.Milliseconds(a.Window)))
		return
	}
	// The time that costs no round trip clears most delayed requests.
	written := a.now + a.ahead - maxSlack
	now, err := l.now(a.DB, key)
	if err == nil && now < written {
		now, err = l.freshNow(a.DB, key)
	}
	if err != nil || now >= written {
		return
	}

	switch a.Algorithm {
	case Leaky:
		_, size := a.bucket()
		excess := math.MaxInt64 - (now + size)
		write.Add("BITFIELD", key, "OVERFLOW", "SAT", "INCRBY", "u63", "1", itoa(excess), "INCRBY", "u63", "1", itoa(-excess))
		write.Add("PEXPIRE", key, upstream.Milliseconds(size))
	case Sliding:
		score := itoa(now.Microseconds())
		read := &upstream.Request{DB: a.DB, Key: key, Weight: int(a.Limit.Limit)}
		replies, err := l.batcher.Do(read.Add("ZRANGE", key, "("+score, "+inf", "BYSCORE"))
		if err != nil || len(replies[0].Items) == 0 {
			return
		}
		words := []string{"ZADD", key, "XX", "LT"}
		for _, hit := range replies[0].Items {
			words = append(words, score, hit.Text)
		}
		write.Add(words...).Weight = len(replies[0].Items)
	}
	_, _ = l.batcher.Do(write)
}
