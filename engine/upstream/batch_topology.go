package upstream

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"
)

const (
	// The topology is asked for at most every askGap.
	askGap = 20 * time.Millisecond
	// Sentinels are asked every sentinelGap, in case their events do not reach us.
	sentinelGap      = time.Second
	sentinelPatience = 100 * time.Millisecond
	// maxHold is how long requests wait after a Sentinel's event. A promotion takes it just over a second.
	maxHold = 2 * time.Second
)

// topology returns the topology for the next round trip.
func (b *Batcher) topology(deadline time.Time) (*Topology, error) {
	t, age := b.up.topology.Load(), time.Since(*b.asked.Load())
	switch {
	case t == nil:
		if err := b.awaitTopology(deadline); err != nil {
			return nil, err
		}
	case t.Cluster || !t.Managed:
		return t, nil
	case age > 2*sentinelGap:
		_ = b.awaitTopology(time.Now().Add(sentinelPatience)) // a silent Sentinel must not stop the work
	case age > sentinelGap:
		b.askTopology()
	}
	b.hold()
	return b.up.topology.Load(), nil
}

// hold waits until the topology is newer than the Sentinels' last event, and shows no promotion under way.
// A primary that Sentinel replaces confirms writes for ten seconds more, and loses all
// that it took since its replica was promoted, which is a second before that one is named.
func (b *Batcher) hold() {
	heard := b.heard.Load()
	if heard == nil {
		return
	}
	for end := heard.Add(maxHold); time.Now().Before(end) && b.ctx.Err() == nil; {
		t := b.up.topology.Load()
		if t.asked.After(*b.heard.Load()) && !t.promoting() {
			return
		}
		_ = b.awaitTopology(end)
	}
}

// askTopology refreshes the topology in the background, once for all who ask meanwhile.
func (b *Batcher) askTopology() <-chan singleflight.Result {
	return b.asking.DoChan("", func() (any, error) {
		last := b.up.topology.Load()
		if last != nil && !last.Managed {
			return nil, nil
		}
		if last != nil {
			time.Sleep(askGap - time.Since(*b.asked.Load()))
		}
		b.asked.Store(new(time.Now()))
		t, err := b.up.Refresh(b.ctx)
		if err != nil || b.up.master == "" {
			return nil, err
		}
		if t.promoting() && (last == nil || !last.promoting()) {
			b.heard.Store(new(time.Now())) // the event may not have reached us
		}
		b.listenTo(t.peers)
		return nil, nil
	})
}

func (b *Batcher) awaitTopology(deadline time.Time) error {
	select {
	case result := <-b.askTopology():
		return result.Err
	case <-time.After(time.Until(deadline)):
		return fmt.Errorf("upstream %s is not answering", b.up)
	case <-b.ctx.Done():
		return b.ctx.Err()
	}
}

// listenTo keeps one listener for each of these Sentinels, and no others.
func (b *Batcher) listenTo(sentinels []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for addr, stop := range b.listeners {
		if !slices.Contains(sentinels, addr) {
			stop()
			delete(b.listeners, addr)
		}
	}
	for _, addr := range sentinels {
		if b.listeners[addr] != nil || b.ctx.Err() != nil {
			continue
		}
		ctx, stop := context.WithCancel(b.ctx)
		b.listeners[addr] = stop
		b.running.Go(func() {
			for ctx.Err() == nil {
				pause := sentinelGap
				if err := b.listen(ctx, addr); !Broken(err) {
					pause = time.Minute // each refusal shows in its ACL log
				}
				Await(ctx, nil, pause)
			}
		})
	}
}

// listen hears one Sentinel's failovers until the connection fails.
func (b *Batcher) listen(ctx context.Context, addr string) error {
	node := b.up.node(addr, b.up.sentinel)
	c, err := node.dial(ctx, node.options)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	_ = c.socket.SetDeadline(time.Now().Add(node.options.ReadTimeout)) // Receive lifts it
	channels := []string{"+failover-state-select-slave", "+promoted-slave", "+switch-master"}
	events := c.client.Subscribe(ctx)
	err = events.Subscribe(ctx, channels...)
	for err == nil {
		var event any
		var news bool
		event, err = events.Receive(ctx)
		switch event := event.(type) {
		case *redis.Subscription:
			news = event.Count == len(channels) // an event may have been missed
		case *redis.Message:
			news = slices.Contains(strings.Fields(event.Payload), b.up.master)
		}
		if news {
			b.heard.Store(new(time.Now()))
			b.hold() // the topology follows even while no request comes
		}
	}
	return err
}
