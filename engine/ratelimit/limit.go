package ratelimit

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// Algorithm is how a limit's quota comes back. Its text is part of the stored names.
type Algorithm string

// The algorithms.
const (
	Fixed   Algorithm = "fixed"
	Sliding Algorithm = "sliding"
	Leaky   Algorithm = "leaky"
)

const (
	// MaxLimit is the greatest limit.
	MaxLimit = 1_000_000_000_000_000
	// maxSliding is that of a sliding log, all of whose entries may have to go in one step.
	maxSliding = 10_000
	// maxWindow keeps a time plus a window, and two windows, inside 63 bits of nanoseconds.
	maxWindow = 100 * 365 * 24 * time.Hour
	// A bucket forgives up to maxSlack, and a tenth of a unit. Requests reach the server
	// a little out of time order, and the last of a full burst must not be refused for that.
	maxSlack = 50 * time.Millisecond
)

// Limit names one limit's state.
type Limit struct {
	DB        int
	Key       string
	Limit     int64
	Window    time.Duration
	Algorithm Algorithm
}

// Throttle is the leaky limit that holds burst+1 and regains count in each period.
func Throttle(db int, key string, burst, count int64, period time.Duration) (Limit, error) {
	window := math.Round(float64(period) * float64(burst+1) / float64(count))
	if window > float64(maxWindow) {
		return Limit{}, errors.New("this bucket would take over 100 years to refill; lower max_burst or period, or raise count")
	}
	limit := Limit{db, key, burst + 1, time.Duration(window), Leaky}
	return limit, limit.Check()
}

// Check refuses what the algorithm cannot keep.
func (l Limit) Check() error {
	switch {
	case l.Algorithm == Sliding && l.Limit > maxSliding:
		return fmt.Errorf("SLIDING keeps an entry for each hit, so its limit is at most %d; use LEAKY or FIXED", maxSliding)
	case l.Algorithm == Leaky && l.Limit > int64(l.Window):
		return errors.New("a leaky bucket regains at most one unit a nanosecond; count in larger units")
	}
	return nil
}

func (l Limit) key(kind string) string {
	ms := strconv.FormatFloat(float64(l.Window)/float64(time.Millisecond), 'f', -1, 64)
	return rules.OwnPrefix + "v1:" + kind + ":" + string(l.Algorithm) + ":" + itoa(l.Limit) + ":" + ms + ":" + l.Key
}

func itoa[N ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// attempt is one request for quota. Each algorithm adds its commands, and returns how to read their replies.
type attempt struct {
	Limit
	cost    int64
	spend   bool
	now     time.Duration
	request upstream.Request
	// ahead is how far after now the state must have been written, as the replies show.
	ahead time.Duration
}

// addWithin is the part of a BITFIELD that adds n to the field unless that passes most. Its first
// step overflows exactly then, and answers nil; the second takes the excess back, or underflows harmlessly.
func addWithin(offset string, n, most int64) []string {
	excess := math.MaxInt64 - most
	return []string{"OVERFLOW", "FAIL", "INCRBY", "u63", offset, itoa(excess + n), "INCRBY", "u63", offset, itoa(-excess)}
}

// fixed counts in a field behind the byte that the key is born with.
func (a *attempt) fixed() func([]upstream.Value) Verdict {
	r := &a.request
	get := []string{"BITFIELD", r.Key, "GET", "u63", "9"}
	if a.spend {
		windowed(r, a.Window, false, append(get, addWithin("9", a.cost, a.Limit.Limit)...)...)
	} else {
		r.Add(get...).Add("PTTL", r.Key)
	}
	return func(replies []upstream.Value) Verdict {
		used, ttl := replies[len(replies)-2].At(0).Int, replies[len(replies)-1].Int
		left := time.Duration(max(ttl, 0)) * time.Millisecond
		a.ahead = left - a.Window
		v := Verdict{Allowed: used+a.cost <= a.Limit.Limit, ResetAfter: min(left, a.Window)}
		if a.spend && v.Allowed {
			used += a.cost
		}
		if ttl == -1 {
			v.ResetAfter = a.Window
		}
		// A key lives through its last millisecond.
		v.Remaining, v.RetryAfter = max(a.Limit.Limit-used, 0), min(v.ResetAfter+time.Millisecond, a.Window)
		return v
	}
}

// sliding logs each hit's time. The newcomer enters last, is cut off if the log is full, and else gets its time.
func (a *attempt) sliding(id string) func([]upstream.Value) Verdict {
	r, now := &a.request, a.now.Microseconds()
	r.Add("ZREMRANGEBYSCORE", r.Key, "-inf", itoa(now-a.Window.Microseconds())).Add("ZCARD", r.Key)
	if a.spend {
		r.Add("ZADD", r.Key, "+inf", id).Add("ZREMRANGEBYRANK", r.Key, itoa(a.Limit.Limit), "-1")
		r.Add("ZADD", r.Key, "XX", itoa(now), id).Add("PEXPIRE", r.Key, upstream.Milliseconds(a.Window))
	}
	r.Add("ZRANGE", r.Key, "0", "0", "WITHSCORES").Add("ZRANGE", r.Key, "-1", "-1", "WITHSCORES")
	leaves := func(entry upstream.Value) time.Duration {
		at, _ := strconv.ParseFloat(entry.At(1).Text, 64) // no entry gives 0, which is long ago
		return max(time.Duration(int64(at)-now)*time.Microsecond+a.Window, 0)
	}
	return func(replies []upstream.Value) Verdict {
		used, ends := replies[1].Int, replies[len(replies)-2:]
		first, last := leaves(ends[0]), leaves(ends[1])
		a.ahead = last - a.Window
		v := Verdict{Allowed: used < a.Limit.Limit, RetryAfter: min(first, a.Window), ResetAfter: min(last, a.Window)}
		if a.spend && v.Allowed {
			used++
		}
		v.Remaining = max(a.Limit.Limit-used, 0)
		return v
	}
}

// bucket returns the time in which a leaky limit regains one unit, and all of them.
func (l Limit) bucket() (unit, size time.Duration) {
	limit := time.Duration(l.Limit)
	unit = (l.Window + limit - 1) / limit
	return unit, unit * limit
}

// leaky is GCRA. The field is the time at which the bucket is empty, so less now it is the bucket's level.
func (a *attempt) leaky() func([]upstream.Value) Verdict {
	r := &a.request
	unit, size := a.bucket()
	slack, pour := min(unit/10, maxSlack), unit*time.Duration(a.cost)
	command := []string{"BITFIELD", r.Key, "GET", "u63", "1"}
	if a.spend {
		command = append(command, "OVERFLOW", "SAT", "INCRBY", "u63", "1", itoa(-a.now))
		command = append(command, addWithin("1", int64(pour), int64(size+slack))...)
		r.Add(append(command, "INCRBY", "u63", "1", itoa(a.now))...).Add("PEXPIRE", r.Key, upstream.Milliseconds(size+slack))
	} else {
		r.Add(command...)
	}
	return func(replies []upstream.Value) Verdict {
		level := max(time.Duration(replies[0].At(0).Int)-a.now, 0)
		a.ahead = level - size - slack
		if a.ahead > maxSlack {
			// Nothing was poured, and rewind will leave a full bucket.
			return Verdict{RetryAfter: pour, ResetAfter: size}
		}
		v := Verdict{Allowed: level+pour <= size+slack, RetryAfter: level + pour - size}
		if a.spend && v.Allowed {
			level += pour
		}
		v.Remaining, v.ResetAfter = int64(max(size+slack-level, 0)/unit), level
		return v
	}
}
