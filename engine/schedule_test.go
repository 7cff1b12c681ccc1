package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

func TestParseSchedule(t *testing.T) {
	t.Parallel()
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	if err != nil {
		t.Fatal(err)
	}
	from := time.Date(2027, 1, 2, 10, 7, 30, 0, time.UTC)
	for text, next := range map[string]string{
		"0 3 * * *": "2027-01-02T18:00:00Z", "@daily": "2027-01-02T15:00:00Z",
		"@every 10m": "2027-01-02T10:10:00Z", "@every 30s": "2027-01-02T10:08:00Z", "@every 1w": "2027-01-07T00:00:00Z",
	} {
		s, err := ParseSchedule(text, tokyo)
		if err != nil || s.Next(from).UTC().Format(time.RFC3339) != next {
			t.Errorf("%s: %v, want %s", text, err, next)
		}
	}
	for _, text := range []string{"", "@every", "@every 0", "@every 10ms", "* * * *", "0 0 3 * * *", "61 * * * *", "0 0 30 2 *", "TZ=UTC", "CRON_TZ=UTC 0 3 * * *", ", * * * *"} {
		if _, err := ParseSchedule(text, nil); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestScheduleWhenTheClocksChange(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		zone, day, text string
		times           int
	}{
		{"Europe/Berlin", "2027-03-28", "30 2 * * *", 1},
		{"Europe/Berlin", "2027-10-31", "30 2 * * *", 1},
		{"America/New_York", "2027-03-14", "30 2 * * *", 1},
		{"America/New_York", "2027-11-07", "30 1 * * *", 1},
		{"Australia/Lord_Howe", "2027-10-03", "0 3 * * *", 1},
		{"Europe/Berlin", "2027-03-28", "@hourly", 23},
		{"Europe/Berlin", "2027-10-31", "*/30 * * * *", 50},
	} {
		loc, errZone := time.LoadLocation(c.zone)
		s, errText := ParseSchedule(c.text, loc)
		if err := errors.Join(errZone, errText); err != nil {
			t.Fatal(err)
		}
		// The scheduler asks again at any moment, not only at due times.
		day, _ := time.ParseInLocation(time.DateOnly, c.day, loc)
		times := 0
		for now := day; now.Before(day.AddDate(0, 0, 1)); now = now.Add(time.Minute) {
			if s.Next(now.Add(-time.Second)).Equal(now) {
				times++
			}
		}
		if times != c.times {
			t.Errorf("%+v came due %d times", c, times)
		}
	}
}

const yearly = "@yearly"

// fire has the rigs meet one due time at once, and waits for their jobs.
func fire(due time.Time, rigs ...*rig) {
	var all sync.WaitGroup
	for _, r := range rigs {
		all.Go(func() { r.runDue(r.ruleset(), due, slices.Clone(r.ruleset().Named)) })
	}
	all.Wait()
}

func scheduled(all ...rules.Named) Config { return Config{Rules: Ruleset{Named: all}} }

func TestThreeSidecarsShareASchedule(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	trial := named("trial", "PREFIX l: DEL", "@every 1s")
	trial.DryRun = true
	var rigs []*rig
	for range 3 {
		r := newRig(t, server.URL(), scheduled(named("z", trim, "@every 1s"), named("a", "PREFIX l: EXPIRE 1h", "@every 1s"), trial, named("manual", "PREFIX l: DEL", "")))
		r.Serve()
		rigs = append(rigs, r)
	}
	ended := func() (jobs []Status) {
		for _, r := range rigs {
			jobs = append(jobs, slices.DeleteFunc(r.Jobs(), func(s Status) bool { return s.State != Done })...)
		}
		return jobs
	}
	redistest.Eventually(t, "three runs", func() bool { return len(ended()) >= 3 })
	for _, r := range rigs {
		if err := r.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	seconds := map[int64]bool{}
	for _, s := range ended() {
		var names []string
		for _, rule := range s.Rules {
			names = append(names, rule.Name)
		}
		if seconds[s.Started.Unix()] || s.User != Scheduler || fmt.Sprint(names) != "[z a trial]" || s.Rules[2].Changed != lists {
			t.Errorf("a second job for its time, or not the three rules in order: %+v", s)
		}
		seconds[s.Started.Unix()] = true
	}
	// Close may have cut one more job short.
	started := len(slices.Concat(rigs[0].Jobs(), rigs[1].Jobs(), rigs[2].Jobs()))
	if lost := listLength - int(server.Client.LLen(t.Context(), listName(0)).Val()); lost < len(seconds) || lost > started || started > len(seconds)+1 {
		t.Errorf("a list lost %d elements to %d jobs at %d times", lost, started, len(seconds))
	}
	for _, key := range server.Client.Keys(t.Context(), claimPrefix+"*").Val() {
		if server.Client.PTTL(t.Context(), key).Val() <= 0 || strings.Contains(key, "running") {
			t.Errorf("%s is left behind", key)
		}
	}
}

func TestSidecarsWithDifferentFiles(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	redistest.Fill(t, server.Client, "k:", 5)
	shared := named("trim", trim, yearly)
	fire(time.Now(), newRig(t, server.URL(), scheduled(shared)), newRig(t, server.URL(), scheduled(named("new", "PREFIX k: DEL", yearly), shared)))
	wantPasses(t, server.Client, 1)
	if left := server.Client.Keys(t.Context(), "k:*").Val(); len(left) > 0 {
		t.Errorf("the new rule left %v", left)
	}
}

func TestRuleStillRunningIsPassedOver(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	config := scheduled(named("slow", slowTrim, yearly))
	a, b := newRig(t, server.URL(), config), newRig(t, server.URL(), config)
	due := time.Now()
	next := func() time.Time { due = due.Add(time.Millisecond); return due }
	var first sync.WaitGroup
	at := next()
	first.Go(func() { fire(at, a) })
	job := a.until(Running)
	job.Pause()
	fire(next(), a)
	fire(next(), b)
	job.Resume(fullRate, 0)
	first.Wait()
	if !a.hasPassed("slow running") || !b.hasPassed("slow running") {
		t.Fatal("a time was not passed over")
	}
	at = next()
	first.Go(func() { fire(at, b) })
	b.until(Running).Resume(fullRate, 0)
	first.Wait()
	fire(time.Now().Add(-2*mostLate), a)
	if !a.hasPassed("slow missed") {
		t.Error("a time long past was not passed over")
	}
	wantPasses(t, server.Client, 2)
}

func TestScheduleOnAFullServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory-policy", "noeviction")
	fillLists(t, server.Client)
	redistest.Fill(t, server.Client, "k:", 100)
	if err := server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err(); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, server.URL(), scheduled(named("trim", trim, yearly), named("purge", "PREFIX k: DEL", yearly)))
	fire(time.Now(), r)
	wantDone(t, r.until(Done).Status(), 100)
	wantPasses(t, server.Client, 0)
	if !r.hasPassed("trim full") {
		t.Error("the rule that is unsafe to repeat was not reported")
	}
}

