package pace

import (
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

func TestThePacerTellsOurCommandsFromOthers(t *testing.T) {
	p, now := newPacer(), time.Now()
	var info upstream.Info
	p.sampled = now
	for i, step := range []struct {
		after        time.Duration
		ours, others int64
		busy         bool
	}{
		{time.Second, 400_000, 0, false},
		{time.Second, 400_000, 5000, true},
		{time.Second, 100_000, 5000, true},
		{time.Second, 100_000, 500, false},
		{time.Second, 400_000, 500, false},
		// At full speed, 500 a second may be a busy client that we are holding back.
		{2 * time.Second, 800_000, 1000, true},
		{time.Second, 100_000, 500, false},
	} {
		now = now.Add(step.after)
		info.Commands += step.ours + step.others
		info.Ours += step.ours
		p.sample(info, now, 0)
		if p.state.busy != step.busy {
			t.Fatalf("step %d: busy is %t", i, p.state.busy)
		}
	}
	if p.sample(upstream.Info{Commands: -1}, now.Add(time.Second), 0); !p.state.busy {
		t.Fatal("a server that denies INFO must count as busy")
	}
}

func TestTheSizerSettlesOnTheBudget(t *testing.T) {
	z := Sizer{Keys: 50, Least: 1, Most: 1000, Proven: 1000}
	for _, perKey := range []time.Duration{2 * time.Microsecond, 100 * time.Microsecond, 5 * time.Microsecond} {
		for range 20 {
			z.learnTime(z.Size(0), time.Duration(z.Size(0))*perKey, time.Millisecond)
		}
		if took := time.Duration(z.Size(0)) * perKey; took < 800*time.Microsecond || took > 1200*time.Microsecond {
			t.Fatalf("at %s a key, a step takes %s", perKey, took)
		}
	}
}

// While a server's table shrinks, one page can hold thousands of times the names asked for. COUNT 0 is an error.
func TestTheSizerNeverGoesBelowItsLeast(t *testing.T) {
	z := Sizer{Keys: 20, Least: 20, Most: 0.5, Proven: 1000}
	if z.learnTime(20, time.Second, time.Millisecond); z.Size(0) != 20 {
		t.Fatalf("the size is %d", z.Size(0))
	}
}

func TestOnlyAServerWithNoOtherClientGetsLongerStepsOverASlowLink(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		commands    int64 // by others, in a second
		delay, want time.Duration
	}{
		"nobody":            {0, 4 * ms, 6 * ms},
		"a monitor":         {3, 4 * ms, 6 * ms},
		"nobody, far away":  {0, 16 * ms, 7 * ms},
		"nobody, nearby":    {0, 0, 2 * ms},
		"a quiet client":    {20, 4 * ms, 3 * ms},
		"a count is denied": {-1, 4 * ms, 3 * ms},
	} {
		p := newPacer()
		p.resume(upstream.Info{})
		p.sample(upstream.Info{Commands: test.commands}, time.Now().Add(time.Second), 0)
		step := turn{alone: p.state.alone}
		if got := step.budget(test.delay); got != test.want {
			t.Errorf("%s: a step may take %s, want %s", name, got, test.want)
		}
	}
}
