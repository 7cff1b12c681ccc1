package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the valid name closest to word, ignoring case, or "" if none is close.
func Nearest(word string, valid []string) string {
	if len(word) > 64 {
		return ""
	}
	best, least := "", max(2, len(word)/2)+1
	for _, name := range valid {
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(name))
		if d < least && d < len(name) {
			best, least = name, d
		}
	}
	return best
}

// Unknown is the error for a word that is not among the valid ones of its kind.
func Unknown(kind, word string, valid []string) error {
	if near := Nearest(word, valid); near != "" {
		return fmt.Errorf("unknown %s %s; did you mean %s?", kind, Brief(word), near)
	}
	if len(valid) == 0 || len(valid) > 16 {
		return fmt.Errorf("unknown %s %s", kind, Brief(word))
	}
	return fmt.Errorf("unknown %s %s; use one of %s", kind, Brief(word), strings.Join(valid, ", "))
}

// Slip returns the one valid name that word misses by a slip of the finger, or "": it has the
// same first letter, and is one edit or one swap of neighbours away.
func Slip(word string, valid []string) string {
	found := ""
	for _, name := range valid {
		if !slipped(strings.ToLower(word), strings.ToLower(name)) {
			continue
		}
		if found != "" {
			return "" // DEY is as near to DEL as to DRY
		}
		found = name
	}
	return found
}

func slipped(word, name string) bool {
	same := 0
	for same < min(len(word), len(name)) && word[same] == name[same] {
		same++
	}
	if same == 0 || len(word) > len(name)+1 {
		return false
	}
	word, name = word[same:], name[same:]
	swapped := len(word) >= 2 && word[1:2]+word[:1]+word[2:] == name
	return swapped || levenshtein.ComputeDistance(word, name) <= 1
}

// UnknownWord is Unknown for words that decide what a sweep changes. One that only looks like
// ours, as XDEL does like DEL, may ask for far less, so only a slip gets a hint.
func UnknownWord(kind, word string, valid []string) error {
	if meant := Slip(word, valid); meant != "" {
		return fmt.Errorf("unknown %s %s; did you mean %s?", kind, Brief(word), meant)
	}
	return fmt.Errorf("unknown %s %s; use one of %s", kind, Brief(word), strings.Join(valid, ", "))
}

// OneOf returns the position of word among the valid ones, ignoring case.
func OneOf(kind, word string, valid []string) (int, error) {
	i := slices.IndexFunc(valid, func(name string) bool { return strings.EqualFold(name, word) })
	if i < 0 {
		return 0, UnknownWord(kind, word, valid)
	}
	return i, nil
}
