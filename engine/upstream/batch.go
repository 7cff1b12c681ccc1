package upstream

// Batcher lets small requests from many callers share round trips.
type Batcher struct{ up *Upstream }

// NewBatcher connects only when it is sent something.
func NewBatcher(up *Upstream) *Batcher { return &Batcher{up: up} }

// Close ends the batcher's work.
func (b *Batcher) Close() {}
