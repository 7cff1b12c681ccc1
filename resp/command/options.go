package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

func wholeNumber(name, written string, least, most int64) (int64, error) {
	n, err := text.ParseCount(written, least, most)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return n, nil
}

// eachOption reads keywords, each at most once, by their syntax: "REFRESH", "LIMIT offset count".
func eachOption(args, syntaxes []string, use func(keyword string, values []string) error) error {
	keyword := func(syntax string) string {
		word, _, _ := strings.Cut(syntax, " ")
		return word
	}
	for seen := 0; len(args) > 0; {
		i := slices.IndexFunc(syntaxes, func(syntax string) bool { return strings.EqualFold(keyword(syntax), args[0]) })
		if i < 0 {
			var valid []string
			for _, syntax := range syntaxes {
				valid = append(valid, keyword(syntax))
			}
			return text.Unknown("keyword", args[0], valid)
		}
		words := 1 + strings.Count(syntaxes[i], " ")
		if seen&(1<<i) != 0 {
			return fmt.Errorf("%s is given twice", keyword(syntaxes[i]))
		}
		if len(args) < words {
			return fmt.Errorf("a value is missing; write %s", syntaxes[i])
		}
		if err := use(keyword(syntaxes[i]), args[1:words]); err != nil {
			return err
		}
		seen, args = seen|1<<i, args[words:]
	}
	return nil
}
