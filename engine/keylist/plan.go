package keylist

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// maxHead is several times the largest rule file.
const maxHead = 8 << 20

var errNoPlan = errors.New("this is not a plan, or its head is missing; redsweep exec --plan makes one, and --keys takes a plain list")

// ReadPlan returns a plan's head and its keys, which the caller closes.
func ReadPlan(file io.Reader) (*Head, *Spool, error) {
	var plan planReader
	keys, err := readNames(file, plan.line)
	if err != nil {
		return nil, nil, err
	}
	if !plan.sealed {
		keys.Close()
		return nil, nil, errNoPlan
	}
	return &plan.head, keys, nil
}

type planReader struct {
	head      Head
	headBytes int
	sealed    bool // the head has ended
}

func (p *planReader) line(line string) (name string, found bool, err error) {
	line = strings.TrimSpace(line)
	switch {
	case line[0] == '#':
		return "", false, nil
	case p.sealed:
		name, err = plannedName(line)
		return name, true, err
	}
	return "", false, p.field(line)
}

func (p *planReader) field(line string) error {
	first := p.headBytes == 0
	p.headBytes += len(line)
	words, err := text.Split(line)
	wellFormed := err == nil && len(words) >= 2
	switch {
	case first && (!wellFormed || words[0] != "plan"):
		return errNoPlan
	case first && words[1] != version:
		return fmt.Errorf("the plan has format %s, which this release does not know", text.Brief(words[1]))
	case first:
		return nil
	case !wellFormed || p.headBytes > maxHead:
		return errEdited
	case words[0] != "seal":
		return p.head.set(words[0], words[1:])
	case words[1] != p.head.Seal() || p.head.Upstream.Addresses == nil:
		return errEdited
	}
	p.sealed = true
	return nil
}

// plannedName insists on the comment. Without one, a line that was cut short or wrapped would name another key.
func plannedName(line string) (name string, err error) {
	var rest string
	if line[0] == '"' || line[0] == '\'' {
		name, rest, err = text.Unquote(line)
	} else if end := strings.IndexAny(line, " \t"); end >= 0 {
		name, rest = line[:end], line[end:]
	}
	switch {
	case err != nil:
		return "", err
	case !strings.HasPrefix(strings.TrimSpace(rest), "#"):
		return "", fmt.Errorf("%s is not a name followed by # and its comment; to spare a key, delete its whole line", text.Brief(line))
	case garbled(line[:len(line)-len(rest)]):
		return "", fmt.Errorf("the name %s is not in UTF-8 any more; save the plan as UTF-8", text.Brief(name))
	}
	return name, nil
}
