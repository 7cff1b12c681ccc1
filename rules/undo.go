package rules

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// Rewritten is why an undo leaves a key that the application has written since.
var Rewritten = Skip{Why: "it has been written again since, and an undo never overwrites; its record stays for a later undo"}

// undo puts back Key.Saved. A key that it selects and does not skip needs its record no more.
type undo struct{}

func (undo) traits() traits { return traits{harmless: true} }

func (undo) decide(j *Judge, k *Key) {
	switch {
	case !j.need(FactDeadline):
	case k.Gone:
		restoreKey(j, k)
	case k.Saved.Deleted:
		recogniseKey(j, k)
	default:
		restoreDeadline(j, k)
	}
}

func (k *Key) deadlineHasPassed() bool { return k.Saved.Before != NoTTL && k.Saved.Before <= k.Clock }

// hasDeadline allows for a server without PEXPIRETIME, which gives a deadline as a sum of two readings.
func (k *Key) hasDeadline(deadline int64) bool {
	if deadline == NoTTL || k.Deadline == NoTTL {
		return deadline == k.Deadline
	}
	return max(k.Deadline-deadline, deadline-k.Deadline) <= 2
}

func restoreKey(j *Judge, k *Key) {
	saved := k.Saved
	switch {
	case k.deadlineHasPassed():
		k.Note = Note{"left", "not restored, because the old deadline has passed"}
	case saved.Dump == "":
		k.Skip.Why = "it has expired or been deleted since its TTL was changed, and its value was not recorded"
	case !saved.Deleted && j.rule.Force&ForceGone == 0:
		k.Skip = Skip{ForceGone, "it has expired, or been evicted or deleted, since its TTL was changed; FORCE GONE restores it as it was when the job ran"}
	default:
		k.Edit.Op = OpRestore
	}
}

// recogniseKey tells a key that is back already from one that the application has written.
func recogniseKey(j *Judge, k *Key) {
	if !k.Saved.MayStand || !k.hasDeadline(k.Saved.Before) {
		k.Skip = Rewritten
		return
	}
	big, ok := j.isBig()
	switch {
	case !ok:
	case big && k.Size > 2*max(k.Saved.Size, int64(len(k.Saved.Dump))):
		k.Skip = Rewritten
	case j.need(FactDump) && digestOf(k.Dump) != digestOf(k.Saved.Dump):
		k.Skip = Rewritten
	}
}

func restoreDeadline(j *Judge, k *Key) {
	saved := k.Saved
	switch {
	case k.hasDeadline(saved.Before) && !k.hasDeadline(saved.After):
	case !k.hasDeadline(saved.After):
		k.Skip.Why = "its TTL is no longer the one that the job set"
	case k.deadlineHasPassed():
		k.Skip.Why = "its old deadline has passed, and an undo never deletes"
	case saved.Digest != "" && !isUnchanged(j, k):
		k.Skip = Rewritten
	case saved.Before == NoTTL:
		k.Edit = Edit{Op: OpPersist, Rests: FactDeadline}
	default:
		k.Edit = Edit{Op: OpExpireAt, Millis: saved.Before, Rests: FactDeadline}
	}
}

func isUnchanged(j *Judge, k *Key) bool {
	if !k.Saved.LengthOnly {
		digest, ok := j.digest()
		return ok && digest == k.Saved.Digest
	}
	if _, ok := j.length(); !ok || !k.Has(FactLength) {
		return false
	}
	if k.Type == "string" && k.Length <= bigBytes && !j.need(FactDump) {
		return false
	}
	return strconv.FormatUint(xxhash.Sum64String(k.Type+itoa(k.Length)+k.Dump), 16) == k.Saved.Digest
}
