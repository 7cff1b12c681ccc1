package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestID(t *testing.T) {
	r, server := listRig(t, Config{})
	const line = slowTrim + " ID nightly"
	first, second := r.send(line), r.send(line)
	job := r.until(Running)
	redistest.Eventually(t, "both clients", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return job.j.clients == 2
	})
	if one, none := first.leave(), second.leave(); one.State != Running || none.State != Paused {
		t.Fatalf("%s with one client and %s with none", one.State, none.State)
	}
	job.Resume(fullRate, 0)
	wantDone(t, r.run(line), lists)
	wantDone(t, r.run(line), lists)
	wantPasses(t, server.Client, 1)
	for user, other := range map[string]string{"ann": trim + " ID nightly", "bob": line} {
		if _, err := r.try(t.Context(), user, other); !errors.As(err, &UsageError{}) {
			t.Errorf("%s sending %s: %v", user, other, err)
		}
	}
}

func TestCancelledIDStartsAfreshOnlyIfSafe(t *testing.T) {
	r, _ := listRig(t, Config{})
	for line, state := range map[string]State{
		slowTrim:                              Cancelled,
		"PREFIX l: EXPIRE 1h RATE 2":          Running,
		"PREFIX l: DEL LIMIT 10 RATE 2":       Cancelled,
		"PREFIX l: LTRIM 0 49 RATE 2 LOAD 50": Running,
	} {
		line += fmt.Sprintf(" ASYNC ID j%d", len(line))
		job, err := r.Find(r.run(line).ID, "")
		if err != nil {
			t.Fatal(err)
		}
		redistest.Eventually(t, "a change", func() bool { return job.Status().Changed > 0 })
		job.Cancel(t.Context(), "ann")
		if s := r.run(line); s.State != state {
			t.Errorf("%s: %+v", line, s)
		}
		if job, err = r.Find(job.Status().ID, ""); err == nil {
			job.Cancel(t.Context(), "ann")
		}
	}
}

func TestRetryWithAnIDDoesNotDefeatAnEarlyCancel(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newRig(t, server.URL(), Config{})
	const line = trim + " ASYNC ID x"
	server.Freeze()
	r.run(line)
	job := r.until(Running)
	job.Pause()
	server.Thaw()
	job.Cancel(t.Context(), "ops")
	s := r.run(line)
	if s.State != Cancelled || !s.Replayed {
		t.Fatalf("got %+v", s)
	}
}

func TestLimitOnRunningJobs(t *testing.T) {
	r, server := listRig(t, Config{Takeover: 100 * time.Millisecond})
	hold := func(line string) {
		job, err := r.Find(r.run(line+" ASYNC").ID, "")
		if err != nil {
			t.Fatal(err)
		}
		job.Pause()
	}
	refused := func(line, naming string) {
		t.Helper()
		if s := r.run(line); s.Err == nil || !strings.Contains(s.Err.Error(), naming) {
			t.Fatalf("got %+v", s)
		}
	}
	const line = "PREFIX l: DEL DRY RATE 1"
	for range MaxBulky {
		hold(line + " SAMPLE 2000")
	}
	refused("PREFIX x DEL SAMPLE 2000", "16 reports")
	for range MaxRunning - MaxBulky - 1 {
		hold(line)
	}
	last := r.send(line)
	r.until(Running).Pause()
	refused("PREFIX x DEL", "1000 jobs are running")
	if clients, _ := strconv.Atoi(server.Info("connected_clients")); clients > 100 {
		t.Fatalf("the jobs hold %d connections", clients)
	}
	last.leave()
	redistest.Eventually(t, "the paused job with no client to free its slot", func() bool { return r.run("PREFIX x DEL").State == Done })
}

