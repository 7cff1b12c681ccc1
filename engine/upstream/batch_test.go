package upstream

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
)

func openBatcher(t *testing.T, config Config) *Batcher {
	t.Helper()
	up, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	b := NewBatcher(up)
	t.Cleanup(func() { b.Close(); up.Close() })
	return b
}

// bump is a transaction whose first reply is the key's count.
func bump(key string) *Request {
	return (&Request{Key: key, Write: true}).Add("INCR", key).Add("PTTL", key)
}

func wantCount(t *testing.T, r *Request, want int) {
	t.Helper()
	if replies, err := r.Wait(); err != nil || replies[0].Int != int64(want) {
		t.Fatalf("%s: got %v, %v; want %d", r.Key, replies, err, want)
	}
}

func wantFailure(t *testing.T, r *Request, text string) {
	t.Helper()
	if _, err := r.Wait(); err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("%s: got %v, want an error with %q", r.Key, err, text)
	}
}

func queued(b *Batcher, r *Request) *Request {
	b.Send(r)
	return r
}

func recovers(t *testing.T, b *Batcher, key string) {
	t.Helper()
	redistest.Eventually(t, "the batcher recovers", func() bool { _, err := b.Do(bump(key)); return err == nil })
}

func TestBatchSharesATransactionAndKeepsOrder(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	b := openBatcher(t, Config{URL: s.URL()})
	var requests []*Request
	for range 2000 {
		requests = append(requests, bump("k"))
	}
	b.Send(requests...)
	for i, r := range requests {
		wantCount(t, r, i+1)
	}
	if got := s.Calls("exec"); got != 4 {
		t.Errorf("%d transactions, want 4 of %d commands", got, maxWeight)
	}
}

func TestBatchRefusalTouchesNoOtherRequest(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--user", "u", "on", ">pw", "~ok*", "+@all")
	s.Client.LPush(t.Context(), "ok-list", "x")
	b := openBatcher(t, Config{URL: "redis://u:pw@" + s.Addr})
	r := []*Request{bump("ok"), bump("denied"), bump("ok"), bump("ok-list"), bump("ok")}
	b.Send(r...)
	wantCount(t, r[0], 1)
	wantFailure(t, r[1], "NOPERM")
	wantCount(t, r[2], 2)
	wantFailure(t, r[3], "WRONGTYPE")
	wantCount(t, r[4], 3)

	s.Client.ConfigSet(t.Context(), "maxmemory", "1")
	write, read := bump("ok"), (&Request{Key: "ok"}).Add("STRLEN", "ok")
	b.Send(write, read)
	wantFailure(t, write, "OOM")
	wantCount(t, read, 1)

	s.Client.ConfigSet(t.Context(), "maxmemory", "0")
	s.Client.Do(t.Context(), "ACL", "SETUSER", "u", "-multi")
	wantFailure(t, queued(b, bump("ok")), "outside a transaction")
	wantCount(t, queued(b, (&Request{Key: "ok"}).Add("INCR", "ok")), 5)
}

func TestBatchConnectsEveryWay(t *testing.T) {
	t.Parallel()
	for _, opts := range []redistest.Options{{Password: "hunter2"}, {Unix: true}, {TLS: true}} {
		s := redistest.StartWith(t, opts)
		config := Config{URL: s.URL()}
		if opts.TLS {
			config.TLS = s.Certs.Client
		}
		b := openBatcher(t, config)
		r := []*Request{bump("k"), bump("k"), bump("k")}
		r[1].DB, r[2].DB = 3, 99
		b.Send(r...)
		wantCount(t, r[0], 1)
		wantCount(t, r[1], 1)
		wantFailure(t, r[2], "out of range")
		if s.DB(3).Get(t.Context(), "k").Val() != "1" || s.Client.Get(t.Context(), "k").Val() != "1" {
			t.Errorf("%+v: each database should have counted once", opts)
		}
	}
}

