package sweep

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// settler deals with what has become of a key: it counts it, and sends it on.
type settler struct {
	route    *route
	queues   *queues
	tally    *tally
	scale    *scale
	ledger   *ledger
	strategy *strategy
	server   *server
	hints    *source.Hints
	// fault ends the worker's turn, and its attempt.
	fault error
}

// stop keeps the first fault, unless a final one follows.
func (s *settler) stop(err error) {
	if err != nil && (s.fault == nil || upstream.Final(err) && !upstream.Final(s.fault)) {
		s.fault = err
	}
}

// move puts a key where an event leaves it.
func (s *settler) move(it *item, e keyEvent) {
	it.state = it.state.after(e)
	switch it.state.phase {
	case unwatched, watched:
		s.queues.push(it)
	case resting:
		s.queues.rests.add(it)
	case exhausted:
		if it.Busy || !it.MayGoUnwatched() {
			s.skip(it, safeguard.KeptWriting)
			return
		}
		it.Busy = true
		s.move(it, keyEvent{kind: steppedUnderWatch})
	case parked:
		s.route.park(it)
	}
}

// endRule counts a rule's last word on the key, and reports whether another rule wants it.
func (s *settler) endRule(it *item, verdict rules.Verdict, gone bool) bool {
	s.tally.conclude(it, verdict)
	s.strategy.note(it)
	trimmedOnPaper := it.Pretend.Removed > 0 && !it.rule.DryRun
	change := Change{it.Name, it.effects}
	more := s.route.advance(it, gone)
	if !more {
		s.tally.review.report(change)
	}
	if more && trimmedOnPaper {
		s.ledger.explain("the counts of a rule that comes after a trim of the same key are estimates")
	}
	return more
}

// finish is endRule for a selected key whose step is over.
func (s *settler) finish(it *item, gone bool) {
	if s.endRule(it, rules.Selected, gone) {
		s.queues.push(it)
	}
}

func (s *settler) skip(it *item, why safeguard.Skip) {
	it.Skip = why
	s.finish(it, false)
}

// spare counts a protected key, for its rule and every later one that selects it.
func (s *settler) spare(it *item) {
	s.tally.total.Protected++
	for at := it.rule.position; at >= 0; at = s.route.pass.Selecting(it.Name, at+1) {
		s.tally.byRule[at].Protected++
	}
	s.endRule(it, rules.Rejected, true)
}

// nextStep sends a big key round again.
func (s *settler) nextStep(it *item) {
	it.Advance()
	kind := stepped
	recorded := it.record != nil || it.rule.RecordsElements()
	if it.Then.Watched || it.state.phase == watched && recorded && !it.rule.LooksTwice() {
		kind = steppedUnderWatch
	}
	if it.record != nil {
		s.nextRecord(it)
	}
	if it.Then.Wait <= 0 {
		s.move(it, keyEvent{kind: kind})
		return
	}
	it.state = it.state.after(keyEvent{kind: kind})
	s.move(it, keyEvent{waits, int(it.Then.Wait)})
}

// answered deals with the count that one write gave.
func (s *settler) answered(items []*item, count int64) {
	for i, it := range items {
		// UNLINK does not say which keys were gone already. The count is right either way.
		if count == noCount || int64(i) < count {
			s.applied(it, count)
		} else {
			s.ineffective(it)
		}
	}
}

func (s *settler) applied(it *item, count int64) {
	e := &it.Edit
	s.tally.count(it, changed)
	s.tally.review.note(it)
	gone := e.Op == action.OpUnlink
	switch e.Op {
	case action.OpUnlink:
		s.tally.freed(it, s.scale.freed(it, 1))
	case action.OpTrim:
		if count == noCount {
			count = e.Elements
		}
		gone = e.Empties && count >= e.Elements
		s.tally.trimmed(it, count, gone)
		s.tally.freed(it, s.scale.freed(it, count))
	case action.OpPutBack:
		s.tally.trimmed(it, e.Elements, false)
	case action.OpExpire, action.OpExpireAt:
		s.server.warnOfEviction(s.ledger)
	}
	if it.More && !gone {
		s.nextStep(it)
	} else {
		s.finish(it, gone && !it.rule.DryRun)
	}
}

