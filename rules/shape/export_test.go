package shape

import "fmt"

// NewHolding returns a Tally that has to make room after a few names.
func NewHolding(names int) *Tally {
	t := New()
	t.mostHeld = names
	return t
}

// Excess says which bound the tally has passed, if any.
func (t *Tally) Excess() string {
	rows, bytes := 0, 0
	for _, l := range t.lists {
		rows += len(l.rows) - 1 // the rest always has room
	}
	for _, k := range t.held {
		bytes += len(k.Name)
	}
	if rows > maxRows || len(t.held) > t.mostHeld || bytes > maxHeldBytes {
		return fmt.Sprintf("%d rows, and %d names of %d bytes", rows, len(t.held), bytes)
	}
	return ""
}
