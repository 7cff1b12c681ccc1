package engine

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/rules"
)

const (
	trim     = "PREFIX l: LTRIM 1 -1"
	slowTrim = trim + " RATE 2" // until it is retuned
	fullRate = 1e6
)

func listRig(t *testing.T, config Config) (*rig, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	return newRig(t, server.URL(), config), server
}

func TestDisconnectHoldsThenCancels(t *testing.T) {
	r, server := listRig(t, Config{Takeover: time.Second})
	first := r.send("PREFIX l: DEL LIMIT 100 RATE 4")
	job := r.until(Running)
	held := first.leave()
	if held.State != Paused || !slices.Contains(held.Warnings, holdGone) {
		t.Fatalf("after the disconnect: %+v", held)
	}
	// A step that had begun may still end.
	s := job.Wait(t.Context(), 0)
	if left := server.Client.DBSize(t.Context()).Val(); s.State != Cancelled || s.Changed > held.Changed+1 || left != lists-s.Changed {
		t.Fatalf("%d keys are left after %+v", left, s)
	}
}

func TestResendResumesAndPauseStands(t *testing.T) {
	r, server := listRig(t, Config{})
	first := r.send(slowTrim)
	job := r.until(Running)
	job.Pause()
	first.leave()
	second := r.send("rate 2 ltrim 1 -1 prefix l:")
	redistest.Eventually(t, "the takeover", func() bool { return !slices.Contains(job.Status().Warnings, holdGone) })
	if s := job.Status(); s.State != Paused || !slices.Contains(s.Warnings, holdPaused) {
		t.Fatalf("the takeover lifted the pause: %+v", s)
	}
	job.Resume(fullRate, 0)
	s := <-second.done
	wantDone(t, s, lists)
	if !s.Resumed || s.Replayed {
		t.Errorf("got %+v", s)
	}
	wantPasses(t, server.Client, 1)
}

func TestResendArrivesBeforeTheDisconnect(t *testing.T) {
	r, server := listRig(t, Config{})
	first := r.send(slowTrim)
	job := r.until(Running)
	second := r.send(slowTrim)
	time.Sleep(2 * grace)
	first.leave()
	job.Resume(fullRate, 0)
	wantDone(t, <-second.done, lists)
	wantPasses(t, server.Client, 1)
}

func TestSecondSenderGetsOnePassThoughItResends(t *testing.T) {
	r, server := listRig(t, Config{})
	first := r.send(slowTrim)
	job := r.until(Running)
	second := r.send(slowTrim)
	time.Sleep(settleTime)
	again := r.send(slowTrim)
	if s := second.leave(); s.Err == nil || len(r.Jobs()) != 1 {
		t.Fatalf("the second sender did not wait its turn: %+v", s)
	}
	job.Resume(fullRate, 0)
	one := <-first.done
	r.until(Running).Resume(fullRate, 0)
	if two := <-again.done; one.ID == two.ID || len(r.Jobs()) != 2 {
		t.Fatalf("jobs: %+v", r.Jobs())
	}
	wantPasses(t, server.Client, 2)
}

func TestSenderThatWaitedGetsTheSettingsOfItsStart(t *testing.T) {
	protect, _ := rules.ParseGlob("l:b")
	r, _ := listRig(t, Config{Load: func() (Ruleset, error) { return Ruleset{Protect: rules.Globs{protect}}, nil }})
	first := r.send(slowTrim)
	job := r.until(Running)
	second := r.send(slowTrim)
	time.Sleep(settleTime)
	if err := r.Reload(); err != nil {
		t.Fatal(err)
	}
	job.Resume(fullRate, 0)
	<-first.done
	r.until(Running).Resume(fullRate, 0)
	wantDone(t, <-second.done, lists-1)
}

func TestEarlierSenderOfARepeatableSweepGetsAFreshPass(t *testing.T) {
	r, _ := listRig(t, Config{})
	const line = "PREFIX l: DEL RATE 1"
	first := r.send(line)
	job := r.until(Running)
	second := r.send(line)
	time.Sleep(4 * grace)
	first.leave()
	gone := job.Wait(t.Context(), 5*time.Second)
	r.until(Running).Resume(fullRate, 0)
	if s := <-second.done; gone.State != Cancelled || s.State != Done || s.ID == gone.ID {
		t.Fatalf("%+v, then %+v", gone, s)
	}
}

