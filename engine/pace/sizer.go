package pace

import "time"

// Sizer finds how many keys fit in a step, in time and in bytes.
// Keys come in no order, so the last are a fair sample of the next.
type Sizer struct {
	// Keys is how many fit in time. It stays from Least to Most.
	Keys, Least, Most float64
	// Bytes is the most that a step should send or read, and Proven is how many keys are known to fit in that.
	Bytes  int64
	Proven int
}

// Size is how many keys to take next. A limit of 0 is none.
func (z *Sizer) Size(limit int) int {
	size := min(int(z.Keys), z.Proven)
	if limit > 0 {
		return min(size, limit)
	}
	return size
}

// learnTime moves gently, because one step's time is noisy, but backs off fast from a long one.
func (z *Sizer) learnTime(keys int, took, budget time.Duration) {
	fits := float64(keys) * float64(budget) / float64(max(took, 1))
	switch {
	case took > 3*budget:
		z.Keys = min(z.Keys, max(fits, z.Keys/3))
	case took > budget:
		z.Keys = min(z.Keys, (3*z.Keys+fits)/4)
	case fits > z.Keys && float64(2*keys) >= z.Keys-1:
		z.Keys = min((z.Keys+fits)/2, 3*z.Keys)
	}
	z.Keys = max(min(z.Keys, z.Most), z.Least)
}

func (z *Sizer) learnBytes(keys int, took int64, crowding int) {
	const trust = 10 // a sample speaks for at most this many times as many keys
	fits := int(int64(keys) * z.Bytes / max(took, 1))
	if crowding > 1 {
		fits = min(fits, int(z.Most)) / crowding
	}
	z.Proven = max(1, min(fits, max(z.Proven, trust*keys)))
}
