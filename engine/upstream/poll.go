package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// How long a poll that has an answer waits for the rest, beyond twice the time that its answers took.
const (
	// silentGrace is for servers that did not answer when last asked.
	silentGrace = 50 * time.Millisecond
	// minorityGrace is for up to half of the servers. If more are late, the link is the likelier cause.
	minorityGrace = 500 * time.Millisecond
)

type answer struct {
	addr string
	view *Topology
	err  error
}

// poll asks, all at once, the seeds and every server that the last topology or an answer leads to.
// It returns at least one view, and the seeds' come first.
func (u *Upstream) poll(ctx context.Context, ask func(context.Context, string) (*Topology, error), leads func(*Topology) []string) ([]*Topology, error) {
	arrivals, over := make(chan answer), make(chan struct{})
	defer close(over)
	var asked []string
	start := func(addrs []string) {
		for _, addr := range addrs {
			if slices.Contains(asked, addr) {
				continue
			}
			asked = append(asked, addr)
			go func() {
				view, err := ask(ctx, addr)
				if ctx.Err() == nil {
					u.silent.Store(addr, Broken(err))
				}
				select {
				case arrivals <- answer{addr, view, err}:
				case <-over:
				}
			}()
		}
	}
	start(u.seeds)
	if last := u.topology.Load(); last != nil {
		start(leads(last))
	}

	began, answers := time.Now(), map[string]answer{}
	var took time.Duration
	var timeUp <-chan time.Time
	for len(answers) < len(asked) {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-timeUp:
			for _, addr := range asked {
				if _, answered := answers[addr]; !answered {
					u.silent.Store(addr, true) // until it answers after all
				}
			}
			return viewsOf(asked, answers)
		case a := <-arrivals:
			answers[a.addr] = a
			if a.err == nil {
				took = time.Since(began)
				start(leads(a.view))
			}
			if took > 0 {
				timeUp = time.After(2*took + u.grace(asked, answers))
			}
		}
	}
	return viewsOf(asked, answers)
}

func (u *Upstream) grace(asked []string, answers map[string]answer) time.Duration {
	late := 0
	for _, addr := range asked {
		_, answered := answers[addr]
		silent, _ := u.silent.Load(addr)
		if !answered && silent != true {
			late++
		}
	}
	switch {
	case late == 0:
		return silentGrace
	case late <= len(asked)/2:
		return minorityGrace
	}
	return max(u.options.ReadTimeout/2, minorityGrace)
}

func viewsOf(asked []string, answers map[string]answer) ([]*Topology, error) {
	var views []*Topology
	var first error
	for _, addr := range asked {
		a := answers[addr]
		switch {
		case a.view != nil:
			views = append(views, a.view)
		case errors.Is(a.err, errNotASeed):
			return nil, fmt.Errorf("upstream %s: %w", addr, a.err)
		case a.err != nil:
			first = cmp.Or(first, fmt.Errorf("upstream %s: %w", addr, a.err))
		}
	}
	if len(views) == 0 {
		return nil, first
	}
	return views, nil
}