func TestRetryDoesNotDefeatACancel(t *testing.T) {
	r, _ := listRig(t, Config{})
	for _, line := range []string{slowTrim, "PREFIX l: DEL LIMIT 10 RATE 2"} {
		first := r.send(line)
		job := r.until(Running)
		first.leave()
		ended := job.Cancel(t.Context(), "ops")
		for range 2 {
			wantRefused(t, r.run(line), ended.ID, "cancelled")
		}
	}
}

func wantRefused(t *testing.T, s Status, texts ...string) {
	t.Helper()
	for _, text := range append(texts, "not run", "matched keys changed", "an ID") {
		if s.Err == nil || !strings.Contains(s.Err.Error(), text) {
			t.Fatalf("got %+v, want an error with %q", s, text)
		}
	}
}

func TestAnswerThatMayBeLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		line    string
		cause   error
		slow    bool
		refused bool
	}{
		"read, then closed":      {trim, nil, false, false},
		"reset":                  {trim, syscall.ECONNRESET, false, true},
		"reset, ASYNC":           {trim + " ASYNC", syscall.ECONNRESET, false, true},
		"reset, LIMIT":           {"PREFIX l: DEL LIMIT 3", syscall.ECONNRESET, false, false},
		"reset, repeatable":      {"PREFIX l: DEL", syscall.ECONNRESET, false, false},
		"closed at a time-out":   {slowTrim, nil, true, true},
		"closed, slow and LIMIT": {"PREFIX l: DEL LIMIT 10 RATE 2", nil, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := listRig(t, Config{})
			first := r.send(c.line)
			if c.slow {
				job := r.until(Running)
				time.Sleep(leastTimeout)
				job.Resume(fullRate, 0)
			}
			one := <-first.done
			first.hangUp(c.cause)
			job, _ := r.Find(one.ID, "")
			job.Wait(t.Context(), 0)
			two := r.run(strings.TrimSuffix(c.line, " ASYNC") + " ASYNC")
			if c.refused {
				wantRefused(t, two, one.ID, "20 of 20")
			} else if two.Err != nil || two.ID == one.ID || two.Resumed || two.Replayed {
				t.Fatalf("the second answer is %+v", two)
			}
		})
	}
}

func TestDoubtEnds(t *testing.T) {
	r, server := listRig(t, Config{Takeover: 100 * time.Millisecond})
	first := r.send(trim)
	<-first.done
	first.hangUp(syscall.ECONNRESET)
	redistest.Eventually(t, "a new pass", func() bool { return r.run(trim).Err == nil })
	wantPasses(t, server.Client, 2)
}

func TestLostAnswerToAsyncResumes(t *testing.T) {
	r, _ := listRig(t, Config{})
	first := r.send(slowTrim + " ASYNC")
	one := <-first.done
	first.hangUp(syscall.ECONNRESET)
	two := r.run(slowTrim + " ASYNC")
	if two.ID != one.ID || !two.Resumed {
		t.Fatalf("got %+v", two)
	}
}

func TestOnlyALibrarysRetryResumesARepeatableSweep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		waited, away    time.Duration
		reload, resumed bool
	}{
		"a retry":       {waited: leastTimeout, resumed: true},
		"left too soon": {},
		"came too late": {waited: leastTimeout, away: retryWithin},
		"rules changed": {waited: leastTimeout, reload: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := reloadingRig(t, "PREFIX l: DEL RATE 1", "PREFIX l: EXCEPT l:a DEL RATE 1")
			first := r.send("RULE r")
			job := r.until(Running)
			time.Sleep(c.waited)
			if c.reload {
				r.reload()
			}
			first.leave()
			time.Sleep(c.away)
			s := r.run("RULE r ASYNC")
			old := job.Status()
			if s.Err != nil || s.Resumed != c.resumed || (s.ID == old.ID) != c.resumed || (old.State == Cancelled) == c.resumed {
				t.Fatalf("got %+v after %+v", s, old)
			}
		})
	}
}

