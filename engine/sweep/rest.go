package sweep

import (
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

// Heat says whether a key is known to have been written lately.
type Heat uint8

// The heats.
const (
	Quiet Heat = iota
	// Hot keys get more looks. One that is set again and again, with its TTL in a second command, lacks that half of the time.
	Hot
	// Postponed keys are hot, and will be given again.
	Postponed
)

const (
	hotLooks, hotGap = 24, 10 * time.Millisecond
	// restBytes bounds the keys that one worker lets rest.
	restBytes = 3500 << 10
)

// needsAnotherLook reports whether the key's edit must wait. Applications write a key and its
// TTL in two commands, so a live rule acts on the lack of a TTL only if that holds at every look.
func needsAnotherLook(it *item) bool {
	return it.rule.Live && it.Has(fact.TTL) && it.TTL == fact.NoTTL && !it.state.isRipe()
}

// restsOnNewAbsence reports whether the key was selected for the lack of another, which has yet to hold for a second.
func restsOnNewAbsence(it *item) bool { return it.Absence != 0 && it.Absence != it.state.absence }

// spareTheGap keeps a live rule that shortens a TTL from giving one to a key that has just been set anew.
func spareTheGap(it *item) {
	if it.rule.Live && it.Edit.When == action.IfNoneOrLong && it.Has(fact.TTL) && it.TTL != fact.NoTTL {
		it.Edit.When = action.IfLong
	}
}

// rest is a key between two looks. Most are no more than a name, so that very many can rest at once.
type rest struct {
	name      string
	due       time.Duration // on the clock of its rests
	item      *item         // nil if nothing has happened to the key
	progress  *rules.Progress
	absence   uint64
	position  int32
	looksLeft int32
}

func (r *rest) bytes() int {
	const restSize, itemSize = 80, 768
	bytes := len(r.name) + restSize + r.progress.Bytes()
	if r.item != nil {
		bytes += itemSize
	}
	return bytes
}

// rests are the keys of one worker that wait for a look. A key that is due waits for those ahead of it in its line.
type rests struct {
	heat        func(name string) Heat
	route       *route
	dry         bool
	overlap     int    // by how many times its room shrinks, for other jobs like its own
	first, more []rest // for their second look, and for a later one
	bytes       int
}

func (r *rests) empty() bool { return len(r.first)+len(r.more) == 0 }

func (r *rests) full(crowding int) bool { return r.bytes > restBytes/max(crowding, r.overlap) }

func (r *rests) add(it *item) {
	one := rest{name: it.Name, item: it, progress: it.Progress, absence: it.state.absence}
	one.position, one.looksLeft = int32(it.rule.position), int32(it.state.looksLeft)
	line, wait := &r.first, it.state.wait
	it.Forget(false)
	if isUntouched(it) {
		one.item = nil
		r.route.recycle(it)
	} else {
		it.Lookups = nil // their room is a page's worth
	}
	if one.looksLeft > 0 {
		line, wait = &r.more, hotGap
	}
	one.due = time.Since(epoch) + wait
	*line = append(*line, one)
	r.bytes += one.bytes()
}

// isUntouched reports whether a rest holds all that there is to know of the key.
func isUntouched(it *item) bool {
	counted := it.forJob != account{} || it.forRule != account{}
	troubled := it.state.tries > 0 || it.state.doubt != noDoubt || it.Busy
	return !counted && !troubled && it.Pretend == fact.Pretend{} && !it.rule.Once
}

// soonest is the line with the next look. There must be one.
func (r *rests) soonest() *[]rest {
	if len(r.first) == 0 || len(r.more) > 0 && r.more[0].due < r.first[0].due {
		return &r.more
	}
	return &r.first
}

func (r *rests) untilDue() time.Duration { return (*r.soonest())[0].due - time.Since(epoch) }

// take ends the next rest, and returns its key.
func (r *rests) take() (it *item, looksLeft int) {
	line := r.soonest()
	one := (*line)[0]
	(*line)[0], *line = rest{}, (*line)[1:]
	r.bytes -= one.bytes()
	it = one.item
	if it == nil {
		it = r.route.newItem(one.name)
		it.rule = &r.route.stops[one.position]
		it.Progress, it.state.absence = one.progress, one.absence
	}
	return it, int(one.looksLeft)
}

// wake returns the next key that is due, or nil.
func (r *rests) wake() *item {
	for !r.empty() && r.untilDue() <= 0 {
		it, looksLeft := r.take()
		heat := Quiet
		if looksLeft == 0 && r.heat != nil {
			heat = r.heat(it.Name)
		}
		switch heat {
		case Postponed:
			r.route.advance(it, true)
			continue
		case Hot:
			looksLeft = hotLooks
		default:
			looksLeft = max(0, looksLeft-1)
		}
		it.state = it.state.after(keyEvent{woke, looksLeft})
		if it.rule.Lookups() != nil && !r.dry && !it.rule.DryRun {
			it.state = it.state.after(keyEvent{kind: needsWatch})
		}
		return it
	}
	return nil
}
