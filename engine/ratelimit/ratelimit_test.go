package ratelimit

import (
	"encoding/binary"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
)

var algorithms = []Algorithm{Fixed, Sliding, Leaky}

func init() { _ = flag.Set("rapid.seed", "7") }

// sidecar is a limiter with its own connections, and a clock that is off by skew.
func sidecar(t *testing.T, url string, skew time.Duration) *Limiter {
	t.Helper()
	up, err := upstream.Open(upstream.Config{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	b := upstream.NewBatcher(up)
	t.Cleanup(func() { b.Close(); up.Close() })
	l := New(b, func(string) bool { return false })
	c := newClock(b, func() time.Time { return time.Now().Round(0).Add(skew) })
	l.now, l.freshNow = c.now, c.fresh
	return l
}

// model is a limit written the plain way.
type model struct {
	Limit
	now, banEnd, windowEnd time.Duration
	used                   int64           // Fixed
	hits                   []time.Duration // Sliding
	level                  time.Duration   // Leaky: how long the bucket takes to empty
}

func (m *model) pass(d time.Duration) {
	m.now, m.level = m.now+d, max(m.level-d, 0)
	m.hits = slices.DeleteFunc(m.hits, func(at time.Duration) bool { return at+m.Window <= m.now })
	if m.now >= m.windowEnd {
		m.used = 0
	}
}

func (m *model) take(cost int64, ban time.Duration) (v Verdict) {
	limit, banned := m.Limit.Limit, ban > 0 && m.now < m.banEnd
	var fits bool
	switch m.Algorithm {
	case Fixed:
		if fits = m.used+cost <= limit; fits && !banned {
			if m.used == 0 {
				m.windowEnd = m.now + m.Window
			}
			m.used += cost
		}
		v.Remaining, v.ResetAfter, v.RetryAfter = limit-m.used, max(m.windowEnd-m.now, 0), m.windowEnd-m.now
	case Sliding:
		if fits = len(m.hits) < int(limit); fits && !banned {
			m.hits = append(m.hits, m.now)
		}
		if v.Remaining = limit - int64(len(m.hits)); len(m.hits) > 0 {
			v.RetryAfter, v.ResetAfter = m.hits[0]+m.Window-m.now, slices.Max(m.hits)+m.Window-m.now
		}
	case Leaky:
		unit := m.Window / time.Duration(limit)
		v.RetryAfter = m.level + time.Duration(cost)*unit - m.Window
		if fits = v.RetryAfter <= 0; fits && !banned {
			m.level += time.Duration(cost) * unit
		}
		v.Remaining, v.ResetAfter = int64((m.Window-m.level)/unit), m.level
	}
	if v.Allowed = fits && !banned; fits {
		v.RetryAfter = 0
	}
	if ban == 0 || v.Allowed {
		return v
	}
	if !banned {
		m.banEnd = m.now + ban
	}
	return Verdict{Banned: true, RetryAfter: max(v.RetryAfter, m.banEnd-m.now), ResetAfter: max(v.ResetAfter, m.banEnd-m.now)}
}

// Time passes in whole hours, by moving the limiter's clock and shortening every TTL.
func TestEachAlgorithmAgainstAModel(t *testing.T) {
	t.Parallel()
	for _, algorithm := range algorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			t.Parallel()
			s, ctx := redistest.Start(t), t.Context()
			l := sidecar(t, s.URL(), 0)
			hours := func(t *rapid.T, most int) time.Duration {
				return time.Duration(rapid.IntRange(1, most).Draw(t, "hours")) * time.Hour
			}
			rapid.Check(t, func(t *rapid.T) {
				s.Client.FlushAll(ctx)
				n := rapid.Int64Range(1, 5).Draw(t, "limit")
				limit := Limit{0, "k", n, time.Duration(n) * hours(t, 3), algorithm}
				m := &model{Limit: limit, now: 500_000 * time.Hour}
				l.now = func(int, string) (time.Duration, error) { return m.now, nil }
				for _, step := range rapid.SliceOfN(rapid.IntRange(0, 9), 10, 30).Draw(t, "steps") {
					var got, want Verdict
					var err error
					cost := int64(1)
					if algorithm != Sliding {
						cost = rapid.Int64Range(1, n).Draw(t, "cost")
					}
					switch step {
					case 9:
						_, err = l.Reset(limit)
						m = &model{Limit: limit, now: m.now}
					case 1, 4, 7:
						d := hours(t, 6)
						m.pass(d)
						for _, key := range []string{limit.key("limit"), limit.key("ban")} {
							ttl := s.Client.PTTL(ctx, key).Val()
							if ttl == -1 {
								t.Fatalf("%s never expires", key)
							}
							s.Client.Do(ctx, "PEXPIRE", key, (ttl - d).Milliseconds())
						}
					case 2, 5:
						ban := hours(t, 8)
						got, err = l.TakeOrBan(limit, cost, ban)
						want = m.take(cost, ban)
					default:
						got, err = l.Take(limit, cost)()
						want = m.take(cost, 0)
					}
					got.RetryAfter, got.ResetAfter = got.RetryAfter.Round(time.Hour), got.ResetAfter.Round(time.Hour)
					if err != nil || got != want {
						t.Fatalf("got %+v, %v; want %+v", got, err, want)
					}
				}
			})
		})
	}
}

func TestTwoSidecarsWithWrongClocksAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"server":  func(t *testing.T) string { return redistest.Start(t).URL() },
		"cluster": func(t *testing.T) string { return redistest.StartCluster(t, 3, 0).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			sidecars := []*Limiter{sidecar(t, url, -72*time.Hour), sidecar(t, url, 1000*time.Hour)}
			for _, algorithm := range algorithms {
				// With as many requests as the limit, none may be refused; with more, the rest must be.
				for _, n := range []int64{200, 77, 1} {
					for _, ban := range []time.Duration{0, time.Hour} {
						limit := Limit{0, fmt.Sprint("k", ban), n, 24 * time.Hour, algorithm}
						var admitted atomic.Int64
						var clients sync.WaitGroup
						for i := range 8 {
							clients.Go(func() {
								for range 25 {
									v, err := ask(sidecars[i%2], limit, ban)
									if err != nil {
										t.Error(err)
									} else if v.Allowed {
										admitted.Add(1)
									}
								}
							})
						}
						if clients.Wait(); admitted.Load() != n {
							t.Errorf("%+v admitted %d", limit, admitted.Load())
						}
					}
				}
			}
		})
	}
}

func ask(l *Limiter, limit Limit, ban time.Duration) (Verdict, error) {
	if ban > 0 {
		return l.TakeOrBan(limit, 1, ban)
	}
	return l.Take(limit, 1)()
}

func TestQuotaComesBackWhenTheVerdictSays(t *testing.T) {
	t.Parallel()
	l := sidecar(t, redistest.Start(t).URL(), time.Hour)
	for _, algorithm := range algorithms {
		limit := Limit{0, "k", 2, 150 * time.Millisecond, algorithm}
		var v Verdict
		redistest.Eventually(t, "a refusal", func() bool { v, _ = ask(l, limit, 0); return v.RetryAfter > 0 })
		time.Sleep(v.RetryAfter + 5*time.Millisecond)
		// The clock may lag by a round trip, which a busy machine makes long.
		if v, err := ask(l, limit, 0); err != nil || !v.Allowed && algorithm == Fixed {
			t.Errorf("%s: got %+v, %v", algorithm, v, err)
		}
		redistest.Eventually(t, "quota comes back", func() bool { v, _ = ask(l, limit, 0); return v.Allowed })
	}
}

func TestStateFromAClockThatWasAhead(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	l, before := sidecar(t, s.URL(), 0), sidecar(t, s.URL(), 0)
	before.now = func(db int, key string) (time.Duration, error) {
		now, err := l.now(db, key)
		return now + time.Hour, err
	}
	for _, algorithm := range algorithms {
		for _, window := range []time.Duration{300 * time.Millisecond, 10 * time.Minute} {
			limit := Limit{0, "k", 2, window, algorithm}
			for range 2 {
				_, _ = ask(before, limit, 0)
			}
			s.Client.PExpire(t.Context(), limit.key("limit"), time.Hour+window)
			if window < time.Second {
				redistest.Eventually(t, string(algorithm)+" allows a call", func() bool { v, _ := ask(l, limit, 0); return v.Allowed })
				continue
			}
			for range 2 {
				if v, err := ask(l, limit, 0); err != nil || v.Allowed || v.RetryAfter > window || v.ResetAfter > window {
					t.Errorf("%s: got %+v, %v; want a refusal within the window", algorithm, v, err)
				}
			}
		}
	}
}

