package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/follow"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

var bg = context.Background()

func indexRig(t *testing.T, url string, prefixes ...string) *rig {
	t.Helper()
	r := newRig(t, url, Config{Rules: Ruleset{Index: rules.NewPrefixes(prefixes)}})
	r.Serve()
	r.awaitIndex(0)
	return r
}

// awaitIndex waits until it is ready, after more builds than that.
func (r *rig) awaitIndex(builds int64) {
	r.t.Helper()
	redistest.Eventually(r.t, "the index is ready", func() bool {
		s := r.Index()
		return s.State == follow.Ready && s.Builds > builds
	})
}

func wantSource(t *testing.T, s Status, source string, changed int64) {
	t.Helper()
	wantDone(t, s, changed)
	if s.Source != source {
		t.Fatalf("the source is %s, want %s", s.Source, source)
	}
}

// keepDoing repeats work until the test ends, or stop is called.
func keepDoing(t *testing.T, work func(i int)) (stop func()) {
	ctx, cancel := context.WithCancel(bg)
	var group sync.WaitGroup
	group.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			work(i)
		}
	})
	stop = func() { cancel(); group.Wait() }
	t.Cleanup(stop)
	return stop
}

// churn keeps making and deleting keys under u:other:.
func churn(t *testing.T, c redis.UniversalClient) (stop func()) {
	return keepDoing(t, func(i int) {
		_, _ = c.Pipelined(bg, func(p redis.Pipeliner) error {
			for n := 20 * i; n < 20*i+20; n++ {
				p.Set(bg, fmt.Sprint("u:other:", n), "v", 0)
				p.Del(bg, fmt.Sprint("u:other:", n-100))
			}
			return nil
		})
		time.Sleep(time.Millisecond)
	})
}

func must(t *testing.T, cmd redis.Cmder) {
	t.Helper()
	if cmd.Err() != nil {
		t.Fatal(cmd)
	}
}

func TestTheIndexServesWhatItCoversAndNothingElse(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	redistest.Fill(t, c, "u:1:", 1200)
	redistest.Fill(t, c, "v:", 3)
	r := indexRig(t, server.URL(), "u:")
	scans := server.Calls("scan")

	must(t, server.DB(1).Set(bg, "u:2:elsewhere", "v", 0))
	must(t, c.MSet(bg, "u:2:dead", "v", "u:2:alive", "v"))
	must(t, c.Del(bg, "u:2:dead"))
	if s := r.run("PREFIX u:2: DEL DRY"); s.Scanned != 1 || !slices.Equal(s.Sample, []string{"u:2:alive"}) {
		t.Fatalf("got %+v", s)
	}
	wantSource(t, r.run("MATCH u:1:*0 PREFIX u:2: DEL"), "index", 121)
	if server.Calls("scan") != scans {
		t.Fatal("it scanned")
	}
	wantSource(t, r.run("PREFIX u:2: DB 1 DEL"), "scan", 1)
	wantSource(t, r.run("PREFIX u:1: PREFIX v: DEL"), "scan", 1083)
	redistest.Eventually(t, "dead names leave it", func() bool { return r.Index().Names == 0 })
}

func TestTheIndexNeverMissesAConfirmedWrite(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--io-threads", "3")
	r := indexRig(t, server.URL(), "u:")
	churn(t, server.Client)
	for i := range 150 {
		// Every other name is one that is being weeded out.
		must(t, server.Client.Set(bg, fmt.Sprint("u:1:", i%2*i), "v", 0))
		wantSource(t, r.run("PREFIX u:1: DEL"), "index", 1)
	}
}

func TestAKeyThatComesBackWhileItIsWeededStays(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	r := indexRig(t, proxy.URL(), "u:")
	answered := make(chan struct{})
	var first sync.Once
	proxy.Intercept(func(args []string) redistest.Verdict {
		verdict := redistest.Pass
		if args[0] == "EXISTS" {
			first.Do(func() {
				server.Client.Set(bg, "u:1", "v", 0)
				time.Sleep(settleTime)
				verdict = redistest.Reply(":0\r\n")
				close(answered)
			})
		}
		return verdict
	})
	must(t, server.DB(1).Set(bg, "u:1", "v", 0))
	<-answered
	time.Sleep(settleTime)
	wantSource(t, r.run("PREFIX u: DEL"), "index", 1)
}

