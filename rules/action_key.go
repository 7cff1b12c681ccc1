package rules

import (
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"
)

type unlink struct{}

func (unlink) traits() traits          { return traits{} }
func (unlink) decide(_ *Judge, k *Key) { k.Edit.Op = OpUnlink }

// report changes nothing. It only has the facts of a group's row fetched.
type report struct{}

func (report) traits() traits { return traits{harmless: true, reads: true} }

func (report) decide(j *Judge, k *Key) {
	facts := FactType | FactTTL
	if j.Can.Memory {
		facts |= FactSize
	}
	if !j.need(facts) {
		return
	}
	k.Queue, _ = j.queue()
	if k.Want != 0 {
		return
	}
	ttl, known := j.lifetime()
	k.Persistent, j.unknown = known && ttl == NoTTL, false
}

// writeFirst reports whether a TTL edit may go out without the TTL having been read.
func (j *Judge) writeFirst(k *Key) bool {
	return j.WriteFirst && j.Can.Conditions && !k.ReadFirst && k.filterUsed&^FactType == 0 &&
		k.have&FactTTL == 0 && !j.rule.Backup && !j.rule.DryRun
}

// spread returns from 0 to jitter, in milliseconds. It depends on the name alone, so a rerun agrees.
func spread(name string, jitter time.Duration) int64 {
	if jitter == 0 {
		return 0
	}
	return int64(xxhash.Sum64String(name) % uint64(jitter.Milliseconds()+1))
}

type persist struct{}

func (persist) traits() traits { return traits{harmless: true} }

func (persist) decide(j *Judge, k *Key) {
	if j.writeFirst(k) {
		k.Edit = Edit{Op: OpPersist, Blind: true}
	} else if ttl, ok := j.ttl(); ok && ttl != NoTTL {
		k.Edit.Op = OpPersist
	}
}

type expire struct {
	after, jitter time.Duration
	exact         bool
}

func parseExpire(p *parser, v []string) error {
	a := &expire{}
	p.action = a
	return duration(&a.after, v[0])
}

func (a *expire) traits() traits { return traits{once: a.exact} }

func (a *expire) decide(j *Judge, k *Key) {
	millis := a.after.Milliseconds() + spread(k.Name, a.jitter)
	if a.exact {
		k.Edit = Edit{Op: OpExpire, Millis: millis}
	} else if j.writeFirst(k) {
		k.Edit = Edit{Op: OpExpire, Millis: millis, When: IfNoneOrLong, Blind: true}
	} else if ttl, ok := j.ttl(); ok && (ttl == NoTTL || ttl > millis) {
		k.Edit = Edit{Op: OpExpire, Millis: millis, When: IfNoneOrLong}
	}
}

type enforce struct{ def, max, jitter time.Duration }

func (*enforce) traits() traits { return traits{harmless: true} }

func (a *enforce) check() error {
	switch {
	case a.def == 0 && a.max == 0:
		return errors.New("ENFORCE.TTL needs DEFAULT duration, MAX duration or both")
	case a.max > 0 && a.def > a.max:
		return errors.New("DEFAULT is above MAX")
	case a.max > 0 && a.jitter >= a.max:
		return errors.New("JITTER must be below MAX")
	}
	return nil
}

func (a *enforce) decide(j *Judge, k *Key) {
	ttl, blind := int64(NoTTL), a.def > 0 && !j.Can.FieldTTLs && j.writeFirst(k)
	if !blind {
		var ok bool
		if ttl, ok = j.lifetime(); !ok {
			return
		}
	}
	switch {
	case ttl == NoTTL && a.def == 0:
		k.MissingTTL, k.Note = true, Note{"left", "no TTL, and left so because there is no DEFAULT"}
	case ttl == NoTTL:
		least := a.def
		if a.max > 0 {
			least = min(least, a.max-a.jitter)
		}
		k.MissingTTL = true
		k.Edit = Edit{Op: OpExpire, Millis: least.Milliseconds() + spread(k.Name, a.jitter), When: IfNone, Blind: blind, Recheck: a.max > 0}
	case a.max > 0 && ttl > a.max.Milliseconds():
		k.ClampedTTL = true
		k.Edit = Edit{Op: OpExpire, Millis: a.max.Milliseconds() - spread(k.Name, a.jitter), When: IfLong}
		if own, _ := j.ttl(); own == NoTTL {
			k.Edit.When = IfNone // it is its fields that live too long
		}
	}
}
