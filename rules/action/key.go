package action

import (
	"math"

	"github.com/redsweep/redsweep/rules/fact"
)

// Delete is DEL.
type Delete struct{}

func (Delete) Traits() Traits { return Traits{Deletes: true} }

func (Delete) Decide(fact.Reader, Turn) Decision { return Decision{Edit: Edit{Op: OpUnlink}} }

// Report changes nothing. It only has the facts of a group's row fetched.
type Report struct{}

func (Report) Traits() Traits { return Traits{Harmless: true, Reads: true} }

func (Report) Decide(k fact.Reader, _ Turn) Decision {
	facts := fact.Type | fact.TTL
	if k.Can().Memory {
		facts |= fact.Size
	}
	if !k.Need(facts) {
		return Decision{}
	}
	ttl, known := k.Lifetime()
	if !known {
		ttl = math.MaxInt64
	}
	return Decision{Lifetime: ttl}
}