// Each fault brings keys that no message names, and the command comes before the next look for doubts.
func TestDoubtsDropTheIndex(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	r := indexRig(t, server.URL(), "u:")
	churn(t, c)
	hide := func() {
		must(t, server.DB(1).Set(bg, "u:1:a", "v", 0))
		redistest.Eventually(t, "its name is weeded out", func() bool {
			found := false
			seen := r.following.Load().index.Open(bg, sighting(t, r, server), 0, rules.Prefixes{"u:"})
			return seen != nil && seen.Walk("u:1:", func(name []byte) bool { found = string(name) == "u:1:a"; return false }) && !found
		})
	}
	for _, fault := range []struct {
		reason string
		do     func()
	}{
		{"was lost", func() {
			must(t, c.Do(bg, "client", "kill", "type", "pubsub"))
			must(t, c.Set(bg, "u:1:a", "v", 0))
		}},
		{"swapped", func() {
			hide()
			must(t, c.Do(bg, "swapdb", 0, 1))
		}},
		{"flushed", func() {
			must(t, c.FlushAll(bg))
			must(t, c.Set(bg, "u:1:a", "v", 0))
		}},
		{"", func() {
			must(t, c.Set(bg, "u:1:a", "v", 0))
			must(t, c.Save(bg))
			wantDone(t, r.run("PREFIX u:1: DEL"), 1)
			server.Restart()
		}},
	} {
		builds := r.Index().Builds
		fault.do()
		wantDone(t, r.run("PREFIX u:1: DEL"), 1)
		r.awaitIndex(builds)
		wantSource(t, r.run("PREFIX u:1: DEL"), "index", 0)
		if !strings.Contains(r.logged(), fault.reason) {
			t.Fatalf("the log does not say %q", fault.reason)
		}
	}
}

func sighting(t *testing.T, r *rig, server *redistest.Server) upstream.Sighting {
	node := r.config.Upstream.Node(server.Addr)
	info, err := node.Look(bg)
	if err != nil {
		t.Fatal(err)
	}
	return upstream.Sighting{Node: node, Info: info}
}

func TestAnIndexThatIsDroppedInMidSweepGivesEachKeyOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "u:", 8000)
	r := indexRig(t, server.URL(), "u:")
	call := r.send("PREFIX u: DEL DRY RATE 200")
	job := r.until(Running)
	redistest.Eventually(t, "it has begun", func() bool { return job.Status().Changed > 0 })
	must(t, server.DB(1).FlushDB(bg))
	r.awaitIndex(1)
	job.Resume(1e9, 0)
	wantSource(t, <-call.done, "scan", 8000)
}

// The address comes to lead to another server, while the connection that hears the first still stands.
func TestTheIndexIsOfOneProcess(t *testing.T) {
	t.Parallel()
	first, second := redistest.Start(t), redistest.Start(t)
	proxy := redistest.NewProxy(t, first.Addr)
	r := indexRig(t, proxy.URL(), "u:")
	must(t, second.Client.Set(bg, "u:1", "v", 0))
	proxy.SetTarget(second.Addr)
	must(t, first.Client.Do(bg, "client", "kill", "type", "normal"))
	redistest.Eventually(t, "a job is not cut short", func() bool { return r.run("PREFIX none DEL").State == Done })
	wantDone(t, r.run("PREFIX u: DEL"), 1)
}

func TestTheIndexFollowsAFailover(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	r := indexRig(t, set.URL(), "u:")
	churn(t, set.Primary.Client)
	set.Promote()
	churn(t, set.Primary.Client)
	must(t, set.Primary.Client.Set(bg, "u:1:a", "v", 0))
	wantDone(t, r.run("PREFIX u:1: DEL"), 1)
	r.awaitIndex(1)
	must(t, set.Primary.Client.Set(bg, "u:1:b", "v", 0))
	wantSource(t, r.run("PREFIX u:1: DEL"), "index", 1)
}

// migrateAtomically reports whether the servers have a way to.
func migrateAtomically(t *testing.T, slot int, from, to *redistest.Server) bool {
	if to.Client.Do(bg, "cluster", "migration", "import", slot, slot).Err() != nil &&
		from.Client.Do(bg, "cluster", "migrateslots", "slotsrange", slot, slot, "node", to.ID()).Err() != nil {
		return false
	}
	redistest.Eventually(t, "the slot has moved", func() bool { return to.Client.Exists(bg, "u:{m}").Err() == nil })
	return true
}

func TestTheIndexAndALiveRuleOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	c := cluster.Client
	r := newRig(t, cluster.URL(), Config{Rules: Ruleset{Index: rules.Prefixes{"u:"}, Named: []rules.Named{live("PREFIX gone: DEL")}}})
	r.Serve()
	r.awaitIndex(2)
	churn(t, c)
	redistest.Fill(t, c, "u:1:", 50)
	wantSource(t, r.run("PREFIX u:1: DEL"), "index", 50)

	slot := cluster.Slot("{m}")
	from := cluster.Owner(slot)
	to := cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%3]
	for _, move := range []func() bool{
		func() bool { cluster.MoveSlot(slot, from, to); return true },
		func() bool { return migrateAtomically(t, slot, to, from) },
	} {
		builds := r.Index().Builds
		redistest.Fill(t, c, "u:{m}:", 20)
		moved := move()
		wantDone(t, r.run("PREFIX u:{m}: DEL"), 20)
		if moved {
			r.awaitIndex(builds + 1)
		}
		redistest.Fill(t, c, "u:{m}:", 20)
		wantSource(t, r.run("PREFIX u:{m}: DEL"), "index", 20)
	}

	r.awaitLive(Following)
	redistest.Fill(t, c, "gone:", 30)
	redistest.Eventually(t, "the live rule has deleted them", func() bool { return r.Rules()[0].Following.Counts.Changed == 30 })
}

