package engine

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/redsweep/redsweep/engine/follow"
	"github.com/redsweep/redsweep/engine/sweep"
)

// following is what hears the upstream's writes under one ruleset. It never changes.
type following struct {
	set       *ruleset
	index     *follow.Index // nil if there is none
	stopIndex func()
	groups    []*liveGroup
}

// background runs work until the engine closes, or stop is called. That returns when the work has.
func (e *Engine) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan struct{})
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return cancel
	}
	e.working.Go(func() {
		defer close(done)
		work(ctx)
	})
	return func() {
		cancel()
		<-done
	}
}

// refollow makes the index and the live rules those of the current ruleset, and leaves alone what has not changed. It needs e.reloading.
func (e *Engine) refollow() {
	old, set := e.following.Load(), e.ruleset()
	now := &following{set: set}
	if old.index != nil && !old.index.Off() && slices.Equal(old.set.Index, set.Index) && old.set.IndexMemory == set.IndexMemory {
		now.index, now.stopIndex = old.index, old.stopIndex
	} else if old.index != nil {
		old.stopIndex()
	}
	if now.index == nil && len(set.Index) > 0 {
		now.index = follow.NewIndex(e.config.Upstream, e.target.Nodes(), set.Index, set.IndexMemory, e.config.Log)
		now.stopIndex = e.background(now.index.Run)
	}

	wanted := set.liveGroups()
	for _, g := range old.groups {
		at := slices.IndexFunc(wanted, func(w Ruleset) bool {
			return reflect.DeepEqual(w.Named, g.set.Named) && w.Location.String() == g.set.Location.String()
		})
		if at < 0 {
			g.stop()
			continue
		}
		now.groups, wanted = append(now.groups, g), slices.Delete(wanted, at, at+1)
	}
	for _, w := range wanted {
		g := newLiveGroup(e, w)
		g.stop = e.background(g.run)
		now.groups = append(now.groups, g)
	}
	e.following.Store(now)
}

var errNoIndex = errors.New("none is kept; name prefixes in the index setting, or with serve --index")

// Index describes the index.
func (e *Engine) Index() follow.IndexStatus {
	index := e.following.Load().index
	if index == nil {
		return follow.IndexStatus{State: follow.Off, Why: errNoIndex, DB: e.config.Upstream.DB()}
	}
	return index.Status()
}

// connect gives a sweep what has been heard.
func (f *following) connect(config *sweep.Config, o *Order) {
	if f.index != nil {
		config.Index = f.index
	}
	config.Written, config.Heat = o.written, o.heat
	if o.heat == nil && len(f.groups) > 0 {
		config.Heat = f.heat
	}
}

// heat is for a job that runs live rules, and must itself deal with every key.
func (f *following) heat(name string) sweep.Heat {
	if slices.ContainsFunc(f.groups, func(g *liveGroup) bool { return g.pending(name) }) {
		return sweep.Hot
	}
	return sweep.Quiet
}
