package rules

// Force is a set of safeguards.
type Force uint8

// The safeguards, in the order of ForceWords.
const (
	ForceAll Force = 1 << iota
	ForceQueues
	ForceGroups
	ForceBig
	ForceUnits
	ForceIdle
)

// ForceWords are the words that may follow FORCE.
var ForceWords = []string{"ALL", "QUEUES", "GROUPS", "BIG", "UNITS", "IDLE"}

// ParseForce reads one word of ForceWords.
func ParseForce(word string) (Force, error) {
	i, err := oneOf("safeguard", word, ForceWords)
	return 1 << i, err
}
