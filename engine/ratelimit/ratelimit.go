// Package ratelimit keeps expiring counters and rate limits upstream, without Lua.
// Each decision is one transaction on one key, so any number of sidecars agree.
package ratelimit

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// Limiter runs the counters and limits of one upstream.
type Limiter struct {
	batcher   *upstream.Batcher
	protected func(key string) bool
	now       func(db int, key string) (time.Duration, error) // the server's Unix time
	id        string                                          // with hits, it names the entries of a sliding log
	hits      atomic.Uint64
}

// New returns a limiter whose counters leave protected keys alone. protected may be nil.
func New(b *upstream.Batcher, protected func(key string) bool) *Limiter {
	return &Limiter{batcher: b, protected: protected, now: newClock(b, time.Now).now, id: rand.Text()[:12]}
}

// Database returns the database that a client means.
func (l *Limiter) Database(db int, selected bool) (int, error) {
	return l.batcher.Database(db, selected)
}

// Count is an increment under way.
type Count struct{ request upstream.Request }

// Incr starts adding to the caller's own key, which lives for a window from its first hit, or from each with refresh.
func (l *Limiter) Incr(db int, key string, window time.Duration, by int64, refresh bool) (*Count, error) {
	if strings.HasPrefix(key, rules.OwnPrefix) {
		return nil, fmt.Errorf("the key %s is protected: names that start with %s are redsweep's own", rules.Brief(key), rules.OwnPrefix)
	}
	if l.protected != nil && l.protected(key) {
		return nil, fmt.Errorf("the key %s is protected by the protect setting", rules.Brief(key))
	}
	c := &Count{upstream.Request{DB: db, Key: key, Write: true}}
	windowed(&c.request, window, refresh, "INCRBY", key, strconv.FormatInt(by, 10))
	l.batcher.Send(&c.request)
	return c, nil
}

// Wait returns the count.
func (c *Count) Wait() (int64, error) {
	replies, err := c.request.Wait()
	if err == nil {
		return replies[1].Int, nil
	}
	if upstream.Code(err) == "WRONGTYPE" || strings.HasPrefix(err.Error(), "ERR value is not an integer") {
		err = fmt.Errorf("the key %s is not a counter, and is left as it was: %w", rules.Brief(c.request.Key), err)
	}
	return 0, err
}

// windowed runs a command on a key that is born with its expiry. Any later expiry waits for
// the command's success: a transaction goes on after an error, and would expire a key that is no counter.
func windowed(r *upstream.Request, window time.Duration, refresh bool, command ...string) {
	ms := upstream.Milliseconds(window)
	r.Add("SET", r.Key, "0", "NX", "PX", ms).Add(command...)
	if !refresh {
		r.Add("PTTL", r.Key)
	}
	r.Then = func(replies []upstream.Value) *upstream.Request {
		if refresh && replies[0].Null || !refresh && replies[2].Int == -1 {
			return (&upstream.Request{DB: r.DB, Key: r.Key, Write: true}).Add("PEXPIRE", r.Key, ms)
		}
		return nil
	}
}

// Verdict is the answer to a request for quota.
type Verdict struct {
	Allowed, Banned bool
	Remaining       int64
	RetryAfter      time.Duration // until the same request could be allowed
	ResetAfter      time.Duration // until the whole limit is free
}

// Take starts spending cost, from 0 to the limit, and returns the wait for its verdict.
func (l *Limiter) Take(limit Limit, cost int64) (wait func() (Verdict, error)) {
	return l.start(limit, cost, cost > 0)
}

// TakeOrBan is Take where a refusal starts a ban. No transaction can make spending depend
// on another key, so the ban is read first; that is how a banned caller uses no quota.
func (l *Limiter) TakeOrBan(limit Limit, cost int64, ban time.Duration) (Verdict, error) {
	key := limit.key("ban")
	standing := (&upstream.Request{DB: limit.DB, Key: key}).Add("PTTL", key)
	replies, err := l.batcher.Do(standing)
	if err != nil {
		return Verdict{}, err
	}
	banned := replies[0].Int > 0
	v, err := l.start(limit, cost, !banned)()
	if err != nil || v.Allowed && !banned {
		return v, err
	}
	if !banned {
		start := &upstream.Request{DB: limit.DB, Key: key, Write: true}
		if replies, err = l.batcher.Do(start.Add("SET", key, "1", "NX", "PX", upstream.Milliseconds(ban)).Add("PTTL", key)); err != nil {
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
	a := &attempt{Limit: limit, cost: cost, spend: spend}
	r := &a.request
	r.DB, r.Key, r.Write = limit.DB, limit.key("limit"), spend
	if limit.Algorithm != Fixed {
		var err error
		if a.now, err = l.now(r.DB, r.Key); err != nil {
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
		if v.RetryAfter = max(v.RetryAfter, time.Millisecond); v.Allowed {
			v.RetryAfter = 0
		}
		return v, nil
	}
}