// ineffective handles a write that found nothing to do.
func (s *settler) ineffective(it *item) {
	switch e := &it.Edit; {
	case it.More:
		s.nextStep(it)
	case e.Blind && !e.Recheck:
		it.MissingTTL = false
		s.finish(it, false)
	case e.When != action.Always:
		it.ReadFirst = true
		s.move(it, keyEvent{kind: outdated})
	case e.Op == action.OpUnlink:
		// It was gone already, as when SCAN repeats a key that we have deleted.
		s.endRule(it, rules.Rejected, true)
	default:
		s.finish(it, false)
	}
}

// conflict handles a transaction that was aborted because one of that many watched keys had changed.
func (s *settler) conflict(items []*item, watchedKeys int) {
	s.strategy.noteConflict()
	for _, it := range items {
		s.move(it, keyEvent{conflict, watchedKeys})
	}
}

func (s *settler) refuseAll(items []*item, err error, writing bool) {
	for _, it := range items {
		s.refuse(it, err, len(items), writing)
	}
}

// refuse handles an error from a command that named sharing keys, this one among them.
func (s *settler) refuse(it *item, err error, sharing int, writing bool) {
	addr := s.server.node.Addr
	switch code := upstream.Code(err); {
	case errors.Is(err, errNeighbourLost), upstream.Redirected(err) && s.server.topology.Cluster:
		// The next round scans the node that it went to.
		s.server.redirected.Store(true)
		s.move(it, keyEvent{kind: unreachable})
	case upstream.Broken(err) && writing:
		s.stop(err)
		s.unanswered(it)
	case upstream.Passing(err):
		s.stop(err)
		s.move(it, keyEvent{kind: putOff})
	case code == "BUSYKEY", code == "WRONGTYPE" && it.Saved != nil:
		s.skip(it, action.Rewritten)
	case writing && it.Edit.When == action.IfSame && (code == "WRONGTYPE" || strings.Contains(err.Error(), "string type")):
		s.ineffective(it)
	case code == "WRONGTYPE":
		s.finish(it, false)
	case upstream.Absent(err) || upstream.Redirected(err) || code == "OOM" || code == "MISCONF" || code == "NOAUTH" || code == "WRONGPASS":
		s.fail(it, writing)
		s.stop(upstream.Finalf("%s refused: %w", addr, err))
	case sharing > 1:
		if code == "CROSSSLOT" {
			s.hints.OneSlot.Store(true) // some managed endpoints are clusters without saying so
		}
		s.move(it, keyEvent{crowded, sharing})
	default:
		s.ledger.remark("the server refused", text.Brief(err.Error()), it.Name, namesInWarning)
		s.ledger.lose(0, fmt.Errorf("%s refused the key %s: %w", addr, text.Brief(it.Name), err))
		s.fail(it, writing)
	}
}

// unanswered handles a write that may or may not have been made.
func (s *settler) unanswered(it *item) {
	if !it.rule.Idempotent() {
		s.ledger.remark("the outcome is unknown for", "the reply was lost, and the write is not safe to repeat", it.Name, namesInDoubt)
		s.ledger.lose(0, errors.New("a reply was lost, so the outcome is unknown for "+text.Brief(it.Name)+" and any other keys in the job's warnings"))
		it.forRule.claim, it.forJob.claim = spent, spent
		s.fail(it, true)
		return
	}
	if it.state.doubt == noDoubt {
		s.ledger.remark("lost the reply for", "they may have been changed already, and are checked again", it.Name, namesInWarning)
		it.owed = changed | ttlCounters(it)
	}
	if it.Saved != nil {
		it.Saved.MayStand = true
	}
	it.ReadFirst = true
	if it.More {
		s.move(it, keyEvent{kind: stepReplyLost})
	} else {
		s.move(it, keyEvent{kind: replyLost})
	}
}

// fail counts an error, and spares the key the later rules.
func (s *settler) fail(it *item, writing bool) {
	if writing {
		s.tally.count(it, matched)
		s.tally.add(it, Counts{Errors: 1})
	} else {
		s.tally.add(it, Counts{Errors: 1, ReadErrors: 1})
	}
	s.route.advance(it, true)
}
