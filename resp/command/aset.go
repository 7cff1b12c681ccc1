package command

import "github.com/redsweep/redsweep/engine/aset"

// ASetRows are the sharded sorted sets.
func ASetRows(*aset.Sets) []Row { return nil }