func TestTheIndexAgreesWithAScan(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c, other := server.Client, server.DB(1)
	indexed, plain := indexRig(t, server.URL(), "u:", "w"), newRig(t, server.URL(), Config{})
	churn(t, c)
	random := rand.New(rand.NewPCG(14, 1))
	name := func() string {
		return fmt.Sprint([]string{"u:1", "u:2\xff", "w", "x"}[random.IntN(4)], random.IntN(3), ":", random.IntN(20))
	}
	for range 60 {
		for range 30 {
			a, b := name(), name()
			commands := [][]any{
				{"set", a, "v"}, {"sadd", a, "m"}, {"del", a}, {"rename", a, b}, {"copy", a, b}, {"move", a, 1}, {"copy", a, b, "db", 0},
				{"smove", a, b, "m"}, {"sunionstore", a, b}, {"expire", a, 1000}, {"expire", a, 0}, {"move", a, 0},
				{"eval", "return redis.call('set', KEYS[1], 1)", 1, a},
			}
			[]*redis.Client{c, c, other}[random.IntN(3)].Do(bg, commands[random.IntN(len(commands))]...) // many fail, on the type
		}
		line := []string{"PREFIX u:1", "MATCH u:2*1 PREFIX w", "PREFIX w TYPE set", "PREFIX w1 WHERE persistent", "PREFIX u:1 EXCEPT *3", "KEY w1:1 PREFIX u:10"}[random.IntN(6)]
		line += " DEL DRY SAMPLE 1000"
		got, want := indexed.run(line), plain.run(line)
		names := slices.Compact(slices.Sorted(slices.Values(want.Sample)))
		wantSource(t, got, "index", int64(len(names)))
		if !slices.Equal(slices.Sorted(slices.Values(got.Sample)), names) {
			t.Fatalf("%s: the index gave %q, and a scan %q", line, got.Sample, names)
		}
	}
}

const followingACL = "+info +exists +ping +subscribe +client|id +client|tracking &__redis__:invalidate"

func TestTheIndexUnderAnACL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	login := func(name, acl string) string {
		args := []any{"acl", "setuser", name, "reset", "on", ">pw"}
		for word := range strings.FieldsSeq("~u:1* +scan +type +unlink " + acl) {
			args = append(args, word)
		}
		must(t, server.Client.Do(bg, args...))
		return "redis://" + name + ":pw@" + server.Addr
	}
	page, err := os.ReadFile("../docs/acl.md")
	if err != nil || !strings.Contains(strings.ReplaceAll(string(page), `\`, ""), followingACL) {
		t.Fatalf("docs/acl.md does not have the row: %v", err)
	}
	r := indexRig(t, login("granted", followingACL), "u:")
	must(t, server.Client.Set(bg, "u:1", "v", 0))
	wantSource(t, r.run("PREFIX u: DEL"), "index", 1)
	// A scan of this database would never show the name.
	must(t, server.DB(1).Set(bg, "u:2:secret", "v", 0))
	wantSource(t, r.run("PREFIX u: DEL DRY"), "scan", 0)

	for i, lacking := range []string{"+info", "+subscribe", "+client|tracking"} {
		r := newRig(t, login(fmt.Sprint("denied", i), strings.Replace(followingACL, lacking, "", 1)), Config{Rules: Ruleset{Index: rules.Prefixes{"u:"}}})
		r.Serve()
		redistest.Eventually(t, "the index is off", func() bool { return r.Index().State == follow.Off && follow.Kind(r.Index().Why) == follow.Refused })
		must(t, server.Client.Set(bg, "u:1", "v", 0))
		wantSource(t, r.run("PREFIX u: DEL"), "scan", 1)
	}
}

func TestAnIndexPastItsMemoryStaysOffUntilAReload(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	set := Ruleset{Index: rules.Prefixes{""}, IndexMemory: 100_000}
	r := newRig(t, server.URL(), Config{Rules: set, Load: func() (Ruleset, error) { return set, nil }})
	r.Serve()
	r.awaitIndex(0)
	redistest.Fill(t, server.Client, "a:long:name:for:a:key:", 5000)
	redistest.Eventually(t, "it is off, and hears nothing", func() bool {
		return follow.Kind(r.Index().Why) == follow.Full && server.Info("tracking_clients") == "0"
	})
	wantSource(t, r.run("PREFIX a: DEL"), "scan", 5000)
	if s := r.Index(); s.State != follow.Off || s.Bytes != 0 {
		t.Fatalf("got %+v", s)
	}
	if err := r.Reload(); err != nil {
		t.Fatal(err)
	}
	r.awaitIndex(0)
}
