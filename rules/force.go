package rules

import (
	"fmt"
	"strings"
)

// Force is a set of safeguards.
type Force uint8

// The safeguards, in the order of ForceWords and then of undoWords.
const (
	ForceAll Force = 1 << iota
	ForceQueues
	ForceGroups
	ForceBig
	ForceUnits
	ForceIdle
	ForceAgain
	ForceGone
)

// ForceWords are the words that may follow FORCE in a sweep.
var ForceWords = []string{"ALL", "QUEUES", "GROUPS", "BIG", "UNITS", "IDLE"}

var (
	undoWords  = []string{"AGAIN", "GONE"}
	spareWords = []string{"QUEUES", "GROUPS"}
)

// ParseForce reads one word of ForceWords.
func ParseForce(word string) (Force, error) {
	i, err := oneOf("safeguard", word, ForceWords)
	return 1 << i, err
}

func parseForce(p *parser, v []string) error {
	words, first := ForceWords, ForceAll
	if p.form == Undo {
		words, first = undoWords, ForceAgain
	}
	i, err := oneOf("safeguard", v[0], words)
	p.Force |= first << i
	v[0] = words[i]
	return err
}

func parseSpare(p *parser, v []string) error {
	i, err := oneOf("kind of key", v[0], spareWords)
	p.Spare |= ForceQueues << i
	v[0] = strings.ToUpper(v[0])
	return err
}

func (o *Options) checkSpare() error {
	for i, word := range spareWords {
		if o.Force&o.Spare&(ForceQueues<<i) != 0 {
			return fmt.Errorf("SPARE %s contradicts FORCE %[1]s", word)
		}
	}
	return nil
}
