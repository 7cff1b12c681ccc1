// Package ratelimit keeps expiring counters and rate limits upstream, without Lua.
package ratelimit

import "github.com/redsweep/redsweep/engine/upstream"

// Limiter runs the counters and limits of one upstream.
type Limiter struct {
	batcher   *upstream.Batcher
	protected func(key string) bool
}

// New returns a limiter whose counters leave protected keys alone.
func New(b *upstream.Batcher, protected func(key string) bool) *Limiter {
	return &Limiter{batcher: b, protected: protected}
}
