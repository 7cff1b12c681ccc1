package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

const maxDB = 65535

// Databases is a choice of databases. The zero value leaves the choice to the caller.
type Databases struct {
	All  bool
	List []int // ascending
	// Implied means that nobody asked for All, so a database that is denied may be left out.
	Implied bool
}

// Chosen reports whether DB was said.
func (d Databases) Chosen() bool { return d.All || len(d.List) > 0 }

// Has reports whether db is among them.
func (d Databases) Has(db int) bool {
	_, found := slices.BinarySearch(d.List, db)
	return d.All || found
}

func parseDatabases(word string) (Databases, error) {
	if strings.EqualFold(word, "all") {
		return Databases{All: true}, nil
	}
	var list []int
	for part := range strings.SplitSeq(word, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := text.ParseCount(strings.TrimSpace(from), 0, maxDB)
		last, errLast := text.ParseCount(strings.TrimSpace(to), first, maxDB)
		if errFirst != nil || errLast != nil || len(list) > maxDB {
			return Databases{}, fmt.Errorf("%s is not a choice of databases such as 3, 0-3,7 or ALL", text.Brief(word))
		}
		for db := first; db <= last; db++ {
			list = append(list, int(db))
		}
	}
	slices.Sort(list)
	return Databases{List: slices.Compact(list)}, nil
}

// moduleType is the form that the server demands of a module's name for its type.
var moduleType = regexp.MustCompile(`^[A-Za-z0-9_-]{9}$`)

// typeAliases have that form, and are what people call the server's own types and encodings.
var typeAliases = map[string]string{
	"sortedset": "zset", "scoredset": "zset", "hashtable": "hash", "quicklist": "list", "arraylist": "list", "bitfields": "string",
}

// parseType reads the value of TYPE. It takes any module's type, because a wrong one selects nothing.
func parseType(word string) (string, error) {
	if i, err := text.OneOf("type", word, fact.Types); err == nil {
		return fact.Types[i], nil
	}
	meant := cmp.Or(typeAliases[strings.ToLower(word)], text.Slip(word, fact.Types))
	if meant == "" && moduleType.MatchString(word) {
		return word, nil
	}
	meant = cmp.Or(meant, text.Nearest(word, fact.Types))
	if meant != "" {
		return "", fmt.Errorf("unknown type %s; did you mean %s?", text.Brief(word), meant)
	}
	return "", fmt.Errorf("unknown type %s; use string, list, set, zset, hash, stream, or the nine characters that TYPE gives for a module's key", text.Brief(word))
}
