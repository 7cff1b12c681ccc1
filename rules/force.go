package rules

import (
	"fmt"
	"strings"

	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// ForceWords are the words that may follow FORCE in a sweep.
var ForceWords = []string{"ALL", "QUEUES", "GROUPS", "BIG", "UNITS", "IDLE", "ORPHANS"}

var (
	undoWords  = []string{"AGAIN", "GONE"}
	spareWords = []string{"QUEUES", "GROUPS"}
)

// ParseForce reads one word of ForceWords.
func ParseForce(word string) (safeguard.Set, error) {
	i, err := text.OneOf("safeguard", word, ForceWords)
	return 1 << i, err
}

func parseForce(p *parser, v []string) error {
	words, first := ForceWords, safeguard.All
	if p.rule.form == Undo {
		words, first = undoWords, safeguard.Again
	}
	i, err := text.OneOf("safeguard", v[0], words)
	p.rule.Force |= first << i
	v[0] = words[i]
	return err
}

func parseSpare(p *parser, v []string) error {
	i, err := text.OneOf("kind of key", v[0], spareWords)
	p.rule.Spare |= safeguard.Queues << i
	v[0] = strings.ToUpper(v[0])
	return err
}

func (o *Options) checkSpare() error {
	for i, word := range spareWords {
		if o.Force&o.Spare&(safeguard.Queues<<i) != 0 {
			return fmt.Errorf("SPARE %s contradicts FORCE %[1]s", word)
		}
	}
	return nil
}
