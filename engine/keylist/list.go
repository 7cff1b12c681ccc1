package keylist

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// ReadList reads one name a line. The caller closes the result.
func ReadList(file io.Reader) (*Spool, error) { return readNames(file, listedName) }

// listedName refuses a line that could mean two names, since a wrong guess would leave a key, or take another.
func listedName(line string) (name string, found bool, err error) {
	written, numbered := cutNumber(strings.TrimSpace(line))
	switch {
	case garbled(written):
		err = fmt.Errorf(`%s has a control character, or is not UTF-8; save the list as UTF-8, with one name a line, and write odd bytes as in "a\x00b"`, text.Brief(line))
	case strings.HasPrefix(written, `"`):
		name, err = quotedName(written)
	case numbered:
		err = fmt.Errorf("%s is numbered as by redis-cli, but no name in double quotes follows the number", text.Brief(line))
	case strings.TrimFunc(written, text.Unprintable) != line:
		err = fmt.Errorf("%s starts or ends with a space or an invisible character; remove that, or put the name in double quotes", text.Brief(line))
	case line == banner:
		err = errors.New("this is a plan; give it to redsweep apply")
	default:
		name = line
	}
	return name, true, err
}

// cutNumber takes off the "1) " that redis-cli writes before an item.
func cutNumber(line string) (rest string, found bool) {
	afterDigits := strings.TrimLeftFunc(line, func(r rune) bool { return '0' <= r && r <= '9' })
	rest, found = strings.CutPrefix(afterDigits, ") ")
	if !found || afterDigits == line {
		return line, false
	}
	return rest, true
}

func quotedName(written string) (string, error) {
	name, rest, err := text.Unquote(written)
	if err == nil && rest != "" {
		err = fmt.Errorf(`%s follows the closing quote; a line has one name, and a quote inside it is written \"`, text.Brief(rest))
	}
	return name, err
}
