package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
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
	batcher  *upstream.Batcher
	db       int
	token    string
	patience time.Duration
	leases   []string
}

// newClaims is for one due time. Call release at the end.
func newClaims(up *upstream.Upstream, patience time.Duration) *claims {
	return &claims{batcher: upstream.NewBatcher(up), db: up.DB(), token: newID(), patience: patience}
}

// take returns nil if the claim is ours.
func (c *claims) take(ctx context.Context, name string, ttl time.Duration) error {
	set, err := c.send(ctx, c.patience, "set", name, c.token, "nx", "px", upstream.Milliseconds(ttl))
	full := upstream.Code(err) == "OOM"
	if !full && !set.Null {
		return err
	}
	// The holder may be ourselves, through a SET whose reply was lost.
	holder, err := c.send(ctx, c.patience, "get", name)
	switch {
	case holder.Text == c.token:
		return nil
	case holder.Text == "" && full:
		return errFull
	case err != nil:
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

// keep takes a lease, or renews it. It returns nil if the lease is ours.
func (c *claims) keep(ctx context.Context, name string, ttl time.Duration) error {
	if err := c.take(ctx, name, ttl); err != nil {
		return err
	}
	c.leases = []string{name}
	_, err := c.send(ctx, c.patience, "pexpire", name, upstream.Milliseconds(ttl))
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
				_, _ = c.send(ctx, leaseTTL/3, "pexpire", name, upstream.Milliseconds(leaseTTL))
			}
		}
	}
}

// release also runs at shutdown, so it gives up at the first fault.
func (c *claims) release() {
	defer c.batcher.Close()
	ctx := context.Background()
	for _, name := range c.leases {
		holder, err := c.send(ctx, grace, "get", name)
		if holder.Text == c.token {
			_, err = c.send(ctx, grace, "unlink", name)
		}
		if upstream.Broken(err) {
			return
		}
	}
}

// send runs a command that is safe to repeat, through failovers.
func (c *claims) send(ctx context.Context, patience time.Duration, verb, name string, args ...string) (upstream.Value, error) {
	key := claimPrefix + name
	var reply upstream.Value
	err := upstream.Retry(ctx, patience, func() (bool, error) {
		request := &upstream.Request{DB: c.db, Key: key}
		replies, err := c.batcher.Do(request.Add(append([]string{verb, key}, args...)...))
		if err != nil {
			passing := upstream.Passing(err) || upstream.Redirected(err)
			return passing, fmt.Errorf("%s %s: %w", strings.ToUpper(verb), text.Brief(key), err)
		}
		reply = replies[0]
		return false, nil
	})
	return reply, err
}
