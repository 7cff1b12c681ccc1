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
	first := r.send("PREFIX l: DEL RATE 4")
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

func TestResendTakesOverAndPauseStands(t *testing.T) {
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
	wantDone(t, <-second.done, lists)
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
	r, _ := listRig(t, Config{Takeover: 200 * time.Millisecond})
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

func TestUndeliveredResult(t *testing.T) {
	r, _ := listRig(t, Config{})
	first := r.send(slowTrim)
	job := r.until(Running)
	first.leave()
	ended := job.Cancel(t.Context(), "ops")
	if s := r.run(slowTrim); s.ID != ended.ID || s.State != Cancelled {
		t.Fatalf("the re-send defeated the cancel: %+v", s)
	}
}

func TestAnswerThatMayBeLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		line  string
		cause error
		slow  bool
		jobs  int
	}{
		"read, then closed":      {trim, nil, false, 2},
		"reset":                  {trim, syscall.ECONNRESET, false, 1},
		"reset, ASYNC":           {trim + " ASYNC", syscall.ECONNRESET, false, 1},
		"reset, LIMIT":           {"PREFIX l: DEL LIMIT 3", syscall.ECONNRESET, false, 1},
		"reset, repeatable":      {"PREFIX l: DEL", syscall.ECONNRESET, false, 2},
		"closed at a time-out":   {slowTrim, nil, true, 1},
		"closed, slow and LIMIT": {"PREFIX l: DEL LIMIT 10 RATE 2", nil, true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := listRig(t, Config{})
			first := r.send(c.line)
			if c.slow {
				job := r.until(Running)
				time.Sleep(leastTimeout)
				job.Resume(fullRate, 0)
			}
			<-first.done
			first.hangUp(c.cause)
			s := r.run(strings.TrimSuffix(c.line, " ASYNC") + " ASYNC")
			if len(r.Jobs()) != c.jobs || slices.Contains(s.Warnings, replayed) != (c.jobs == 1) {
				t.Fatalf("%d jobs, want %d; the second answer is %+v", len(r.Jobs()), c.jobs, s)
			}
		})
	}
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
	redistest.Eventually(t, "the tickets to go", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.tickets) == 0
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
