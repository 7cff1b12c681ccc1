package sweep

// maxTries is how often a key that keeps changing is decided again.
const maxTries = 8

// keyState is where a key stands under its current rule. Only after changes it.
type keyState struct {
	phase phase
	doubt doubt
	tries int // that the application has spoilt
	// company is the most keys that it may share a step with, and rounds how many reads it needs under WATCH. Zero is unknown.
	company, rounds int
	// rested means that it has lacked a TTL at an earlier look, and looksLeft how many must follow this one.
	rested    bool
	looksLeft int
}

func (s keyState) isRipe() bool { return s.rested && s.looksLeft == 0 }

type phase uint8

const (
	unwatched phase = iota // it waits for a step, or is in one
	watched                // the same, under WATCH
	resting                // it waits for another look
	exhausted              // the application keeps writing to it
	parked                 // it waits for a pass that can reach it
)

// doubt is what a lost reply has left open.
type doubt uint8

const (
	noDoubt   doubt = iota
	lostWrite       // a repeatable write may have been made
	lostStep        // and that was one of several steps
)

// keyEvent is something that has happened to a key. n is explained at the kinds that have one.
type keyEvent struct {
	kind keyEventKind
	n    int
}

type keyEventKind uint8

const (
	putOff       keyEventKind = iota
	needsWatch                // n is its company
	needsReading              // n rounds in all
	stepped
	steppedUnderWatch // and the next step needs it too
	lackedTTL
	woke     // with n looks to follow the next
	outdated // a write found that its condition no longer held
	conflict // a transaction over n keys was aborted
	crowded  // a command that named n keys was refused
	replyLost
	stepReplyLost
	unreachable
	recalled
	nextRule
)

// after is the state that an event leads to.
func (s keyState) after(e keyEvent) keyState {
	switch e.kind {
	case needsWatch:
		s.phase = watched
		s.company = max(s.company, e.n)
	case needsReading:
		s.rounds = e.n
	case stepped:
		// What the first step rested on does not bind the next.
		return keyState{doubt: s.doubt, rested: s.rested}
	case steppedUnderWatch:
		return keyState{phase: watched, doubt: s.doubt, rested: s.rested}
	case lackedTTL:
		s.phase = resting
	case woke:
		s.phase, s.rested, s.looksLeft = unwatched, true, e.n
	case conflict, crowded:
		// Smaller and smaller groups single out the key that is the cause.
		if e.n > 1 {
			s.company = max(1, e.n/4)
			break
		}
		fallthrough
	case outdated:
		s.tries++
		if s.tries >= maxTries {
			s.phase = exhausted
		}
	case replyLost:
		s.doubt = max(s.doubt, lostWrite)
	case stepReplyLost:
		s.doubt = lostStep
	case unreachable:
		s.phase = parked
	case recalled:
		s.phase, s.rested, s.looksLeft = unwatched, false, 0
	case nextRule:
		return keyState{}
	}
	return s
}

// shardState is where a shard stands. Only after changes it.
type shardState uint8

const (
	unbegun shardState = iota
	sweeping
	swept     // its passes are finished
	doubted   // and then it met a fault, so time has passed since the round's look at the topology
	confirmed // a later look found the server unchanged
	retired   // its node is no longer a primary
	failed
)

type shardEvent uint8

const (
	startedOver shardEvent = iota
	finishedPasses
	foundUnchanged
	faulted
	replaced
	gaveUp
)

// after is the state that an event leads to.
func (s shardState) after(e shardEvent) shardState {
	finished := s == swept || s == confirmed
	switch {
	case e == startedOver:
		return sweeping
	case e == replaced:
		return retired
	case e == gaveUp:
		return failed
	case e == finishedPasses, e == foundUnchanged && s == doubted:
		return swept
	case e == foundUnchanged && finished:
		return confirmed
	case e == faulted && finished:
		return doubted
	}
	return s
}
