package sweep

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/redsweep/redsweep/rules"
)

// quota is a LIMIT and a RATE: a job's, or one named rule's.
type quota struct {
	limit int64
	taken atomic.Int64
	spent atomic.Bool // it has refused a key
	rate  atomic.Pointer[rate.Limiter]
}

func newQuota(o rules.Options) *quota {
	q := &quota{limit: o.Limit}
	q.setRate(o.Rate)
	return q
}

func (q *quota) setRate(perSecond int64) {
	if perSecond == 0 {
		q.rate.Store(nil)
		return
	}
	// The burst is taken out of the rate, so that no second holds more than was asked.
	burst := max(1, perSecond/50)
	q.rate.Store(rate.NewLimiter(rate.Limit(perSecond-burst+1), int(burst)))
}

func (q *quota) bounded() bool { return q.limit > 0 || q.rate.Load() != nil }

// reserve takes one key out of LIMIT.
func (q *quota) reserve() bool {
	if q.limit == 0 || q.taken.Add(1) <= q.limit {
		return true
	}
	q.taken.Add(-1)
	q.spent.Store(true)
	return false
}

func (q *quota) release() {
	if q.limit > 0 {
		q.taken.Add(-1)
	}
}

// pay takes one key out of RATE, or says how long to rest first.
func (q *quota) pay() time.Duration {
	l := q.rate.Load()
	if l == nil || l.Allow() {
		return 0
	}
	owed := max(1, float64(l.Burst())/2) - l.Tokens()
	// The rest is short, so that a new RATE or a hold takes effect soon.
	return min(max(time.Duration(owed/float64(l.Limit())*float64(time.Second)), time.Millisecond/10), time.Second/10)
}

// claim is what a key has taken from one quota.
type claim struct{ reserved, paid, changed bool }

// settle gives back a reservation that led to no change.
func (c claim) settle(q *quota) {
	if c.reserved && !c.changed {
		q.release()
	}
}

// pay reports whether RATE lets the key be changed now.
func (w *worker) pay(it *item) bool {
	if w.rest == 0 && !it.own.paid {
		w.rest = w.quotas[w.index(it)].pay()
		it.own.paid = w.rest == 0
	}
	if w.rest == 0 && !it.job.paid && !w.aside(it) {
		w.rest = w.quota.pay()
		it.job.paid = w.rest == 0
	}
	return it.own.paid && (it.job.paid || w.aside(it))
}

// reserve reports whether LIMIT lets the key be changed at all.
func (w *worker) reserve(it *item) bool {
	it.own.reserved = it.own.reserved || w.quotas[w.index(it)].reserve()
	if it.own.reserved && !w.aside(it) {
		it.job.reserved = it.job.reserved || w.quota.reserve()
	}
	if it.own.reserved && (it.job.reserved || w.aside(it)) {
		return true
	}
	w.ledger.limited.Store(true)
	all := true
	for _, q := range w.quotas {
		all = all && q.spent.Load()
	}
	if all || w.quota.spent.Load() {
		w.enough.Store(true)
	}
	return false
}
