package pace

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// NoLimit is the limit of a quota that has none.
const NoLimit = -1

// Quota is a LIMIT and a RATE: a job's, or one named rule's. A rate of zero is none.
type Quota struct {
	limit   int64
	taken   atomic.Int64
	refused atomic.Bool
	rate    atomic.Pointer[rate.Limiter]
}

// NewQuota returns one that is untouched.
func NewQuota(limit, perSecond int64) *Quota {
	q := &Quota{limit: limit}
	q.SetRate(perSecond)
	return q
}

// SetRate replaces RATE.
func (q *Quota) SetRate(perSecond int64) {
	if perSecond == 0 {
		q.rate.Store(nil)
		return
	}
	// The burst is taken out of the rate, so that no second holds more than was asked.
	burst := max(1, perSecond/50)
	q.rate.Store(rate.NewLimiter(rate.Limit(perSecond-burst+1), int(burst)))
}

// Bounded reports whether it has a LIMIT or a RATE.
func (q *Quota) Bounded() bool { return q.limit != NoLimit || q.rate.Load() != nil }

// Reserve takes one key out of LIMIT, if one is left.
func (q *Quota) Reserve() bool {
	if q.limit == NoLimit || q.taken.Add(1) <= q.limit {
		return true
	}
	q.taken.Add(-1)
	q.refused.Store(true)
	return false
}

// Release gives a reservation back.
func (q *Quota) Release() {
	if q.limit != NoLimit {
		q.taken.Add(-1)
	}
}

// Refused reports whether LIMIT has turned a key away.
func (q *Quota) Refused() bool { return q.refused.Load() }

// Pay takes one key out of RATE, or says how long to rest first. A key that LIMIT is about to refuse costs nothing.
func (q *Quota) Pay() time.Duration {
	l := q.rate.Load()
	if l == nil || q.Refused() && q.taken.Load() >= q.limit || l.Allow() {
		return 0
	}
	owed := max(1, float64(l.Burst())/2) - l.Tokens()
	// The rest is short, so that a new RATE or a hold takes effect soon.
	return min(max(time.Duration(owed/float64(l.Limit())*float64(time.Second)), time.Millisecond/10), time.Second/10)
}
