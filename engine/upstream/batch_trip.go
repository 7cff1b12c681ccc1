package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxRedirects = 12
	// confirmTimeout is how long a write waits for its replicas.
	confirmTimeout = time.Second
	maxConfirming  = 256
)

// route is what a lane knows of a request that has not run yet.
type route struct {
	to                  *Node // named by a redirect
	asking              bool
	alone               bool // it shares no transaction
	again               bool
	redirects, failures int
	cause               error
}

// target is where a round trip goes.
type target struct {
	node *Node
	db   int
}

// deliver ends every request of a batch. One is sent again only when it is certain not to have run.
func (b *Batcher) deliver(batch []*Request) {
	for len(batch) > 0 {
		t, err := b.topology(batch[len(batch)-1].deadline)
		if err != nil {
			for _, r := range batch {
				b.finish(r, fmt.Errorf("not sent: %w", err))
			}
			return
		}
		var others sync.WaitGroup
		trips := b.plan(t, batch)
		left := len(trips)
		for to, groups := range trips {
			left--
			if left > 0 {
				others.Go(func() { b.trip(to, groups) })
			} else {
				b.trip(to, groups)
			}
		}
		others.Wait()

		var again []*Request
		var redirects, failures int
		for _, r := range batch {
			if r.route.again {
				again = append(again, r)
				redirects, failures = max(redirects, r.route.redirects), max(failures, r.route.failures)
			}
		}
		batch = again
		if failures > 0 && t.Managed {
			_ = b.awaitTopology(batch[0].deadline) // the old one will do for a last try
		} else if redirects > 1 {
			time.Sleep(time.Duration(redirects*redirects) * time.Millisecond)
		}
	}
}

// plan sorts a batch into round trips. A single server gets one transaction, and a
// cluster one for each key, so that no request runs while an earlier one on its key is redirected.
func (b *Batcher) plan(t *Topology, batch []*Request) map[target][]group {
	trips, now := map[target][]group{}, time.Now()
	type place struct {
		target
		key string
	}
	shared := map[place]int{}
	for _, r := range batch {
		to := place{target: target{cmp.Or(r.route.to, t.Owner(r.Key)), r.DB}}
		if t.Cluster {
			to.key = r.Key
		}
		r.route.again = false
		at, found := shared[to]
		switch {
		case b.ctx.Err() != nil:
			b.finish(r, errClosed)
		case now.After(r.deadline):
			b.finish(r, cmp.Or(r.route.cause, errors.New("not sent: the upstream is not answering in time")))
		case to.node == nil:
			b.fail(group{r}, fmt.Errorf("not sent: no node serves slot %d", r.slot))
		case found && !r.route.alone:
			groups := trips[to.target]
			groups[at] = append(groups[at], r)
		default:
			shared[to] = len(trips[to.target])
			trips[to.target] = append(trips[to.target], group{r})
		}
	}
	return trips
}

func (b *Batcher) trip(to target, groups []group) {
	c, err := to.node.lease(b.ctx, kind{db: to.db}, groups[0][0].deadline)
	if err != nil {
		b.fail(slices.Concat(groups...), fmt.Errorf("not sent: upstream %s: %w", to.node.Addr, err))
		return
	}
	stop := context.AfterFunc(b.ctx, c.Close)
	release := func() {
		stop()
		c.Release()
	}
	for _, g := range groups {
		g.put(c)
	}
	_ = c.send(b.up.options.ReadTimeout)
	var unconfirmed group
	var demoted bool
	for _, g := range groups {
		replies, err := g.get(c)
		switch {
		case Broken(err):
			b.lose(g, to.node, err)
		case err != nil:
			demoted = demoted || Code(err) == "READONLY"
			b.turnedAway(g, to.node, err)
		default:
			for _, r := range g {
				r.replies, replies = replies[:len(r.lengths)], replies[len(r.lengths):]
				err := FirstError(r.replies)
				if err != nil || r.Copies <= 1 {
					b.finish(r, err)
				} else {
					unconfirmed = append(unconfirmed, r)
				}
			}
		}
	}
	if demoted {
		// The address may lead to the new primary by now, but no old connection does.
		c.Close()
		to.node.DropIdle()
	}
	if unconfirmed == nil {
		release()
		return
	}
	// The connection leaves with the WAIT, and the lane goes on with another.
	b.running.Go(func() {
		defer release()
		b.confirm(c, unconfirmed)
	})
}

func (b *Batcher) lose(g group, node *Node, cause error) {
	b.askTopology()
	for _, r := range g {
		err := fmt.Errorf("upstream %s: %w", node.Addr, cause)
		if r.Write {
			err = fmt.Errorf("%w, and the write is not sent again: %w", ErrUnknown, err)
		}
		b.finish(r, err)
	}
}

// turnedAway deals with a group of which the server ran nothing.
func (b *Batcher) turnedAway(g group, node *Node, err error) {
	switch {
	case Redirected(err):
		var to *Node
		code, words := Code(err), strings.Fields(err.Error())
		if code != "TRYAGAIN" && len(words) == 3 {
			to = b.up.Node(resolve(words[2], node.Addr))
		}
		if code == "MOVED" {
			b.askTopology()
		}
		for _, r := range g {
			r.route.to, r.route.asking = to, code == "ASK"
			r.route.redirects++
			b.retry(r, fmt.Errorf("not run: the key's slot is still moving: %w", err), r.route.redirects <= maxRedirects)
		}
	case Unready(err):
		b.fail(g, err)
	default:
		// One request's refusal discards the transaction, so each gets an answer of its own.
		for _, r := range g {
			r.route.alone = true
			b.retry(r, err, len(g) > 1)
		}
	}
}

// fail gives requests that did not run one more try, with a fresh topology and connection.
func (b *Batcher) fail(g group, err error) {
	b.askTopology()
	for _, r := range g {
		r.route.to, r.route.asking = nil, false
		r.route.failures++
		b.retry(r, err, r.route.failures == 1)
	}
}

func (b *Batcher) retry(r *Request, cause error, again bool) {
	r.route.cause, r.route.again = cause, again
	if !again {
		b.finish(r, cause)
	}
}

// confirm sends WAIT on the connection that made the writes, for the most modest request first.
func (b *Batcher) confirm(c *Conn, g group) {
	crowded := b.waiting.Add(1) > maxConfirming
	defer b.waiting.Add(-1)
	slices.SortFunc(g, func(x, y *Request) int { return x.Copies - y.Copies })
	var asked, copies int
	var err error
	for end := time.Now().Add(confirmTimeout); len(g) > 0; g = g[1:] {
		r := g[0]
		if r.Copies > max(asked, copies) && err == nil {
			patience := max(time.Until(end), time.Millisecond)
			if crowded {
				patience = time.Millisecond
			}
			c.Put("WAIT", strconv.Itoa(r.Copies-1), Milliseconds(patience))
			_ = c.send(patience + b.up.options.ReadTimeout)
			reply := c.next()
			asked, copies, err = r.Copies, int(reply.Int)+1, reply.Err
		}
		switch {
		case err != nil:
			b.finish(r, fmt.Errorf("%w: WAIT failed: %w", ErrUnconfirmed, err))
		case copies < r.Copies:
			b.finish(r, fmt.Errorf("%w: %d of %d copies answered in time; check the replicas of %s", ErrUnconfirmed, copies, r.Copies, c.node.Addr))
		default:
			b.finish(r, nil)
		}
	}
}
