package rules

import (
	"slices"
	"time"

	"github.com/expr-lang/expr/vm"
)

// A value is first read up to smallValue bytes, so that a page of keys stays small.
// A longer one is read again at greater lengths up to bigBytes, which is also the most that BACKUP dumps.
const (
	smallValue  = 16 << 10
	valueGrowth = 8
	bigBytes    = 1 << 20
)

// Judge decides keys, one at a time. Each goroutine needs its own.
type Judge struct {
	Can Abilities
	// WriteFirst allows a TTL edit without reading the TTL.
	WriteFirst bool
	// Dry means that nothing will be written, and Guarded that the facts are read under WATCH.
	Dry, Guarded bool
	// Trial means that the keys are looked at only for their units.
	Trial bool
	// MayTouch means that a key which is about to change may be read, though that resets its idle time.
	MayTouch   bool
	BackupKeep time.Duration

	bullQueues map[string]bool // by <prefix>:<queue>
	readings   []reading       // of the comparisons under way
	vm         vm.VM
	rule       *Rule
	key        *Key
	unknown    bool // an expression asked for something that is not there
	element    element
}

// Decide judges a key whose name the rule selects, from the facts read so far.
func (j *Judge) Decide(r *Rule, k *Key) Verdict {
	j.rule, j.key, j.unknown = r, k, false
	k.Want, k.used, k.Outcome = 0, 0, Outcome{}
	if k.Progress == nil {
		k.Progress = &unbegun
	}
	verdict := j.filter(r, k)
	if verdict != Selected || k.Skip.Why != "" {
		return verdict
	}
	r.action.decide(j, k)
	if k.Edit.Op != OpNone && k.Want == 0 {
		k.Edit.Rests |= k.filterUsed
		j.safeguard(r, k)
	}
	if k.Skip.Guard&r.Spare != 0 {
		k.Skip, k.Spared = Skip{}, true
	}
	switch {
	case k.Want != 0:
		return Waiting
	case j.unknown && k.Skip.Why == "":
		return Undecided
	case k.Edit.Op != OpNone && k.used&FactIdle != 0:
		return j.trustIdle(k)
	}
	return Selected
}

// safeguard takes the last looks at a key that is about to change.
func (j *Judge) safeguard(r *Rule, k *Key) {
	if k.Saved == nil && r.sparesQueues(k.Name) {
		framework, certain := j.queue()
		switch {
		case !certain:
			return
		case framework != "" && k.Edit.Blind:
			// It is spared only if it would have changed.
			k.ReadFirst = true
			j.need(FactTTL)
			return
		case framework != "":
			k.Outcome = Outcome{Skip: queueSkip(framework)}
			return
		}
	}
	if r.Backup {
		j.backup(k)
	}
}

func (j *Judge) filter(r *Rule, k *Key) Verdict {
	if k.Gone && k.Saved == nil {
		return Rejected
	}
	if r.Type != "" {
		if !j.need(FactType) {
			return Waiting
		}
		if k.Type != r.Type {
			return Rejected
		}
	}
	// Other reads reset the idle time, so it comes first.
	if r.Uses(FactIdle) && r.Touches() && k.have&FactIdle == 0 && k.Progress.Steps == 0 {
		k.Want = FactIdle
		return Waiting
	}
	if r.where == nil {
		return Selected
	}
	yes, known := j.test(r.where)
	k.filterUsed = k.used
	switch {
	case k.Want != 0:
		return Waiting
	case k.Skip.Why != "":
	case k.Progress.Steps > 0 && (!known || !yes):
		k.Skip.Why = "the filter stopped being true part of the way through the key"
	case !known:
		return Undecided
	case !yes:
		return Rejected
	}
	return Selected
}

// trustIdle rules out small integers, which some servers keep as one object with one idle time for all.
func (j *Judge) trustIdle(k *Key) Verdict {
	switch {
	case k.Has(FactType) && k.Type != "string":
	case !j.need(FactShared):
		return Waiting
	case k.Shared:
		return Undecided
	}
	return Selected
}

// need asks for facts, and reports whether they have all been fetched.
func (j *Judge) need(facts Fact) bool {
	k := j.key
	k.used |= facts
	k.Want |= facts &^ k.have
	return k.have&facts == facts
}

func (j *Judge) ttl() (int64, bool) {
	if k := j.key; k.Pretend.HasTTL {
		return k.Pretend.TTL, true
	}
	return j.key.TTL, j.need(FactTTL)
}

// length is 0 for a key that has none.
func (j *Judge) length() (int64, bool) {
	ok := j.need(FactType) && j.need(FactLength)
	return max(0, j.key.Length-j.key.Pretend.Removed), ok
}

// value returns false while the value is unread, and if it is too big to read.
func (j *Judge) value() (string, bool) {
	k := j.key
	if k.ValueMax == 0 && k.have&FactValue == 0 {
		k.ValueMax = smallValue
	}
	if !j.need(FactValue) {
		return "", false
	}
	if k.ValueMax == 0 || int64(len(k.Value)) <= k.ValueMax {
		// The read cannot tell an empty string from a key that has just gone.
		return k.Value, k.Value != "" || j.need(FactType)
	}
	if k.ValueMax == bigBytes && j.tooBig("its value is over 1 MB") {
		return "", false
	}
	if k.ValueMax *= valueGrowth; k.ValueMax > bigBytes {
		k.ValueMax = 0
	}
	k.have, k.Want, k.Value = k.have&^FactValue, k.Want|FactValue, ""
	return "", false
}

// read asks for the reply to a command on the key. Several may be asked for before any is looked at.
func (j *Judge) read(weight int64, args ...string) (Reply, bool) {
	return j.ask(Read{Args: args, Weight: int(weight)})
}

func (j *Judge) ask(read Read) (Reply, bool) {
	k := j.key
	k.used |= FactRead
	at := slices.IndexFunc(k.Reads, func(r Read) bool { return slices.Equal(r.Args, read.Args) })
	if at >= 0 && k.Reads[at].Done {
		return k.Reads[at].Reply, true
	}
	if at < 0 {
		k.Reads = append(k.Reads, Read{Args: slices.Clone(read.Args), Weight: read.Weight, Optional: read.Optional, Elsewhere: read.Elsewhere})
	}
	k.Want |= FactRead
	return Reply{}, false
}

// tooBig skips the key and returns true, unless FORCE BIG was said.
func (j *Judge) tooBig(why string) bool {
	if j.rule.Force&ForceBig != 0 {
		return false
	}
	j.key.Edit, j.key.Skip = Edit{}, bigSkip(why)
	return true
}

func bigSkip(why string) Skip {
	return Skip{ForceBig, why + ", and no short step exists; FORCE BIG accepts the stall"}
}
