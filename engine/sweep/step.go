package sweep

import (
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

// stepper takes a batch through the middle of the pipeline: [WATCH], fetch and decide in turn, reserve, commit.
type stepper struct {
	session   *session
	judge     *judge
	fetcher   *fetcher
	claimant  *claimant
	committer committer
	settler   *settler
	scale     *scale
	room      *room  // nil unless it is an undo
	trial     *trial // nil unless it is one

	rounds int // of reads, in the last guarded step that wrote
	load   load
	writes []*item
}

// load is what the step has taken on.
type load struct {
	first                   *item // which always fits
	readWeight, writeWeight int64
	readBytes, watched      int64
	deferred                int // keys that did not fit
}

// step returns how many keys did not fit. Every key leaves it finished, parked, back in a queue, or with its write queued for the next round trip.
func (s *stepper) step(batch []*item) (deferred int) {
	s.judge.dropOldTypes(batch)
	s.load, s.writes = load{first: batch[0]}, s.writes[:0]
	expected, round := s.rounds, 0
	for _, it := range batch {
		expected = max(expected, it.state.rounds)
	}
	for waiting := s.decideAll(batch, 1); len(waiting) > 0; waiting = s.decideAll(waiting, round+1) {
		round++
		// A key that is alone for its idle time gets no second try, so its last round is not guessed.
		waiting = s.read(waiting, s.judge.Guarded && round == expected && !s.judge.server.spoilsIdle && !s.scale.eager)
	}
	if s.session.watching() && len(s.writes) > 0 {
		s.rounds = round
	}
	s.commit()
	return s.load.deferred
}

// decideAll returns, in the same slice, the keys whose facts are to be read in that round.
func (s *stepper) decideAll(items []*item, round int) []*item {
	waiting := items[:0]
	s.load.readWeight = 0
	for _, it := range items {
		switch {
		case !s.decide(it):
		case s.session.stage == inTransaction:
			s.settler.move(it, keyEvent{needsReading, round})
		case s.judge.server.spoilsIdle && !s.judge.Guarded && it.Want&fact.Touching != 0:
			s.watch(it)
		case s.judge.Guarded && !s.mayWatchOthers(it):
		case s.fits(it, &s.load.readWeight, fetchWeight(it), stepWeight) && s.fits(it, &s.load.readBytes, fetchBytes(it), 2*stepBytes):
			waiting = append(waiting, it)
		}
	}
	return waiting
}

// mayWatchOthers counts a key's lookups against the step's. Its later ones have more room, so that few keys are put off half read.
func (s *stepper) mayWatchOthers(it *item) bool {
	lookups, most := waitingLookups(it), int64(mostWatchedOthers)
	if it.Fetched(fact.Others) {
		most *= 2
	}
	return lookups == 0 || s.fits(it, &s.load.watched, lookups, most)
}

// decide takes the key through its rules, and reports whether it needs a fact. Otherwise it has been passed on.
func (s *stepper) decide(it *item) (waiting bool) {
	if (it.Saved == nil || it.Saved.Copy) && s.spareProtected(it) {
		return false
	}
	for {
		verdict := rules.Rejected
		if s.trial.wants(it) {
			verdict = s.judge.decide(it)
		}
		if verdict == rules.Waiting {
			return true
		}
		if err := s.trial.observe(it); err != nil {
			s.settler.stop(err)
			return false
		}
		if verdict == rules.Selected {
			// An undo is stopped only from shortening a key's life.
			if it.Saved != nil && it.Shortens() && s.spareProtected(it) {
				return false
			}
			answer := s.act(it)
			if answer == later {
				return false
			}
			if answer == never {
				verdict = rules.Rejected
			}
		}
		if !s.settler.endRule(it, verdict, false) {
			return false
		}
	}
}

// spareProtected asks at every step, so that a reloaded setting holds for keys that wait or have been begun.
func (s *stepper) spareProtected(it *item) bool {
	protected := s.judge.protects(it.Name)
	if protected {
		s.settler.spare(it)
	}
	return protected
}

// act sets a selected key's edit on its way. The answer is later if the rule is not done with the key, and never if LIMIT turns it away.
func (s *stepper) act(it *item) grant {
	if it.Edit.Op != action.OpNone && s.trial == nil && needsAnotherLook(it) {
		s.settler.move(it, keyEvent{kind: lackedTTL})
		return later
	}
	if it.Edit.Op != action.OpNone && s.trial == nil && restsOnNewAbsence(it) {
		s.settler.move(it, keyEvent{foundAbsent, int(it.Absence)})
		return later
	}
	spareTheGap(it)
	guarded := it.Edit.Op != action.OpNone && s.committer.prepare(it)
	writes := it.Edit.Op != action.OpNone
	switch {
	case !writes && it.More:
		s.settler.nextStep(it)
		return later
	case !writes && it.rule.Writes():
		return granted
	case guarded && !s.session.watching():
		s.watch(it)
		return later
	case writes && !s.fits(it, &s.load.writeWeight, editWeight(it), stepWeight):
		return later
	case writes && !s.hasRoom(it):
		return later
	}
	if guarded {
		it.state = it.state.after(keyEvent{kind: needsWatch})
	}
	answer := s.claimant.claim(it, reserved)
	switch {
	case answer == later:
		s.putOff(it)
	case answer == granted && writes:
		s.writes = append(s.writes, it)
		return later
	}
	return answer
}

// watch has the key read again under WATCH. RATE is paid first, so that it is not put off after that reading.
func (s *stepper) watch(it *item) {
	switch {
	case s.claimant.claim(it, paid) == later:
		s.putOff(it)
	case s.judge.server.spoilsIdle:
		s.settler.move(it, keyEvent{needsWatch, 1})
	default:
		s.settler.move(it, keyEvent{kind: needsWatch})
	}
}

// fits adds to what the step has taken on, or puts the key off.
func (s *stepper) fits(it *item, taken *int64, more, most int64) bool {
	if it != s.load.first && *taken > 0 && *taken+more > most {
		s.putOff(it)
		return false
	}
	*taken += more
	return true
}

func (s *stepper) hasRoom(it *item) bool {
	fits, err := s.room.take(it)
	switch {
	case fits:
	case it.Skip.Why != "":
		s.settler.finish(it, false)
	default:
		s.settler.stop(err)
		s.putOff(it)
	}
	return fits
}

func (s *stepper) putOff(it *item) {
	s.load.deferred++
	s.settler.move(it, keyEvent{kind: putOff})
}

// read gets what the keys want in one round trip, after a WATCH if the step is guarded, and before a MULTI if it is
// expected to be the step's last. It returns the keys that can be judged again, in the same slice.
func (s *stepper) read(items []*item, last bool) []*item {
	watchAt := -1
	if s.judge.Guarded && !s.session.watching() {
		watchAt = s.session.queueWatch(items)
	}
	s.fetcher.queue(items, s.judge.Guarded)
	if last {
		s.session.wire.Put("multi")
	}
	replies := s.roundTrip()
	var err error
	if watchAt >= 0 {
		err = s.session.watched(replies[watchAt])
	}
	if last {
		_ = s.session.opened(replies[len(replies)-1]) // it is tried again before the writes, if there are any
	}
	if err != nil {
		s.settler.refuseAll(items, err, false)
		return nil
	}
	s.fetcher.store(replies)
	ready := items[:0]
	for _, it := range items {
		if it.failure == nil {
			ready = append(ready, it)
			continue
		}
		err, it.failure = it.failure, nil
		s.settler.refuse(it, err, 1, false)
	}
	return ready
}

// commit queues the step's writes. Under WATCH they are made only if no watched key has been written since it was read.
func (s *stepper) commit() {
	s.roundTrip()
	s.scale.queue(s.writes, s.session.stage == inTransaction)
	// MULTI is seen accepted before any guarded write is sent. Behind a refused one, they would run unguarded.
	if s.session.stage == watching && len(s.writes) > 0 && s.settler.fault == nil {
		s.session.wire.Put("multi")
		replies := s.roundTrip()
		if err := s.session.opened(replies[len(replies)-1]); err != nil {
			s.settler.refuseAll(s.writes, err, false)
			s.writes = s.writes[:0]
		}
	}
	if s.settler.fault != nil {
		s.roundTrip() // the scale must not keep keys that go back to a queue
		for _, it := range s.writes {
			s.settler.move(it, keyEvent{kind: putOff})
		}
		s.writes = s.writes[:0]
	}
	s.settler.stop(s.committer.queue(s.writes))
}

// roundTrip sends what is queued, and settles any writes that led it.
func (s *stepper) roundTrip() []upstream.Value {
	replies := s.session.wire.Send(len(s.writes))
	s.settler.stop(s.committer.settle(s.scale.store(replies), s.settler))
	return replies
}
