// Package aset keeps sorted sets that are split into pieces.
package aset

import "github.com/redsweep/redsweep/engine/upstream"

// Sets are the sharded sorted sets of one upstream.
type Sets struct{ batcher *upstream.Batcher }

// New returns the sets of the batcher's upstream.
func New(b *upstream.Batcher) *Sets { return &Sets{batcher: b} }