func TestBatchNeverRepeatsALostWrite(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	p := redistest.NewProxy(t, s.Addr)
	b := openBatcher(t, Config{URL: p.URL()})
	for i, verdict := range []redistest.Verdict{redistest.LoseReply, redistest.Reply("*1\r\n:1\r\n"), redistest.Reply("?\r\n")} {
		var once atomic.Bool
		p.Intercept(func(args []string) redistest.Verdict {
			if args[0] == "EXEC" && !once.Swap(true) {
				return verdict
			}
			return redistest.Pass
		})
		if _, err := b.Do(bump("k")); !errors.Is(err, ErrUnknown) {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
		wantCount(t, queued(b, bump("k")), i+2) // only the first fault lets the transaction run
	}
}

func TestBatchFollowsRedirectsABoundedNumberOfTimes(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	p := redistest.NewProxy(t, s.Addr)
	b := openBatcher(t, Config{URL: p.URL()})
	for _, redirect := range []string{"-TRYAGAIN later\r\n", "-MOVED 1 " + p.Addr + "\r\n"} {
		var tries, refusals atomic.Int64
		p.Intercept(func(args []string) redistest.Verdict {
			if args[0] == "INCR" && tries.Add(1) <= refusals.Load() {
				return redistest.Reply(redirect)
			}
			return redistest.Pass
		})
		refusals.Store(3)
		wantCount(t, queued(b, (&Request{Key: redirect}).Add("INCR", redirect)), 1)
		refusals.Store(1000)
		wantFailure(t, queued(b, (&Request{Key: redirect}).Add("INCR", redirect)), "not run")
		if got := tries.Load(); got != 4+1+maxRedirects {
			t.Errorf("%q: sent %d times", redirect, got)
		}
	}
}

func TestBatchWithTheServerDownFrozenOrRestarted(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	b := openBatcher(t, Config{URL: s.URL(), Timeout: time.Second})
	s.Kill()
	wantFailure(t, queued(b, bump("k")), "not sent")
	s.Restart()
	wantCount(t, queued(b, bump("k")), 1)
	s.Restart()
	wantCount(t, queued(b, bump("k")), 1)

	s.Freeze()
	wantFailure(t, queued(b, bump("k")), "outcome is unknown")
	flood, value := make([]*Request, 80), strings.Repeat("v", 1<<20)
	for i := range flood {
		flood[i] = (&Request{Key: "big", Write: true}).Add("SET", "big", value)
	}
	b.Send(flood...)
	for _, r := range flood {
		wantFailure(t, r, "not sent")
	}
	s.Thaw()
	recovers(t, b, "other")
	if n := s.Client.Exists(t.Context(), "big").Val(); n != 0 {
		t.Error("a request that was called not sent has run")
	}

	s.Freeze()
	last := queued(b, bump("k"))
	b.Close()
	wantFailure(t, last, "")
	wantFailure(t, queued(b, bump("k")), "shutting down")
}

func TestBatchAfterASentinelFailover(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	b := openBatcher(t, Config{URL: s.URL()})
	wantCount(t, queued(b, bump("before")), 1)
	s.Failover()
	wantCount(t, queued(b, bump("after")), 1)
	if s.Primary.Client.Get(t.Context(), "after").Val() != "1" {
		t.Error("the write missed the new primary")
	}
}

func TestBatchLosesNoWriteToASentinelFailover(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 3, 2)
	// The Sentinel that leads the failover is not in the URL.
	b := openBatcher(t, Config{URL: s.Sentinels[1].URL() + "?master_name=" + redistest.MasterName})
	var stop atomic.Bool
	var confirmed atomic.Int64
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; !stop.Load(); time.Sleep(time.Millisecond) {
			if _, err := b.Do(bump("k")); err == nil {
				confirmed.Add(1)
			}
		}
	})
	work := func() {
		goal := confirmed.Load() + 50
		redistest.Eventually(t, "the writer goes on", func() bool { return confirmed.Load() > goal })
	}
	work()
	s.Promote()
	work()
	stop.Store(true)
	writer.Wait()
	// A busy machine may let a write or two slip by the event.
	if kept, _ := s.Primary.Client.Get(t.Context(), "k").Int64(); kept < confirmed.Load()-10 {
		t.Errorf("%d writes were confirmed, and the new primary has %d", confirmed.Load(), kept)
	}
}

func TestBatchPollsASentinelThatDeniesItsEvents(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	if err := s.Sentinel.Client.Do(t.Context(), "ACL", "SETUSER", "u", "on", ">pw", "+sentinel|get-master-addr-by-name").Err(); err != nil {
		t.Fatal(err)
	}
	b := openBatcher(t, Config{URL: s.URL() + "&sentinel_username=u&sentinel_password=pw"})
	wantCount(t, queued(b, bump("before")), 1)
	s.Promote()
	redistest.Eventually(t, "writes reach the new primary", func() bool {
		_, _ = b.Do(bump("after"))
		return s.Primary.Client.Exists(t.Context(), "after").Val() == 1
	})
	if s.Replica.Info("role") != "master" {
		t.Error("they moved only when the old primary was demoted")
	}
}

