// Package keylist reads lists of names, and writes and reads plans. docs/review.md has their formats.
// A file is checked to its end and copied to a Spool before any of its names is used.
package keylist

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLine = 8 << 20

var errLongLine = fmt.Errorf("a line may have at most %d MB", maxLine>>20)

// lineReader returns the name that a line gives, if it gives one. No line that it gets is blank.
type lineReader func(line string) (name string, found bool, err error)

// readNames spools the names in a file's lines.
func readNames(file io.Reader, read lineReader) (*Spool, error) {
	names, err := newSpool("")
	if err != nil {
		return nil, fmt.Errorf("the names need a temporary file; set TMPDIR to a folder that can be written: %w", err)
	}
	err = eachName(file, read, func(name string) error { return names.add(name, name) })
	if err == nil {
		err = names.finish()
	}
	if err != nil {
		names.Close()
		return nil, err
	}
	return names, nil
}

func eachName(file io.Reader, read lineReader, use func(name string) error) error {
	lines := bufio.NewScanner(transform.NewReader(file, encoding.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := lines.Text()
		trimmed := strings.TrimSpace(line)
		if trimmed == "" {
			continue
		}
		if strings.IndexByte(trimmed, '\r') >= 0 {
			return fmt.Errorf("line %d: a CR stands alone; save the file with LF or CRLF at the ends of lines", number)
		}
		name, found, err := read(line)
		if found && err == nil {
			err = use(name)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: %w", number, errLongLine)
	}
	return lines.Err()
}

// garbled reports whether a name, as written, shows the signs of another encoding, of columns or of joined files.
func garbled(written string) bool {
	const byteOrderMark = '\ufeff'
	for _, r := range written {
		if unicode.IsControl(r) || r == utf8.RuneError || r == byteOrderMark {
			return true
		}
	}
	return false
}
