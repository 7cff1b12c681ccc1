package ratelimit

import (
	"fmt"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// Count is an increment under way.
type Count struct{ request upstream.Request }

// Incr starts adding to the caller's own key, which lives for a window from its first hit, or from each with refresh.
func (l *Limiter) Incr(db int, key string, window time.Duration, by int64, refresh bool) (*Count, error) {
	if l.protected(key) {
		return nil, fmt.Errorf("the key %s is protected: it matches the protect setting, or is redsweep's own (%s*)", text.Brief(key), rules.OwnPrefix)
	}
	c := &Count{upstream.Request{DB: db, Key: key, Write: true}}
	windowed(&c.request, window, refresh, "INCRBY", key, itoa(by))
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
		err = fmt.Errorf("the key %s is not a counter, and is left as it was: %w", text.Brief(c.request.Key), err)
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
