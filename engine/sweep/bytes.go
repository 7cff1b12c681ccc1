package sweep

// Memory is bounded in bytes as well as in keys.
const (
	pageBytes = 256 << 10 // of the names in a page, and of the keys in a worker's queue
	stepBytes = 1 << 20   // sent or read in one step
	// Over all of a target's sweeps, at most maxHeavy steps of over heavyBytes run at once.
	heavyBytes, maxHeavy = 256 << 10, 8
)

// byteBudget finds how many keys fit in so many bytes. Keys come in no order, so the last are a fair sample of the next.
type byteBudget struct {
	keys   int
	growth int // the most that it trusts a small sample for
}

func (b *byteBudget) learn(keys int, took, budget int64) {
	fits := int64(keys) * budget / max(took, 1)
	b.keys = int(max(1, min(fits, int64(max(b.keys, b.growth*keys)))))
}
