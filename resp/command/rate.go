package command

import "github.com/redsweep/redsweep/engine/ratelimit"

// RateRows are the counters and limits.
func RateRows(*ratelimit.Limiter) []Row { return nil }