func TestAFloodOfJobsSparesTheLogAndThoseWithAnID(t *testing.T) {
	r, _ := listRig(t, Config{})
	wantDone(t, r.run("KEY l:a DEL ID mine"), 1)
	const flood = MaxHistory + 10
	for i := range flood {
		wantDone(t, r.run(fmt.Sprint("KEY none", i, " DEL")), 0)
	}
	wantDone(t, r.run("KEY l:b DEL"), 1)
	if s := r.run("KEY l:a DEL ID mine"); !s.Replayed || s.Changed != 1 {
		t.Fatalf("got %+v", s)
	}
	if err := r.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	single, summed := strings.Count(r.logged(), `"job ended"`), 0
	for _, found := range regexp.MustCompile(`line each" jobs=(\d+)`).FindAllStringSubmatch(r.logged(), -1) {
		n, _ := strconv.Atoi(found[1])
		summed += n
	}
	if single > flood/2 || single+summed != flood+2 {
		t.Fatalf("%d jobs have a line, and %d are summed up", single, summed)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	t.Parallel()
	e := &Engine{jobs: map[string]*job{}}
	sample := []string{strings.Repeat("k", historyBytes/10)}
	for i := range MaxHistory + 5 {
		j := &job{status: Status{ID: fmt.Sprint(i), State: Done, Status: sweep.Status{Sample: sample, Counts: sweep.Counts{Changed: 1}}}}
		e.jobs[j.status.ID] = j
		e.remember(j)
	}
	jobs, whole := e.Jobs(), 0
	for _, s := range jobs {
		wantDone(t, s, 1)
		if s.Sample != nil {
			whole++
		}
	}
	if kept := e.jobs["4"] != nil; kept || len(jobs) != MaxHistory || whole != 9 || jobs[0].Sample == nil {
		t.Fatalf("%d jobs, %d with their samples; the fifth is kept: %t", len(jobs), whole, kept)
	}
}

func TestCloseAnswersWaitingClients(t *testing.T) {
	r, _ := listRig(t, Config{})
	first := r.send(slowTrim)
	r.until(Running).Pause()
	queued := r.send(slowTrim)
	if err := r.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if s := <-first.done; s.State != Cancelled || !strings.Contains(fmt.Sprint(s.Warnings), "shutting down") {
		t.Errorf("the waiting client got %+v", s)
	}
	if s := <-queued.done; s.Err == nil || !strings.Contains(s.Err.Error(), "shutting down") {
		t.Errorf("the queued client got %+v", s)
	}
}

func TestPanicFailsOneJob(t *testing.T) {
	r, _ := listRig(t, Config{Changed: func(name string) {
		if name == "l:a" {
			panic("boom")
		}
	}})
	if s := r.run("PREFIX l:a DEL"); s.State != Failed {
		t.Fatalf("got %+v", s)
	}
	wantDone(t, r.run("PREFIX l:b DEL"), 1)
}

func TestProxyThatHangsUp(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, command := range []string{"HELLO", "CLIENT", "TIME", "INFO", "PEXPIRETIME", "SCAN"} {
		proxy := redistest.NewProxy(t, server.Addr)
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == command || args[0] == "SCAN" {
				return redistest.HangUp
			}
			return redistest.Pass
		})
		r := newRig(t, proxy.URL(), Config{Patience: 50 * time.Millisecond})
		text := fmt.Sprint(r.run("PREFIX k: XTRIM OLDER 1m").Err)
		if !strings.Contains(text, "SCAN was not answered") || !strings.Contains(text, "proxy") {
			t.Errorf("hanging up on %s: %s", command, text)
		}
	}
}

func TestNoProxyIsBlamedOnceScanWasAnswered(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "UNLINK" {
			return redistest.HangUp
		}
		return redistest.Pass
	})
	s := newRig(t, proxy.URL(), Config{Patience: 50 * time.Millisecond}).run("PREFIX l: DEL")
	if s.Err == nil || strings.Contains(s.Err.Error(), "proxy") {
		t.Errorf("got %+v", s)
	}
}

func TestUnreadClockIsNotReplacedByOurOwn(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fillLists(t, server.Client)
	proxy := redistest.NewProxy(t, server.Addr)
	var faults atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "TIME" && faults.Add(-1) >= 0 {
			return redistest.Reply("-BUSY Redis is busy running a script\r\n")
		}
		return redistest.Pass
	})
	const line = "PREFIX l: WHERE now>0 DEL"
	faults.Store(1000)
	s := newRig(t, proxy.URL(), Config{Patience: 50 * time.Millisecond}).run(line)
	if s.State != Failed || s.Changed != 0 {
		t.Fatalf("got %+v", s)
	}
	faults.Store(2)
	wantDone(t, newRig(t, proxy.URL(), Config{}).run(line), lists)
}

func TestLogLines(t *testing.T) {
	r, _ := listRig(t, Config{})
	s, err := r.try(context.Background(), "ann", "PREFIX l: DEL")
	lines := strings.Split(strings.TrimSpace(r.logged()), "\n")
	if err != nil || len(lines) != 2 {
		t.Fatalf("%v; logged %q", err, lines)
	}
	for i, parts := range [][]string{{`"job started"`}, {`"job ended"`, "state=done", "changed=20"}} {
		for _, part := range append(parts, "job="+s.ID, "user=ann", `command="CLEAN.RUN PREFIX l: DEL"`) {
			if !strings.Contains(lines[i], part) {
				t.Errorf("no %s in %s", part, lines[i])
			}
		}
	}
}

func TestOldBackupsArePruned(t *testing.T) {
	r, _ := listRig(t, Config{StateDir: t.TempDir(), BackupKeep: time.Hour})
	age := func(job string) {
		backups, err := r.backups()
		if err != nil || len(backups) != 1 || backups[0].Header.Job != job {
			t.Fatalf("want only %s, got %+v, %v", job, backups, err)
		}
		old := time.Now().Add(-2 * time.Hour)
		if err := os.Chtimes(backups[0].Path, old, old); err != nil {
			t.Fatal(err)
		}
	}
	age(r.run("PREFIX l:a DEL BACKUP").ID)
	age(r.run("PREFIX l:b DEL BACKUP").ID)
	r.Serve()
	redistest.Eventually(t, "the hourly pruning's first round", func() bool {
		backups, err := r.backups()
		return err == nil && len(backups) == 0
	})
}

func TestAsyncReplyHasTheServersCutOffs(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "TIME" {
			return redistest.Reply("*2\r\n$10\r\n1500000060\r\n$1\r\n0\r\n")
		}
		return redistest.Pass
	})
	r := newRig(t, proxy.URL(), Config{})
	redistest.Eventually(t, "a reply that was not hurried by a slow machine", func() bool {
		return strings.Contains(r.run("MATCH s XTRIM OLDER 1m ASYNC").Command, "1500000000000")
	})
}