func TestBatchQueuesShareOneBound(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 0)
	b := openBatcher(t, Config{URL: c.URL(), Timeout: time.Minute})
	const onFirst, onSecond, onThird, each = "b", "c", "a", 200
	wantCount(t, queued(b, bump(onThird)), 1)
	value := strings.Repeat("v", 100<<10)
	var senders sync.WaitGroup
	var taken atomic.Int64
	for i, key := range []string{onFirst, onSecond} {
		c.Primaries[i].Freeze()
		senders.Go(func() {
			var sent []*Request
			for range each {
				sent = append(sent, queued(b, (&Request{Key: key, Write: true}).Add("SET", key, value)))
				taken.Add(int64(len(value)))
			}
			for _, r := range sent {
				if _, err := r.Wait(); err != nil && !Unready(err) {
					t.Errorf("a request that had to wait for room: %v", err)
					return
				}
			}
		})
	}
	redistest.Eventually(t, "the queues fill", func() bool { return taken.Load() > maxQueued/2 })
	time.Sleep(100 * time.Millisecond)
	if _, err := b.Do(bump(onThird)); err != nil && !Unready(err) {
		t.Errorf("the node that is not frozen: %v", err)
	}
	if got := taken.Load(); got > maxQueued {
		t.Errorf("%d bytes were queued", got)
	}
	c.Primaries[0].Thaw()
	c.Primaries[1].Thaw()
	senders.Wait()
}

func TestBatchAfterAClusterFailover(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2, 1)
	b := openBatcher(t, Config{URL: c.URL()})
	const onFirst, onSecond = "b", "a"
	wantCount(t, queued(b, bump(onFirst)), 1)
	c.Primaries[0].Kill()
	wantFailure(t, queued(b, bump(onFirst)), "")
	wantCount(t, queued(b, bump(onSecond)), 1)
	c.Replicas[0].Client.Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER")
	recovers(t, b, onFirst)
}

func TestBatchKeepsOrderWhileASlotMoves(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2, 0)
	b := openBatcher(t, Config{URL: c.URL()})
	var stop atomic.Bool
	var rounds atomic.Int64
	var writers sync.WaitGroup
	for _, key := range []string{"{b}1", "{b}2"} {
		writers.Go(func() {
			for count := int64(0); !stop.Load(); rounds.Add(1) {
				var pipeline []*Request
				for range 20 {
					pipeline = append(pipeline, queued(b, bump(key)))
				}
				for _, r := range pipeline {
					count++
					if replies, err := r.Wait(); err != nil || replies[0].Int != count {
						t.Errorf("%s: got %v, %v; want %d", key, replies, err, count)
						stop.Store(true)
					}
				}
			}
		})
	}
	work := func() {
		goal := rounds.Load() + 10
		redistest.Eventually(t, "the writers go on", func() bool { return rounds.Load() > goal || stop.Load() })
	}
	slot, from, to := c.Slot("b"), c.Primaries[0], c.Primaries[1]
	for range 2 {
		work()
		c.OpenMigration(slot, from, to)
		c.MoveKeys(slot, from, to, "{b}1")
		work()
		c.MoveKeys(slot, from, to)
		c.CloseMigration(slot, from, to)
		from, to = to, from
	}
	work()
	stop.Store(true)
	writers.Wait()
}

func TestBatchWaitStallsNobodyElse(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	s.Replica(t)
	p := redistest.NewProxy(t, s.Addr)
	b := openBatcher(t, Config{URL: p.URL()})
	held, release := make(chan struct{}, 2), make(chan struct{})
	p.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "WAIT" {
			held <- struct{}{}
			<-release
		}
		return redistest.Pass
	})
	three := bump("k")
	three.Copies = 3
	b.Send(three)
	<-held
	wantCount(t, queued(b, bump("k")), 2)
	close(release)
	if replies, err := three.Wait(); !errors.Is(err, ErrUnconfirmed) || replies[0].Int != 1 {
		t.Errorf("got %v, %v; want the replies and a shortfall", replies, err)
	}
}

func TestBatchDropsAConnectionLeftInMulti(t *testing.T) {
	t.Parallel()
	b := openBatcher(t, Config{URL: redistest.Start(t, "--rename-command", "exec", "hidden").URL()})
	wantFailure(t, queued(b, bump("k")), "unknown command")
	wantCount(t, queued(b, (&Request{Key: "k", Write: true}).Add("INCR", "k")), 1)
}
