package engine

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/rules"
)

// live is a rule with the shortest period. Words with DEFAULT are those of ENFORCE.TTL.
func live(words string) rules.Named {
	n := named(strings.Fields(words)[1], words, "")
	n.Live = rules.LeastLive
	if strings.Contains(words, "DEFAULT") {
		n.Form = rules.Enforce
	}
	return n
}

func liveRig(t *testing.T, url string, named ...rules.Named) *rig {
	r := newRig(t, url, Config{Rules: Ruleset{Named: named}})
	r.Serve()
	return r
}

func (r *rig) liveState() LiveState { return r.Rules()[0].Following.State }

func (r *rig) awaitLive(state LiveState) {
	r.t.Helper()
	redistest.Eventually(r.t, "the live rule is "+string(state), func() bool { return r.liveState() == state })
}

func awaitTTL(t *testing.T, server *redistest.Server, name string) {
	t.Helper()
	redistest.Eventually(t, name+" has a TTL", func() bool { return server.Client.TTL(bg, name).Val() > 0 })
}

func TestLiveRulesApplyAndComeToRest(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	dry := live("PREFIX kept: DEL")
	dry.DryRun = true
	must(t, c.Set(bg, "c:old", "v", 0))
	r := liveRig(t, server.URL(), live("PREFIX c: DEFAULT 1h MAX 2h"), live("PREFIX feed: LTRIM 0 1"), live("PREFIX tmp: DB 1 DEL"), dry)
	r.awaitLive(Following)
	awaitTTL(t, server, "c:old")
	scans := server.Calls("scan")

	stop := keepDoing(t, func(int) {
		c.Incr(bg, "c:hot")
		time.Sleep(5 * time.Millisecond)
	})
	must(t, c.MSet(bg, "c:new", "v", "tmp:1", "v", "kept:1", "v", "other", "v"))
	must(t, c.Set(bg, "c:long", "v", 9*time.Hour))
	must(t, c.RPush(bg, "feed:1", 1, 2, 3))
	must(t, server.DB(1).MSet(bg, "tmp:2", "v", "c:elsewhere", "v", "kept:2", "v"))
	awaitTTL(t, server, "c:new")
	awaitTTL(t, server, "c:hot")
	stop()
	redistest.Eventually(t, "the rest is done", func() bool {
		return c.LLen(bg, "feed:1").Val() == 2 && server.DB(1).Exists(bg, "tmp:2").Val() == 0 && r.Rules()[3].Following.Counts.Changed == 1
	})
	if c.TTL(bg, "c:long").Val() > 2*time.Hour || c.Exists(bg, "tmp:1", "kept:1").Val() != 2 || c.TTL(bg, "other").Val() > 0 || server.DB(1).TTL(bg, "c:elsewhere").Val() > 0 {
		t.Fatal("a key is not as its rule says")
	}

	sent := func() int {
		return server.Calls("pttl") + server.Calls("type") + server.Calls("llen") + server.Calls("ltrim") + server.Calls("unlink")
	}
	last, since := sent(), time.Now()
	redistest.Eventually(t, "nothing is sent for longer than a period", func() bool {
		if now := sent(); now != last {
			last, since = now, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
	status := r.Rules()[0].Following
	if server.Calls("scan") != scans || status.Counts.Changed != 4 || status.Lag != 0 || r.Jobs()[0].Source != "live" {
		t.Fatalf("%d scans; got %+v", server.Calls("scan")-scans, status)
	}
}

func TestAnApplicationKeepsTheTTLOfItsSecondCommand(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	var lost, made atomic.Int64
	write := func(name string, gap time.Duration) {
		c.Set(bg, name, "v", 0)
		time.Sleep(gap)
		if c.TTL(bg, name).Val() > 0 || c.Exists(bg, name).Val() == 0 {
			lost.Add(1)
		}
		c.Expire(bg, name, time.Minute)
		made.Add(1)
		time.Sleep(gap)
	}
	var stops []func()
	for writer := range 5 {
		stops = append(stops,
			keepDoing(t, func(i int) { write(fmt.Sprint("c:", writer, ":", i), 300*time.Millisecond) }),
			keepDoing(t, func(i int) { write(fmt.Sprint("d:", writer, ":", i), 300*time.Millisecond) }),
			keepDoing(t, func(int) { write(fmt.Sprint("c:hot:", writer), 3*time.Millisecond) }))
	}
	r := liveRig(t, server.URL(), live("PREFIX c: DEFAULT 1h"), live("PREFIX d: WHERE persistent DEL"))
	r.awaitLive(Following)
	wantDone(t, r.run("RULE *"), 0)
	for _, name := range []string{"c:bare", "c:later"} {
		must(t, c.Set(bg, name, "v", 0))
		awaitTTL(t, server, name)
	}
	for _, stop := range stops {
		stop()
	}
	if lost.Load() > 0 || made.Load() < 100 {
		t.Fatalf("%d of %d writes lost their own TTL", lost.Load(), made.Load())
	}
}

func TestALiveRuleSweepsAfterEachDoubt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	r := liveRig(t, server.URL(), live("PREFIX u:1 DEL"))
	churn(t, c)
	for _, commands := range [][][]any{
		{{"client", "kill", "type", "pubsub"}, {"set", "u:1", "v"}},
		{{"swapdb", 0, 1}},
	} {
		r.awaitLive(Following)
		must(t, server.DB(1).Set(bg, "u:1", "v", 0))
		redistest.Eventually(t, "that write is dealt with", func() bool { return !r.following.Load().groups[0].pending("u:1") })
		scans := server.Calls("scan")
		for _, command := range commands {
			must(t, c.Do(bg, command...))
		}
		redistest.Eventually(t, "the key goes, by a sweep", func() bool { return c.Exists(bg, "u:1").Val() == 0 && server.Calls("scan") > scans })
	}
}

func TestALiveRuleWithTooManyNamesSweepsInstead(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := liveRig(t, server.URL(), live("PREFIX big: DEL"))
	r.awaitLive(Following)
	scans := server.Calls("scan")
	for i := range 40 {
		must(t, server.Client.Set(bg, fmt.Sprint("big:", i, strings.Repeat("x", 500<<10)), "v", 0))
	}
	redistest.Eventually(t, "all are gone", func() bool { return r.Rules()[0].Following.Counts.Changed == 40 })
	if server.Calls("scan") == scans {
		t.Fatal("it kept every name")
	}
}

func TestALiveRulePollsWhereItCannotHear(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--rename-command", "subscribe", "hidden")
	must(t, server.Client.Set(bg, "c:1", "v", 0))
	must(t, server.Client.Do(bg, "acl", "setuser", "default", "-set"))
	r := liveRig(t, server.URL(), live("PREFIX c: DEFAULT 1h"))
	awaitTTL(t, server, "c:1")
	if s := r.Rules()[0].Following; s.State != Polling || !strings.Contains(s.Why.Error(), "SUBSCRIBE") {
		t.Fatalf("got %+v", s)
	}
}

func TestOfThreeSidecarsOneFollows(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	churn(t, server.Client)
	var rigs []*rig
	for range 3 {
		rigs = append(rigs, liveRig(t, server.URL(), live("PREFIX u:1 DEL")))
	}
	for len(rigs) > 1 {
		var leader int
		redistest.Eventually(t, "one follows", func() bool {
			leader = slices.IndexFunc(rigs, func(r *rig) bool { return r.liveState() == Following })
			return leader >= 0
		})
		must(t, server.Client.Set(bg, "u:1", "v", 0))
		redistest.Eventually(t, "the key goes", func() bool { return server.Client.Exists(bg, "u:1").Val() == 0 })
		if clients := server.Info("tracking_clients"); clients != "1" {
			t.Fatalf("%s sidecars hear writes", clients)
		}
		if err := rigs[leader].Close(bg); err != nil {
			t.Fatal(err)
		}
		rigs = slices.Delete(rigs, leader, leader+1)
	}
}

func TestAReloadStartsAndStopsLiveRules(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var set Ruleset
	r := newRig(t, server.URL(), Config{Load: func() (Ruleset, error) { return set, nil }})
	r.Serve()
	reload := func(named ...rules.Named) {
		set = Ruleset{Named: named}
		if err := r.Reload(); err != nil {
			t.Fatal(err)
		}
	}
	reload(live("PREFIX a DEL"))
	r.awaitLive(Following)
	reload(live("PREFIX a DEL"), named("other", "PREFIX c DEL", ""))
	if r.liveState() != Following {
		t.Fatal("an unchanged rule started again")
	}
	reload(live("PREFIX b DEL"))
	must(t, server.Client.MSet(bg, "a", "v", "b", "v"))
	r.awaitLive(Following)
	if left := server.Client.Keys(bg, "?").Val(); !slices.Equal(left, []string{"a"}) {
		t.Fatalf("%q are left", left)
	}
}