func TestADelayedRequestGivesNoQuotaAway(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	l, delayed := sidecar(t, s.URL(), 0), sidecar(t, s.URL(), 0)
	delayed.now = func(db int, key string) (time.Duration, error) {
		now, err := l.now(db, key)
		return now - 2*time.Hour, err
	}
	for _, algorithm := range algorithms {
		limit := Limit{0, "k", 1, time.Hour, algorithm}
		for i, limiter := range []*Limiter{l, delayed, l} {
			if v, err := ask(limiter, limit, 0); err != nil || v.Allowed != (i == 0) {
				t.Errorf("%s, call %d: got %+v, %v", algorithm, i, v, err)
			}
		}
	}
}

func TestLimitsWorkInAHalfMovedSlot(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2, 0)
	l := sidecar(t, c.URL(), 0)
	slot, from, to := c.Slot("b"), c.Primaries[0], c.Primaries[1]
	steps := []func(){
		func() {}, func() { c.OpenMigration(slot, from, to) }, func() { c.MoveKeys(slot, from, to) }, func() {},
		func() { c.CloseMigration(slot, from, to) },
	}
	for i, step := range steps {
		step()
		for _, algorithm := range algorithms {
			v, err := l.TakeOrBan(Limit{0, "{b}", 3, time.Hour, algorithm}, 1, time.Hour)
			if err != nil || v.Allowed != (i < 3) || v.Banned == v.Allowed {
				t.Errorf("%s, step %d: got %+v, %v", algorithm, i, v, err)
			}
		}
	}
}

func TestACrashAtAnyCommandLeavesNoKeyForEver(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	p := redistest.NewProxy(t, s.Addr)
	l := sidecar(t, p.URL(), 0)
	var left atomic.Int64
	p.Intercept(func([]string) redistest.Verdict {
		if left.Add(-1) == 0 {
			return redistest.HangUp
		}
		return redistest.Pass
	})
	for cut := range int64(24) {
		key := fmt.Sprint("k", cut)
		for _, refresh := range []bool{false, true} {
			left.Store(cut)
			count, _ := l.Incr(0, fmt.Sprint(key, refresh), time.Hour, 1, refresh)
			_, _ = count.Wait()
		}
		for _, algorithm := range algorithms {
			left.Store(cut)
			for range 2 {
				_, _ = l.TakeOrBan(Limit{0, key, 1, time.Hour, algorithm}, 1, time.Hour)
			}
		}
	}
	keys := s.Client.Keys(t.Context(), "*").Val()
	for _, key := range keys {
		if s.Client.PTTL(t.Context(), key).Val() <= 0 {
			t.Errorf("%s never expires", key)
		}
	}
	if len(keys) < 50 {
		t.Errorf("only %d keys were written", len(keys))
	}
}

func TestVersionOneState(t *testing.T) {
	t.Parallel()
	s, ctx := redistest.Start(t), t.Context()
	l := sidecar(t, s.URL(), 0)
	const now = 1_800_000_000 * time.Second
	l.now = func(int, string) (time.Duration, error) { return now, nil }
	throttle, _ := Throttle(0, "u", 99, 3, 10*time.Second)
	for _, limit := range []Limit{{0, "u", 1, time.Hour, Fixed}, {0, "u", 1, time.Hour, Sliding}, {0, "u", 1, time.Hour, Leaky}, throttle} {
		for range 2 {
			if _, err := l.TakeOrBan(limit, 1, time.Hour); err != nil {
				t.Fatal(err)
			}
		}
	}
	number := func(n time.Duration) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
	for key, want := range map[string]string{
		"redsweep:v1:limit:fixed:1:3600000:u":         "0" + number(1),
		"redsweep:v1:limit:leaky:1:3600000:u":         number(now + time.Hour),
		"redsweep:v1:limit:leaky:100:333333.333333:u": number(now + 2*3_333_333_334),
		"redsweep:v1:ban:fixed:1:3600000:u":           "1",
		"redsweep:v1:ban:sliding:1:3600000:u":         "1",
		"redsweep:v1:ban:leaky:1:3600000:u":           "1",
	} {
		if got := s.Client.Get(ctx, key).Val(); got != want {
			t.Errorf("%s holds %q, want %q", key, got, want)
		}
	}
	log := s.Client.ZRangeWithScores(ctx, "redsweep:v1:limit:sliding:1:3600000:u", 0, -1).Val()
	if !slices.Equal(log, []redis.Z{{Score: 1.8e15, Member: l.id + "1"}}) {
		t.Errorf("the sliding log holds %v", log)
	}
	if keys := s.Client.Keys(ctx, "*").Val(); len(keys) != 7 {
		t.Errorf("the keys are %s", strings.Join(keys, " "))
	}
}
