package ratelimit

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/redsweep/redsweep/engine/upstream"
)

const clockLife = time.Second

// clock tells the time of the server that holds a key. The local clock only measures how long ago that was read.
type clock struct {
	batcher *upstream.Batcher
	local   func() time.Time
	asking  singleflight.Group

	mu       sync.Mutex
	readings map[*upstream.Node]reading
}

type reading struct {
	local  time.Time
	server time.Duration
}

func newClock(b *upstream.Batcher, local func() time.Time) *clock {
	return &clock{batcher: b, local: local, readings: map[*upstream.Node]reading{}}
}

func (c *clock) now(db int, key string) (time.Duration, error) {
	shard := c.batcher.Primary(key)
	last := c.last(shard)
	if c.local().Sub(last.local).Abs() > clockLife {
		_, err, _ := c.asking.Do(fmt.Sprintf("%p %d", shard, db), func() (any, error) { return nil, c.read(shard, db, key) })
		if err != nil {
			return 0, fmt.Errorf("cannot read the server's TIME: %w", err)
		}
		last = c.last(shard)
	}
	return last.server + c.local().Sub(last.local), nil
}

// fresh is now, from a reading that is made after the call.
func (c *clock) fresh(db int, key string) (time.Duration, error) {
	if err := c.read(c.batcher.Primary(key), db, key); err != nil {
		return 0, err
	}
	return c.now(db, key)
}

func (c *clock) last(shard *upstream.Node) reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readings[shard]
}

func (c *clock) read(shard *upstream.Node, db int, key string) error {
	sent := c.local()
	replies, err := c.batcher.Do((&upstream.Request{DB: db, Key: key}).Add("TIME"))
	if err != nil {
		return err
	}
	server, err := upstream.Time(&replies[0])
	if err != nil {
		return err
	}
	next := reading{c.local(), time.Duration(server.UnixNano())}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The true time is later by up to the round trip. Within that the old reading stands, so a slow reply turns no time back.
	if last, ok := c.readings[shard]; ok {
		next.server += min(max(last.server+next.local.Sub(last.local)-next.server, 0), next.local.Sub(sent))
	}
	c.readings[shard] = next
	return nil
}
