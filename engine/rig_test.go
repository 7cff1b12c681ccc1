package engine

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is an engine whose log and passed-over times can be read.
type rig struct {
	*Engine
	nobody
	t *testing.T

	heard  sync.Mutex
	log    strings.Builder
	passed []string
}

func newRig(t *testing.T, url string, config Config) *rig {
	t.Helper()
	r := &rig{t: t}
	up, err := upstream.Open(upstream.Config{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	config.Upstream, config.Observer, config.Log = up, r, slog.New(slog.NewTextHandler(r, nil))
	if r.Engine, err = New(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Close(context.Background()); err != nil {
			t.Error(err)
		}
		up.Close()
		if t.Failed() {
			t.Log(r.logged())
		}
	})
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.heard.Lock()
	defer r.heard.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.heard.Lock()
	defer r.heard.Unlock()
	return r.log.String()
}

func (r *rig) PassedOver(rule, reason string) {
	r.heard.Lock()
	defer r.heard.Unlock()
	r.passed = append(r.passed, rule+" "+reason)
}

func (r *rig) hasPassed(ruleAndReason string) bool {
	r.heard.Lock()
	defer r.heard.Unlock()
	return slices.Contains(r.passed, ruleAndReason)
}

// try sends what follows CLEAN.RUN.
func (r *rig) try(client context.Context, user, line string) (Status, error) {
	order, err := r.Parse(Sender{User: user}, Command{Form: rules.Clean, Words: strings.Fields(line)})
	if err != nil {
		return Status{}, err
	}
	return r.Submit(client, order)
}

// sender is one connection's call.
type sender struct {
	hangUp context.CancelCauseFunc
	done   chan Status
}

func (r *rig) send(line string) *sender {
	client, hangUp := context.WithCancelCause(context.Background())
	s := &sender{hangUp, make(chan Status, 1)}
	r.t.Cleanup(func() { hangUp(nil) })
	go func() {
		status, err := r.try(client, "ann", line)
		if err != nil {
			status.Err = err
		}
		s.done <- status
	}()
	return s
}

func (s *sender) leave() Status {
	s.hangUp(nil)
	return <-s.done
}

func (r *rig) run(line string) Status { return <-r.send(line).done }

// until waits for the newest job, of those under way if there are any, to be in a state.
func (r *rig) until(state State) Handle {
	r.t.Helper()
	var id string
	redistest.Eventually(r.t, "a job that is "+string(state), func() bool {
		jobs := r.Jobs()
		if len(jobs) > 0 && jobs[0].State == state {
			id = jobs[0].ID
		}
		return id != ""
	})
	job, err := r.Find(id, "")
	if err != nil {
		r.t.Fatal(err)
	}
	return job
}

func wantDone(t *testing.T, s Status, changed int64) {
	t.Helper()
	if s.State != Done || s.Changed != changed {
		t.Fatalf("got %+v, want done with %d changed", s, changed)
	}
}

const lists, listLength = 20, 100

func fillLists(t *testing.T, c redis.Cmdable) {
	redistest.FillWith(t, c, lists, func(p redis.Pipeliner, i int) {
		p.RPush(t.Context(), listName(i), slices.Repeat([]any{"x"}, listLength)...)
	})
}

func listName(i int) string { return "l:" + string(rune('a'+i)) }

func wantPasses(t *testing.T, c redis.Cmdable, passes int) {
	t.Helper()
	for i := range lists {
		if lost := listLength - int(c.LLen(t.Context(), listName(i)).Val()); lost != passes {
			t.Fatalf("%s lost %d elements, want %d", listName(i), lost, passes)
		}
	}
}

func named(name, words, schedule string) rules.Named {
	return rules.Named{Name: name, Form: rules.Clean, Words: strings.Fields(words), Schedule: schedule}
}

// settleTime lets a goroutine reach a wait that cannot be seen from outside.
const settleTime = 50 * time.Millisecond
