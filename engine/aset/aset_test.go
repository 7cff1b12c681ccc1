package aset

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
)

var (
	jobs            = Name{0, "jobs"}
	lowest, highest = Bound{Score: math.Inf(-1)}, Bound{Score: math.Inf(1)}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sidecar(t *testing.T, url string) *Sets {
	t.Helper()
	up, err := upstream.Open(upstream.Config{URL: url})
	must(t, err)
	b := upstream.NewBatcher(up)
	t.Cleanup(func() { b.Close(); up.Close() })
	return New(b)
}

// numbered returns n members in their order, ties of which share a score.
func numbered(prefix string, n, ties int) []Member {
	members := make([]Member, n)
	for i := range members {
		members[i] = Member{Name: fmt.Sprintf("%s%06d", prefix, i), Score: float64(i / ties)}
	}
	return members
}

func add(s *Sets, members ...Member) error {
	p := s.Pipeline()
	op := p.Add(jobs, members)
	p.Finish()
	return op.Err
}

func sameMembers(t *testing.T, got, want []Member) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b Member) bool { return compare(a, b) == 0 }) {
		t.Fatalf("got %d members, starting %v; want %d, starting %v", len(got), got[:min(3, len(got))], len(want), want[:min(3, len(want))])
	}
}

func TestEveryMemberIsPoppedOnceWhileTheClusterGrows(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 0)
	sidecars := []*Sets{sidecar(t, c.URL()), sidecar(t, c.URL())}
	must(t, sidecars[0].Create(jobs, 64, 1))
	seed := numbered("seed", 2000, 1)
	for i := range seed {
		seed[i].Score = math.Inf(1)
	}
	must(t, add(sidecars[0], seed...))

	var stop, produced atomic.Bool
	var producers, consumers sync.WaitGroup
	var mu sync.Mutex
	balance, rounds := map[string]int{}, 0
	note := func(members []Member, n int) {
		mu.Lock()
		defer mu.Unlock()
		for _, m := range members {
			balance[m.Name] += n
		}
		rounds++
	}
	note(seed, 1)
	for i := range 4 {
		// A consumer follows its producer, which keeps the pieces from running empty.
		turn := make(chan struct{})
		producers.Go(func() {
			defer close(turn)
			for n := 0; !stop.Load(); n++ {
				members := numbered(fmt.Sprint(i, "-", n, "-"), 10, 2)
				if err := add(sidecars[i%2], members...); err != nil {
					t.Error(err)
				}
				note(members, 1)
				turn <- struct{}{}
			}
		})
		consumers.Go(func() {
			for {
				count := 10
				if _, producing := <-turn; !producing {
					count = 100
				}
				last := produced.Load()
				members, err := sidecars[i%2].Pop(t.Context(), nil, jobs, count)
				if note(members, -1); err != nil {
					t.Error(err)
				}
				if last && len(members) == 0 {
					return
				}
			}
		})
	}
	defer func() {
		stop.Store(true)
		producers.Wait()
		produced.Store(true)
		consumers.Wait()
		for name, n := range balance {
			if n != 0 {
				t.Fatalf("%s was popped %d times", name, 1-n)
			}
		}
		if rounds < 20 {
			t.Errorf("only %d commands ran", rounds)
		}
	}()

	cli := func(args ...string) {
		t.Helper()
		if out, err := exec.CommandContext(t.Context(), "redis-cli", append([]string{"--cluster"}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("redis-cli --cluster %s: %v\n%s", args[0], err, out[max(len(out)-1000, 0):])
		}
	}
	added := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-node-timeout", "2000")
	cli("add-node", added.Addr, c.Primaries[0].Addr)
	for _, node := range append(c.Primaries, added) {
		redistest.Eventually(t, "every node knows the new one", func() bool {
			nodes := node.Client.ClusterNodes(t.Context()).Val()
			return strings.Count(nodes, " connected") == 4 && strings.Count(nodes, "-") >= 3 && !strings.Contains(nodes, "handshake") &&
				strings.Contains(node.Client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	// A light weight moves about 800 slots, in which at least three pieces lie, instead of 4,096.
	cli("rebalance", c.Primaries[0].Addr, "--cluster-use-empty-masters", "--cluster-weight", added.ID()+"=0.15")
	if n := added.Client.DBSize(t.Context()).Val(); n == 0 {
		t.Error("no piece moved to the new node")
	}
}

func TestPiecesLieEvenly(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 0)
	s := sidecar(t, c.URL())
	for _, name := range []string{"jobs", "{a}", "}{", ""} {
		p := s.Pipeline()
		op := p.Add(Name{0, name}, numbered("m", 4800, 1))
		p.Finish()
		must(t, op.Err)
		for _, node := range c.Primaries {
			keys := node.Client.Keys(t.Context(), "redsweep:v1:piece:*").Val()
			if len(keys) != 5 && len(keys) != 6 {
				t.Errorf("%q: a node has %d of 16 pieces", name, len(keys))
			}
			for _, key := range keys {
				if n := node.Client.ZCard(t.Context(), key).Val(); n < 220 || n > 380 {
					t.Errorf("%q: a piece has %d members, want about 300", name, n)
				}
			}
		}
		_, err := s.Drop(Name{0, name})
		must(t, err)
	}

	must(t, add(s, numbered("m", 100, 1)...))
	l, err := s.load(jobs)
	must(t, err)
	holder := c.Owner(c.Slot(jobs.layoutKey()))
	c.Primaries[slices.IndexFunc(c.Primaries, func(p *redistest.Server) bool { return p != holder })].Kill()
	_, errInfo := s.Info(l.Name)
	_, errRange := s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1)
	_, errPop := s.Pop(t.Context(), nil, jobs, 100)
	if errInfo == nil || errRange == nil || errPop == nil {
		t.Errorf("with a piece out of reach: %v, %v, %v; want three errors", errInfo, errRange, errPop)
	}
}

func TestWritePolicyWaitsForARealReplica(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := primary.Replica(t)
	s := sidecar(t, primary.URL())
	must(t, s.Create(jobs, 1, 2))
	members := numbered("m", 3, 1)
	// A replica that has just synced may take a second to start confirming.
	redistest.Eventually(t, "a write is confirmed", func() bool { return add(s, members[0]) == nil })
	must(t, add(s, members[1]))
	replica.Freeze()
	// The repeat changes nothing, and on a new connection; it must not be confirmed for that.
	for _, s := range []*Sets{s, sidecar(t, primary.URL())} {
		if err := add(s, members[2]); !errors.Is(err, upstream.ErrUnconfirmed) || !strings.Contains(err.Error(), "written, not confirmed") {
			t.Errorf("got %v", err)
		}
	}
	popped, err := s.Pop(t.Context(), nil, jobs, 3)
	must(t, err)
	sameMembers(t, popped, members)

	replica.Thaw()
	redistest.Eventually(t, "a write is confirmed", func() bool { return add(s, members[0]) == nil })
	info, err := s.Info(jobs)
	must(t, err)
	if n, ttl := replica.Client.ZCard(t.Context(), info.Keys[0]).Val(), replica.Client.PTTL(t.Context(), info.Keys[0]).Val(); n != 1 || ttl != -1 {
		t.Errorf("the replica has %d members and the TTL %v", n, ttl)
	}
}

func TestACachedLayoutSurvivesDropAndCreateElsewhere(t *testing.T) {
	t.Parallel()
	server, cluster := redistest.Start(t), redistest.StartCluster(t, 2, 0)
	for url, client := range map[string]redis.Cmdable{server.URL(): server.Client, cluster.URL(): cluster.Client} {
		a, b := sidecar(t, url), sidecar(t, url)
		drop := func() {
			_, err := b.Drop(jobs)
			must(t, err)
		}
		must(t, add(a, numbered("old", 50, 1)...))
		drop()
		must(t, b.Create(jobs, 3, 1))

		p := a.Pipeline()
		members := numbered("m", 50, 1)
		first := p.Add(jobs, members)
		_, err := a.Info(jobs) // another client brings the cache up to date in mid-pipeline
		must(t, err)
		removed, score := p.Remove(jobs, members[:10]), p.Score(jobs, members[20].Name)
		p.Finish()
		if first.Count != 50 || removed.Count != 10 || score.Found.Score != 20 {
			t.Errorf("got %+v, %+v, %+v", first, removed, score)
		}
		got, err := b.Range(t.Context(), nil, jobs, lowest, highest, 0, -1)
		must(t, err)
		sameMembers(t, got, members[10:])

		var stop atomic.Bool
		var writer sync.WaitGroup
		writer.Go(func() {
			for !stop.Load() {
				_ = add(a, members...) // it may give up on a set that keeps being dropped
			}
		})
		for range 30 {
			must(t, add(b, members[0]))
			drop()
		}
		stop.Store(true)
		writer.Wait()
		drop()
		if n, err := client.DBSize(t.Context()).Result(); n != 0 || err != nil {
			t.Errorf("%d keys are left (%v)", n, err)
		}
	}
}

func TestHugePiecesAreReadInStepsAndUnlinked(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := redistest.NewProxy(t, server.Addr)
	s, other := sidecar(t, p.URL()), sidecar(t, server.URL())
	must(t, other.Create(jobs, 2, 1))
	members := numbered("m", MaxReply+1, 40_000)
	must(t, add(other, members...))
	var reads, popping atomic.Int64
	p.Intercept(func(args []string) redistest.Verdict {
		switch args[0] {
		case "ZRANGE":
			from, _ := strconv.Atoi(args[2])
			if to, _ := strconv.Atoi(args[3]); to < from || to-from >= step {
				t.Errorf("%v is not a short step", args)
			}
			// Ranks shift both ways under the reader.
			if n := reads.Add(1); popping.Load() > 0 && n%5 == 0 {
				_, _ = other.Pop(t.Context(), nil, jobs, 1500)
			} else if popping.Load() > 0 && n%7 == 0 {
				_ = add(other, numbered(fmt.Sprint(n), 1200, 1200)...)
			}
		case "DEL", "ZRANGEBYSCORE":
			t.Errorf("%s can hold the server", args[0])
		}
		return redistest.Pass
	})
	if _, err := s.Range(t.Context(), nil, jobs, lowest, highest, 0, -1); err == nil || reads.Load() > 0 {
		t.Errorf("a range past the limit: %v after %d reads", err, reads.Load())
	}
	got, err := s.Range(t.Context(), nil, jobs, Bound{0, true}, highest, 5000, 3000)
	must(t, err)
	sameMembers(t, got, members[45_000:48_000])
	popping.Store(1)
	got, err = s.Range(t.Context(), nil, jobs, Bound{Score: 2}, highest, 0, 4000)
	must(t, err)
	sameMembers(t, got, members[80_000:84_000])
	_, err = s.Drop(jobs)
	must(t, err)
	if n := server.Client.DBSize(t.Context()).Val(); n != 0 {
		t.Errorf("%d keys are left", n)
	}
}

func TestPopUnderRacesAndFaults(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := redistest.NewProxy(t, server.Addr)
	s, rival := sidecar(t, p.URL()), sidecar(t, server.URL())
	must(t, s.Create(jobs, 1, 1))
	members := numbered("m", 10, 1)
	must(t, add(s, members...))
	var claims atomic.Int64
	p.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "ZREM" && claims.Add(1)%2 == 1 {
			_, _ = rival.Pop(t.Context(), nil, jobs, 2)
		}
		if args[0] == "EXEC" && claims.CompareAndSwap(4, 5) || args[0] == "EXEC" && claims.CompareAndSwap(6, 7) {
			return redistest.LoseReply
		}
		return redistest.Pass
	})
	got, err := s.Pop(t.Context(), nil, jobs, 2) // loses both, and reads again
	must(t, err)
	sameMembers(t, got, members[2:4])
	got, err = s.Pop(t.Context(), nil, jobs, 3) // wins one, and the reply to its next claim is lost
	must(t, err)
	sameMembers(t, got, members[6:7])
	if got, err = s.Pop(t.Context(), nil, jobs, 1); !errors.Is(err, upstream.ErrUnknown) {
		t.Errorf("got %v, %v; want an unknown outcome", got, err)
	}
}

