package action

import (
	"math"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// lrem is LREM. The server walks the list for it, so a long list has no short step.
type lrem struct {
	count expr.Number
	value string
}

type lremCursor struct{ count, remaining int64 }

const longList = 20_000

// ListRemove reads LREM.
func ListRemove(scope *expr.Scope, v []string) (Action, error) {
	v[1] = scope.Fill(v[1], expr.Verbatim)
	count, err := scope.Whole(&v[0])
	return &lrem{count, v[1]}, err
}

func (a *lrem) Traits() Traits {
	count, fixed := a.count.Fixed()
	return Traits{Trims: "list", Once: !fixed || count != 0}
}

func (a *lrem) Decide(k fact.Reader, turn Turn) (d Decision) {
	sizing := k.Unguarded() // the server finds the value itself
	n, ok := sizing.Length()
	if !ok || n == 0 {
		return Decision{}
	}
	at, begun := turn.Cursor.(lremCursor)
	if !begun {
		count, known := a.count.For(k)
		if !known {
			return Decision{Unknown: true}
		}
		if n > longList && !k.Forces(safeguard.Big) {
			return Decision{Skip: safeguard.TooBig("LREM would walk a list of over 20,000 elements")}
		}
		found, _ := sizing.Read(n/10, "lpos", k.Name(), a.value, "count", itoa(int64(math.Abs(count))))
		at = lremCursor{int64(count), int64(len(found.Items))}
	}
	removed := min(at.remaining, Step)
	count := removed
	switch {
	case removed == 0:
		return Decision{}
	case at.count < 0:
		count = -removed
	case at.count == 0 && removed == at.remaining:
		count = 0 // the last step also takes those that have been added since
	}
	if removed < at.remaining {
		d.Next = lremCursor{at.count, at.remaining - removed}
	}
	d.Edit = trim(removed, n, "lrem", k.Name(), itoa(count), a.value)
	return d
}
