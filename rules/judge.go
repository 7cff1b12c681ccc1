package rules

import (
	"time"

	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/queue"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// Verdict is what the judge makes of a key.
type Verdict uint8

// The verdicts.
const (
	Waiting   Verdict = iota // fetch Key.Want and ask again
	Rejected                 // the key is not selected
	Undecided                // the filter could not be evaluated
	Selected                 // see Key.Decision
)

// Judge decides keys, one at a time. Each goroutine needs its own.
type Judge struct {
	Can fact.Abilities
	// WriteFirst allows a TTL edit without reading the TTL.
	WriteFirst bool
	// Dry means that nothing will be written, and Guarded that the facts are read under WATCH.
	Dry, Guarded bool
	// Trial means that the keys are looked at only for their units and lookups.
	Trial bool
	// MayTouch means that a key which is about to change may be read, though that resets its idle time.
	MayTouch   bool
	BackupKeep time.Duration
	// Preview has the first step that a dry run would trim from a key name a few of its elements, in Decision.Removed.
	Preview bool
	// Crowded means that keys hold too much between their steps. Clock is a steady one, for rules that look twice.
	Crowded bool
	Clock   func() time.Duration

	queues  queue.Finder
	inquiry fact.Inquiry // kept here so that a decision allocates nothing
}

// Decide judges a key whose name the rule selects, from the facts read so far.
func (j *Judge) Decide(r *Rule, k *Key) Verdict {
	j.begin(r, k)
	verdict := j.filter(r, k)
	if verdict == Selected && k.Skip.Why == "" {
		verdict = j.act(r, k)
	}
	if k.Want != 0 {
		return Waiting
	}
	k.Looks = j.inquiry.Looks
	return verdict
}

// begin clears the last decision. It sets the inquiry field by field, which is much faster than a literal's copy.
func (j *Judge) begin(r *Rule, k *Key) {
	k.Decision = action.Decision{}
	k.Want, k.More, k.Spared, k.Queue = 0, false, false, ""
	k.Absence = 0
	q := &j.inquiry
	*q = fact.Inquiry{}
	q.Name, q.DB, q.Facts = k.Name, k.DB, &k.Facts
	q.Can, q.Force, q.Pretend, q.Around = j.Can, r.Force, k.Pretend, r.around
	if k.Begun() {
		q.Start = &k.Progress.start
	}
}

// ForgetNeighbours has the judge look again at what it has learnt of other keys.
func (j *Judge) ForgetNeighbours() { j.queues.Forget() }

func (j *Judge) filter(r *Rule, k *Key) Verdict {
	facts := j.inquiry.Reader()
	if k.Gone && k.Saved == nil {
		return Rejected
	}
	if r.Type != "" {
		if !facts.Need(fact.Type) {
			return Waiting
		}
		if k.Type != r.Type {
			return Rejected
		}
	}
	// Other reads reset the idle time, so it comes first.
	if r.Uses(fact.Idle) && r.Touches() && !k.Begun() && !facts.Unguarded().Need(fact.Idle) {
		return Waiting
	}
	if r.where == nil {
		return Selected
	}
	yes, known := r.where.Test(facts, expr.Element{})
	k.Skip, k.Absence = j.inquiry.Skip, facts.Absence()
	switch {
	case k.Want != 0:
		return Waiting
	case yes || k.Skip.Why != "":
	case k.Begun():
		k.Skip.Why = "the filter stopped being true part of the way through the key"
	case known:
		return Rejected
	default:
		return Undecided
	}
	return Selected
}

// act has the action decide a key that has passed the filter, and takes the last looks at one that is about to change.
func (j *Judge) act(r *Rule, k *Key) Verdict {
	turn := action.Turn{Blind: j.mayWriteBlind(r, k), Trial: j.Trial, Saved: k.Saved, Dry: j.Dry || r.DryRun}
	if k.Begun() {
		turn.Cursor = k.Progress.cursor
	}
	if r.Trims() {
		turn.Recall = j.recall(r, k, turn.Dry)
		turn.Busy, turn.Crowded = k.Busy, j.Crowded
	}
	if r.LooksTwice() {
		turn.Now = j.Clock()
	}
	k.Decision = r.action.Decide(j.inquiry.Reader(), turn)
	switch {
	case k.Want != 0:
		return Waiting
	case j.inquiry.Skip.Why != "":
		k.Decision = action.Decision{Skip: j.inquiry.Skip, Unjudged: k.Unjudged}
	case k.Unknown:
		return Undecided
	case !r.Writes():
		k.Queue = j.framework(r, k)
	case k.Busy && j.Guarded && k.Edit.Op != action.OpNone && !j.safeUnwatched(k):
		k.Decision = action.Decision{Skip: safeguard.KeptWriting}
	case k.Edit.Op != action.OpNone:
		j.protect(r, k)
	}
	if turn.Recall == action.RecallFew && k.Inverse != nil {
		k.Removed = k.Inverse.Preview()
	}
	if k.Skip.Guard&r.Spare != 0 {
		k.Skip, k.Spared = safeguard.Skip{}, true
	}
	k.More, k.rests = k.Next != nil, j.inquiry.Rests
	if k.Edit.Op == action.OpNone || k.Want != 0 {
		return Selected
	}
	k.Edit.Rests |= k.rests
	if j.mayDeleteIfSame(k) {
		k.Edit.When = action.IfSame
	}
	if k.rests&fact.Idle != 0 && j.sharesIdleTime(k) {
		return Undecided
	}
	return Selected
}

// mayDeleteIfSame reports whether the server can check all that a DEL rests on. That sends the value back, so it must be short.
func (j *Judge) mayDeleteIfSame(k *Key) bool {
	const longValue = 1 << 10
	return j.Can.DeleteIfSame && !j.Guarded && k.Edit.Op == action.OpUnlink &&
		k.Edit.Rests&^fact.Type == fact.Value && k.Has(fact.Value) && len(k.Value) <= longValue
}

// recall says how much a trim must find out about what it removes.
func (j *Judge) recall(r *Rule, k *Key, dry bool) action.Recall {
	switch {
	case dry && j.Preview && k.Pretend.Removed == 0: // after that, the ranks are no longer the server's
		return action.RecallFew
	case !dry && r.Backup && j.Guarded:
		j.inquiry.Reader().Unguarded().Need(fact.Deadline) // with the first reads, to save a round trip
		return action.RecallAll
	}
	return action.RecallNone
}

// safeUnwatched reports whether the edit has a way to do without WATCH, and rests on nothing that would need it.
func (j *Judge) safeUnwatched(k *Key) bool {
	return k.MayGoUnwatched() && j.inquiry.Rests&^(fact.Type|fact.Others) == 0
}

// mayWriteBlind reports whether a TTL edit may go out without the TTL having been read.
func (j *Judge) mayWriteBlind(r *Rule, k *Key) bool {
	return j.WriteFirst && j.Can.Conditions && !k.ReadFirst && j.inquiry.Rests&^fact.Type == 0 &&
		!k.Fetched(fact.TTL) && !r.Backup && !r.DryRun
}

// protect spares a queue, and prepares the backup.
func (j *Judge) protect(r *Rule, k *Key) {
	framework := ""
	if k.Saved == nil && r.sparesQueues(k.Name) {
		framework = j.framework(r, k)
	}
	switch {
	case k.Want != 0:
	case framework != "" && k.Edit.Blind:
		// It is spared only if it would have changed.
		k.ReadFirst = true
		k.Want = fact.TTL
	case framework != "":
		why := "a wildcard met the queue keys of " + framework + "; SPARE QUEUES says that you expect them, and FORCE QUEUES includes them"
		k.Decision = action.Decision{Skip: safeguard.Skip{Guard: safeguard.Queues, Why: why}}
	case r.Backup:
		backup := action.Backup{Keep: j.BackupKeep, Guarded: j.Guarded, Dry: j.Dry || r.DryRun, ValueSaved: k.ValueSaved}
		backup.Prepare(j.inquiry.Reader(), &k.Decision)
	}
}

// framework names the job framework whose work the key holds, or is "". A key does not become a queue, so it needs no guard.
func (j *Judge) framework(r *Rule, k *Key) string {
	if k.noQueue {
		return ""
	}
	framework, certain := j.queues.Framework(j.inquiry.Reader().Unguarded(), j.MayTouch && !r.DryRun)
	if certain {
		k.Want = 0 // no other answer matters
		k.noQueue = framework == ""
	}
	return framework
}

// sharesIdleTime finds small integers, which some servers keep as one object with one idle time for all.
func (j *Judge) sharesIdleTime(k *Key) bool {
	mayBeString := !k.Has(fact.Type) || k.Type == "string"
	return mayBeString && j.inquiry.Reader().Need(fact.Shared) && k.Shared
}
