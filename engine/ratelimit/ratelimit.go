// Package ratelimit keeps expiring counters and rate limits upstream, without Lua.
// Each decision is one transaction on one key, so any number of sidecars agree.
package ratelimit

import (
	"cmp"
	"crypto/rand"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// Limiter runs the counters and limits of one upstream.
type Limiter struct {
	batcher   *upstream.Batcher
	protected func(key string) bool
	now       func(db int, key string) (time.Duration, error) // the server's Unix time
	freshNow  func(db int, key string) (time.Duration, error)
	id        string // with hits, it names the entries of a sliding log
	hits      atomic.Uint64
}

// New returns a limiter whose counters leave protected keys alone.
func New(b *upstream.Batcher, protected func(key string) bool) *Limiter {
	c := newClock(b, time.Now)
	return &Limiter{batcher: b, protected: protected, now: c.now, freshNow: c.fresh, id: rand.Text()[:12]}
}

// Database returns the database that a client means.
func (l *Limiter) Database(db int, selected bool) (int, error) {
	return l.batcher.Database(db, selected)
}

// Verdict is the answer to a request for quota.
type Verdict struct {
	Allowed, Banned bool
	Remaining       int64
	RetryAfter      time.Duration // until the same request could be allowed
	ResetAfter      time.Duration // until the whole limit is free
}

// Take starts spending cost, up to the limit, and returns the wait for its verdict.
// A cost of 0 spends nothing, and gets the verdict that 1 would.
func (l *Limiter) Take(limit Limit, cost int64) (wait func() (Verdict, error)) {
	return l.start(limit, cost, cost > 0)
}

// TakeOrBan is Take where a refusal starts a ban; a cost of 0 only sees one.
// No transaction can make spending depend on another key, so the ban is read first;
// that is how a banned caller uses no quota.
func (l *Limiter) TakeOrBan(limit Limit, cost int64, ban time.Duration) (Verdict, error) {
	key := limit.key("ban")
	standing := (&upstream.Request{DB: limit.DB, Key: key}).Add("PTTL", key)
	replies, err := l.batcher.Do(standing)
	if err != nil {
		return Verdict{}, err
	}
	banned := replies[0].Int > 0
	look := cost == 0
	v, err := l.start(limit, cost, !banned && !look)()
	if err != nil || !banned && (v.Allowed || look) {
		return v, err
	}
	if !banned {
		start := &upstream.Request{DB: limit.DB, Key: key, Write: true}
		replies, err = l.batcher.Do(start.Add("SET", key, "1", "NX", "PX", upstream.Milliseconds(ban)).Add("PTTL", key))
		if err != nil {
			return Verdict{}, err
		}
	}
	left := time.Duration(replies[len(replies)-1].Int) * time.Millisecond
	return Verdict{Banned: true, RetryAfter: max(left, v.RetryAfter), ResetAfter: max(left, v.ResetAfter)}, nil
}

// Reset clears a limit and its ban, and reports whether there was anything to clear.
func (l *Limiter) Reset(limit Limit) (bool, error) {
	var requests [2]*upstream.Request
	for i, key := range []string{limit.key("limit"), limit.key("ban")} {
		requests[i] = (&upstream.Request{DB: limit.DB, Key: key, Write: true}).Add("UNLINK", key)
	}
	l.batcher.Send(requests[:]...)
	state, errState := requests[0].Wait()
	ban, errBan := requests[1].Wait()
	if err := cmp.Or(errState, errBan); err != nil {
		return false, err
	}
	return state[0].Int+ban[0].Int > 0, nil
}

// start asks for the verdict on cost, and spends it only if told to.
func (l *Limiter) start(limit Limit, cost int64, spend bool) func() (Verdict, error) {
	a := &attempt{Limit: limit, cost: max(cost, 1), spend: spend}
	r := &a.request
	r.DB, r.Key, r.Write = limit.DB, limit.key("limit"), spend
	if limit.Algorithm != Fixed {
		var err error
		a.now, err = l.now(r.DB, r.Key)
		if err != nil {
			return func() (Verdict, error) { return Verdict{}, err }
		}
	}
	var judge func([]upstream.Value) Verdict
	switch limit.Algorithm {
	case Fixed:
		judge = a.fixed()
	case Sliding:
		judge = a.sliding(l.id + strconv.FormatUint(l.hits.Add(1), 36))
	case Leaky:
		judge = a.leaky()
	}
	l.batcher.Send(r)
	return func() (Verdict, error) {
		replies, err := r.Wait()
		if err != nil {
			return Verdict{}, err
		}
		v := judge(replies)
		if a.ahead > maxSlack {
			l.rewind(a)
		}
		v.RetryAfter = max(v.RetryAfter, time.Millisecond)
		if v.Allowed {
			v.RetryAfter = 0
		}
		return v, nil
	}
}
