// Package safeguard names the safeguards, and the reasons for which a selected key is left.
package safeguard

// Set is a set of safeguards.
type Set uint8

// The safeguards, in the order of the words that follow FORCE: a sweep's, and then an undo's.
const (
	All Set = 1 << iota
	Queues
	Groups
	Big
	Units
	Idle
	Again
	Gone
)

// Skip is a reason to leave a selected key. Keys with the same Why share a warning.
type Skip struct {
	Guard Set // the safeguard, if one is the cause
	Why   string
}

// KeptWriting leaves a key on which no guarded write gets through.
var KeptWriting = Skip{Why: "the application kept writing to it"}

// TooBig leaves a key on which a command would stall the server.
func TooBig(why string) Skip {
	return Skip{Big, why + ", and no short step exists; FORCE BIG accepts the stall"}
}