func TestVersionOneState(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	s := sidecar(t, server.URL())
	must(t, s.Create(Name{0, "new"}, 4, 1))
	if text := server.Client.GetDel(ctx, "redsweep:v1:aset:new").Val(); !regexp.MustCompile(`^id=[A-Z2-7]{12} pieces=4 copies=1$`).MatchString(text) {
		t.Errorf("the layout is %q", text)
	}
	server.Client.Set(ctx, "redsweep:v1:aset:jobs", "id=ABCDEFGHIJKL pieces=3 copies=1", 0)
	must(t, add(s, Member{Name: "a", Score: 1}, Member{Name: "b", Score: 2}, Member{Name: "c", Score: 3}, Member{Name: "d", Score: 4}, Member{Name: "e", Score: 5}))
	var got []string
	for _, key := range server.Client.Keys(ctx, "redsweep:v1:piece:*").Val() {
		got = append(got, fmt.Sprint(key, server.Client.ZRangeWithScores(ctx, key, 0, -1).Val()))
	}
	want := []string{
		"redsweep:v1:piece:{1640}:ABCDEFGHIJKL:2:jobs[{1 a} {3 c} {4 d}]",
		"redsweep:v1:piece:{3024}:ABCDEFGHIJKL:0:jobs[{2 b}]",
		"redsweep:v1:piece:{9290}:ABCDEFGHIJKL:1:jobs[{5 e}]",
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the pieces are %q", got)
	}
	for _, text := range []string{"", "id=A pieces=0 copies=1", "id=A pieces=3 copies=1 more=2"} {
		server.Client.Set(ctx, "redsweep:v1:aset:jobs", text, 0)
		if _, err := s.Info(jobs); err == nil || !strings.Contains(err.Error(), "not a set's layout") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestFormatScore(t *testing.T) {
	for score, want := range map[float64]string{
		0: "0", 0.1: "0.1", -3: "-3", 1798761600000: "1798761600000", 1e300: "1e+300", 1e-9: "1e-09", math.Inf(1): "inf", math.Inf(-1): "-inf",
	} {
		if got := FormatScore(score); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