func TestClaimSurvivesFaults(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	proxy := redistest.NewProxy(t, server.Addr)
	faults := []redistest.Verdict{redistest.Reply("-READONLY replica\r\n"), redistest.HangUp, redistest.LoseReply, redistest.Pass, redistest.LoseReply}
	var sets atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "SET" {
			if n := int(sets.Add(1)); n <= len(faults) {
				return faults[n-1]
			}
		}
		return redistest.Pass
	})
	fire(time.Now(), newRig(t, proxy.URL(), scheduled(named("trim", trim, yearly))))
	wantPasses(t, server.Client, 1)
}

func TestNoClaimNoRun(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--rename-command", "SET", "")
	fillLists(t, server.Client)
	r := newRig(t, server.URL(), scheduled(named("trim", trim, yearly)))
	fire(time.Now(), r)
	if !r.hasPassed("trim unclaimed") || len(r.Jobs()) > 0 {
		t.Fatal("the rule ran with no claim, or nothing was reported")
	}
}

func TestClaimFollowsAMovingSlot(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	r := newRig(t, cluster.URL(), Config{})
	take := func(token, name string) error {
		c := newClaims(r.config.Upstream, 10*time.Second)
		defer c.release()
		c.token = token
		return c.take(t.Context(), name, time.Minute)
	}
	if err := take("a", "{x}before"); err != nil {
		t.Fatal(err)
	}
	slot := upstream.Slot("x")
	from, to := cluster.Primaries[0], cluster.Primaries[1]
	if cluster.Owner(slot) != from {
		from, to = to, from
	}
	check := func(name string) {
		if first, second := take("a", name), take("b", name); first != nil || !errors.Is(second, errTaken) {
			t.Fatalf("%s: %v, then %v", name, first, second)
		}
	}
	cluster.OpenMigration(slot, from, to)
	check("{x}during")
	cluster.MoveKeys(slot, from, to)
	cluster.CloseMigration(slot, from, to)
	check("{x}after")
	check("{x}before")
}

func TestReload(t *testing.T) {
	var file Ruleset
	var unreadable error
	config := scheduled(named("old", "PREFIX l:a DEL", ""))
	config.Load = func() (Ruleset, error) { return file, unreadable }
	r, server := listRig(t, config)
	r.Serve()

	withArgs := named("erase", "PREFIX l:<id> DEL", "@daily")
	withArgs.Args = []string{"id"}
	for _, bad := range []rules.Named{withArgs, named("x", "PREFIX l: DEL", "often"), named("x", "MATCH * DEL", "")} {
		file.Named = []rules.Named{bad}
		if r.Reload() == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
	file.Named, unreadable = nil, errors.New("line 3")
	if err := r.Reload(); !errors.Is(err, unreadable) {
		t.Errorf("got %v", err)
	}
	wantDone(t, r.run("RULE old"), 1)

	protect, _ := rules.ParseGlob("l:b")
	file, unreadable = Ruleset{Named: []rules.Named{named("new", "PREFIX l: DEL", "@every 1s")}, Protect: rules.Globs{protect}}, nil
	if err := r.Reload(); err != nil {
		t.Fatal(err)
	}
	redistest.Eventually(t, "the new rule to run", func() bool { return r.Rules()[0].Last.State == Done })
	if left := server.Client.Keys(t.Context(), "l:*").Val(); fmt.Sprint(left) != "[l:b]" || r.run("RULE old").Err == nil {
		t.Errorf("left %v, or the old rule still runs", left)
	}
}
