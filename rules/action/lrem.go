package action

import (
	"math"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// lrem is LREM. The server walks the list for it, so a long list has no short step.
type lrem struct {
	count expr.Number
	value string
	// isFilter means that the value would do as an expression for LDEL.
	isFilter bool
}

type lremCursor struct{ count, remaining int64 }

const (
	longList = 20_000
	// itemsPerWeight are walked past in the time that one element takes.
	itemsPerWeight = 10
)

func findItems(key, value string, most int64) []string {
	return []string{"lpos", key, value, "count", itoa(most)}
}

// ListRemove reads LREM.
func ListRemove(scope *expr.Scope, v []string) (Action, error) {
	v[1] = scope.Fill(v[1], expr.Verbatim)
	count, err := scope.Whole(&v[0])
	return &lrem{count, v[1], readsAsFilter(v[1])}, err
}

func readsAsFilter(element string) bool {
	if !strings.Contains(element, "value") {
		return false
	}
	_, err := new(expr.Scope).Filter(&element, "value")
	return err == nil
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
		found, _ := sizing.Read(n/itemsPerWeight, findItems(k.Name(), a.value, int64(math.Abs(count)))...)
		at = lremCursor{int64(count), int64(len(found.Items))}
	}
	removed := min(at.remaining, Step)
	if turn.Recall == RecallAll && removed > 0 {
		return a.recordedStep(sizing, at, n)
	}
	if turn.Recall == RecallFew {
		d.Inverse = a.removal(min(few, removed), n)
	}
	count := removed
	switch {
	case removed == 0 && a.isFilter:
		return Decision{Note: Note{"found no such item in", "the value of LREM is literal text; LDEL takes an expression"}}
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

func (a *lrem) removal(count, n int64) *Removal {
	return &Removal{Kind: "list", Length: n, Inside: true, Elements: slices.Repeat([]Element{{Name: a.value}}, int(count))}
}

// recordedStep counts the items afresh, and removes no more than that.
func (a *lrem) recordedStep(k fact.Reader, at lremCursor, n int64) (d Decision) {
	most := min(at.remaining, Step, 1+pageBytes/int64(1+len(a.value)))
	found, _ := k.Read(n/itemsPerWeight, findItems(k.Name(), a.value, most)...)
	removed := int64(len(found.Items))
	if removed == 0 {
		return d
	}
	if removed == most && removed < at.remaining {
		d.Next = lremCursor{at.count, at.remaining - removed}
	}
	count := removed
	if at.count < 0 {
		count = -removed
	}
	d.Edit = trim(removed, n, "lrem", k.Name(), itoa(count), a.value)
	d.Inverse, d.Witness = a.removal(removed, n), &Witness{Read: findItems(k.Name(), a.value, removed)}
	return d
}