// reloadingRig has one rule, r, which a reload changes.
func reloadingRig(t *testing.T, before, after string) *rig {
	r, _ := listRig(t, Config{
		Rules: Ruleset{Named: []rules.Named{named("r", before, "")}},
		Load: func() (Ruleset, error) {
			return Ruleset{Named: []rules.Named{named("other", "PREFIX x DEL", ""), named("r", after, "")}}, nil
		},
	})
	return r
}

func (r *rig) reload() {
	if err := r.Reload(); err != nil {
		r.t.Fatal(err)
	}
}

func TestResendAfterAReload(t *testing.T) {
	t.Parallel()
	const narrow, aged = " EXCEPT l:a", "PREFIX l: WHERE now>0 LTRIM 1 -1 RATE 2"
	for name, c := range map[string]struct{ before, after, line, want string }{
		"not repeatable":           {slowTrim, slowTrim + narrow, "RULE r", "refused"},
		"not repeatable, an ID":    {slowTrim, slowTrim + narrow, "RULE r ID x", "refused"},
		"repeatable, an ID":        {"PREFIX l: DEL RATE 2", "PREFIX l: DEL RATE 2" + narrow, "RULE r ID x", "new"},
		"only other rules changed": {aged, aged, "RULE r", "resumed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := reloadingRig(t, c.before, c.after)
			first := r.send(c.line)
			job := r.until(Running)
			first.leave()
			r.reload()
			s := r.run(c.line + " ASYNC")
			switch {
			case c.want == "refused":
				wantRefused(t, s, job.Status().ID, "reload")
			case c.want == "resumed" && s.Resumed:
			case c.want == "new" && strings.Contains(s.Command, "EXCEPT") && job.Status().State == Cancelled:
			default:
				t.Fatalf("got %+v", s)
			}
		})
	}
}

func TestReplayAfterAReloadSaysSo(t *testing.T) {
	r := reloadingRig(t, "PREFIX l:a DEL", "PREFIX l:b DEL")
	r.run("RULE r ID x")
	r.reload()
	s := r.run("RULE r ID x")
	if !s.Replayed || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "reload") {
		t.Fatalf("got %+v", s)
	}
}

func TestSenderThatWaitedGetsTheRulesOfItsStart(t *testing.T) {
	r := reloadingRig(t, "PREFIX l: EXPIRE 1h RATE 1", "PREFIX l:a DEL")
	r.send("RULE r")
	job := r.until(Running)
	second := r.send("RULE r")
	time.Sleep(settleTime)
	r.reload()
	job.Resume(fullRate, 0)
	wantDone(t, <-second.done, 1)
}

func TestSameCommandAgainIsAFreshPass(t *testing.T) {
	r, server := listRig(t, Config{Takeover: time.Second})
	for range 2 {
		if _, err := r.try(t.Context(), "ann", trim); err != nil {
			t.Fatal(err)
		}
	}
	wantDone(t, r.run(trim), lists) // from another connection, while the first is open
	wantPasses(t, server.Client, 3)
	redistest.Eventually(t, "the calls to be forgotten", func() bool {
		r.run("PREFIX x DEL")
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.calls) == 1
	})
}

func TestOnlyTheSameUserAndDatabaseTakeOver(t *testing.T) {
	r, _ := listRig(t, Config{})
	first := r.send(slowTrim)
	job := r.until(Running)
	first.leave()
	for _, from := range []Sender{{User: "bob"}, {User: "ann", DB: 1, Selected: true}} {
		order, err := r.Parse(from, Command{Form: job.Status().Form, Words: strings.Fields(slowTrim + " ASYNC")})
		if err != nil {
			t.Fatal(err)
		}
		if s, err := r.Submit(context.Background(), order); err != nil || s.ID == job.Status().ID {
			t.Fatalf("%+v got %+v, %v", from, s, err)
		}
	}
}

func TestAsyncTakesOverForGood(t *testing.T) {
	r, server := listRig(t, Config{})
	first := r.send(slowTrim)
	job := r.until(Running)
	first.leave()
	if s := r.run(slowTrim + " ASYNC"); s.ID != job.Status().ID || s.State != Running {
		t.Fatalf("got %+v", s)
	}
	job.Resume(fullRate, 0)
	wantDone(t, job.Wait(t.Context(), 0), lists)
	wantPasses(t, server.Client, 1)
}
