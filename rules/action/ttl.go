package action

import (
	"cmp"
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// These actions read the TTL unguarded. PERSIST is right whatever the TTL has become, and the others
// have a Condition, which the server tests along with the write, or else calls for the guard itself.

// Persist is PERSIST.
type Persist struct{}

func (Persist) Traits() Traits { return Traits{Harmless: true, Persists: true} }

func (Persist) Decide(k fact.Reader, turn Turn) Decision {
	if !turn.Blind {
		if ttl, ok := k.Unguarded().TTL(); !ok || ttl == fact.NoTTL {
			return Decision{}
		}
	}
	return Decision{Edit: Edit{Op: OpPersist, Blind: turn.Blind}}
}

// jitter is the part of an action that takes JITTER.
type jitter struct{ window time.Duration }

func (j *jitter) setJitter(word string) error { return setDuration(&j.window, word) }

// spread returns from 0 to the window, in milliseconds. It depends on the name alone, so a rerun agrees.
func (j *jitter) spread(name string) int64 {
	if j.window == 0 {
		return 0
	}
	return int64(xxhash.Sum64String(name) % uint64(j.window.Milliseconds()+1))
}

// Jitter reads JITTER.
func Jitter(a Action, _ *expr.Scope, v []string) error {
	jittered, ok := a.(interface{ setJitter(string) error })
	if !ok {
		return errors.New("goes only with EXPIRE and ENFORCE.TTL")
	}
	return jittered.setJitter(v[0])
}

func setDuration(into *time.Duration, word string) (err error) {
	*into, err = text.ParseDuration(word)
	return err
}

type expire struct {
	jitter
	after time.Duration
	exact bool
}

// Expire reads EXPIRE.
func Expire(_ *expr.Scope, v []string) (Action, error) {
	after, err := text.ParseDuration(v[0])
	return &expire{after: after}, err
}

// Exact reads EXACT.
func Exact(a Action, _ *expr.Scope, _ []string) error {
	e, ok := a.(*expire)
	if !ok {
		return errors.New("goes only with EXPIRE")
	}
	e.exact = true
	return nil
}

func (a *expire) Traits() Traits { return Traits{Once: a.exact, Gives: a.after + a.window} }

func (a *expire) Decide(k fact.Reader, turn Turn) Decision {
	millis := a.after.Milliseconds() + a.spread(k.Name())
	if a.exact {
		return Decision{Edit: Edit{Op: OpExpire, Millis: millis}}
	}
	if !turn.Blind {
		if ttl, ok := k.Unguarded().TTL(); !ok || ttl != fact.NoTTL && ttl <= millis {
			return Decision{}
		}
	}
	return Decision{Edit: Edit{Op: OpExpire, Millis: millis, When: IfNoneOrLong, Blind: turn.Blind}}
}

// Enforce is ENFORCE.TTL.
type Enforce struct {
	jitter
	def, max time.Duration
}

// Default reads DEFAULT, which the grammar allows only in ENFORCE.TTL.
func Default(a Action, _ *expr.Scope, v []string) error { return setDuration(&a.(*Enforce).def, v[0]) }

// Max reads MAX, likewise.
func Max(a Action, _ *expr.Scope, v []string) error { return setDuration(&a.(*Enforce).max, v[0]) }

func (a *Enforce) Traits() Traits {
	t := Traits{Harmless: true, Caps: a.max}
	if a.def > 0 {
		t.Gives = min(a.def+a.window, cmp.Or(a.max, text.MaxDuration))
	}
	return t
}

func (a *Enforce) Check() error {
	switch {
	case a.def == 0 && a.max == 0:
		return errors.New("ENFORCE.TTL needs DEFAULT duration, MAX duration or both")
	case a.max > 0 && a.def > a.max:
		return errors.New("DEFAULT is above MAX")
	case a.max > 0 && a.window >= a.max:
		return errors.New("JITTER must be below MAX")
	}
	return nil
}

func (a *Enforce) Decide(k fact.Reader, turn Turn) Decision {
	if turn.Blind && a.def > 0 && !k.Can().FieldTTLs {
		return a.giveDefault(k.Name(), true)
	}
	ttl, known := k.Unguarded().Lifetime()
	switch {
	case !known:
		return Decision{Unknown: true}
	case ttl == fact.NoTTL && a.def == 0:
		return Decision{MissingTTL: true, Note: Note{"left", "no TTL, and left so because there is no DEFAULT"}}
	case ttl == fact.NoTTL:
		return a.giveDefault(k.Name(), false)
	case a.max == 0 || ttl <= a.max.Milliseconds():
		return Decision{}
	}
	edit := Edit{Op: OpExpire, Millis: a.max.Milliseconds() - a.spread(k.Name()), When: IfLong}
	if own, _ := k.Unguarded().TTL(); own == fact.NoTTL {
		edit.When = IfNone // it is its fields that live too long
	}
	return Decision{Edit: edit, ClampedTTL: true}
}

func (a *Enforce) giveDefault(name string, blind bool) Decision {
	least := a.def
	if a.max > 0 {
		least = min(least, a.max-a.window)
	}
	edit := Edit{Op: OpExpire, Millis: least.Milliseconds() + a.spread(name), When: IfNone, Blind: blind, Recheck: a.max > 0}
	return Decision{Edit: edit, MissingTTL: true}
}
