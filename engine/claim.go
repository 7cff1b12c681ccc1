package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const (
	claimPrefix = rules.OwnPrefix + "schedule:"
	// mostLate is how long after its due time a rule may still start.
	mostLate = time.Minute
	// claimTTL outlasts that, and any likely difference between sidecars' clocks.
	claimTTL = 5 * time.Minute
	// leaseTTL is how long the rule of a sidecar that was killed still counts as running.
	leaseTTL = 15 * time.Second
)

var (
	errTaken = errors.New("another sidecar has the claim")
	errFull  = errors.New("the upstream is too full to take the claim")
)

// claims are the keys by which one sidecar tells the others that a due time is its own.
type claims struct {
	up       *upstream.Upstream
	token    string
	patience time.Duration
	leases   []string
}

// take returns nil if the claim is ours.
func (c *claims) take(ctx context.Context, name string, ttl time.Duration) error {
	_, err := c.send(ctx, c.patience, "set", name, c.token, "nx", "px", ttl.Milliseconds())
	full := upstream.Code(err) == "OOM"
	if !full && !errors.Is(err, redis.Nil) {
		return err
	}
	// The holder may be ourselves, through a SET whose reply was lost.
	holder, err := c.send(ctx, c.patience, "get", name)
	switch {
	case holder == c.token:
		return nil
	case err != nil && full:
		return errFull
	case err != nil && !errors.Is(err, redis.Nil):
		return err
	}
	return errTaken
}

// lease is a claim that is renewed while the job runs, and then released.
func (c *claims) lease(ctx context.Context, name string) error {
	err := c.take(ctx, name, leaseTTL)
	if err == nil {
		c.leases = append(c.leases, name)
	}
	return err
}

// renewUntil is best effort: a lease that lapses lets a later time overlap this one, but no time run twice.
func (c *claims) renewUntil(ctx context.Context, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(leaseTTL / 3):
			for _, name := range c.leases {
				_, _ = c.send(ctx, leaseTTL/3, "pexpire", name, leaseTTL.Milliseconds())
			}
		}
	}
}

// release also runs at shutdown, so it gives up at the first fault.
func (c *claims) release() {
	ctx := context.Background()
	for _, name := range c.leases {
		holder, err := c.send(ctx, grace, "get", name)
		if holder == c.token {
			_, err = c.send(ctx, grace, "unlink", name)
		}
		if upstream.Broken(err) {
			return
		}
	}
}

// send runs a command that is safe to repeat on the key's owner, through redirects and failovers.
func (c *claims) send(ctx context.Context, patience time.Duration, verb, name string, args ...any) (reply string, err error) {
	key := claimPrefix + name
	args = append([]any{verb, key}, args...)
	find := c.up.Topology
	for deadline := time.Now().Add(patience); ctx.Err() == nil; find = c.up.Refresh {
		reply, err = c.try(ctx, find, key, args)
		again := upstream.Broken(err) || upstream.Unready(err) || upstream.Redirected(err)
		if !again || time.Now().After(deadline) {
			if err != nil {
				err = fmt.Errorf("%s %s: %w", strings.ToUpper(verb), rules.Brief(key), err)
			}
			return reply, err
		}
		await(ctx, nil, 100*time.Millisecond)
	}
	return "", ctx.Err()
}

func (c *claims) try(ctx context.Context, find func(context.Context) (*upstream.Topology, error), key string, args []any) (string, error) {
	topology, err := find(ctx)
	if err != nil {
		return "", err
	}
	node := topology.Owner(key)
	if node == nil {
		return "", errors.New("no primary serves its slot")
	}
	cmd := node.Client(c.up.DB()).Do(ctx, args...)
	if upstream.Code(cmd.Err()) == "ASK" {
		text := cmd.Err().Error()
		pipe := c.up.Node(upstream.Resolve(text[strings.LastIndexByte(text, ' ')+1:], node.Addr)).Client(c.up.DB()).Pipeline()
		pipe.Do(ctx, "asking")
		cmd = pipe.Do(ctx, args...)
		_, _ = pipe.Exec(ctx) // cmd has the error
	}
	reply, _ := cmd.Val().(string)
	return reply, cmd.Err()
}
