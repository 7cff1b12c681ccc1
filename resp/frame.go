package resp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/rules"
)

// refusal is an error reply after which the connection is closed. It never
// quotes the input, which may hold a password.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errMalformed refusal = "ERR Protocol error: expected an array of bulk strings"
	errQuotes    refusal = "ERR Protocol error: unbalanced quotes in request"
)

var errLongLine = refusal(fmt.Sprintf("ERR Protocol error: an inline command may have up to %d bytes", BufferBytes))

// bounds are the limits on one command.
type bounds struct {
	bytes, words int
	passed       refusal
}

var (
	commandBounds = bounds{MaxCommandBytes, MaxCommandWords, refusal(fmt.Sprintf(
		"ERR Protocol error: a command may have up to %d bytes and %d words; split it up", MaxCommandBytes, MaxCommandWords))}
	loginBounds = bounds{MaxLoginBytes, MaxLoginWords, refusal(fmt.Sprintf(
		"NOAUTH Authentication required. Until then a command may have up to %d bytes and %d words", MaxLoginBytes, MaxLoginWords))}
)

// framer stands between the socket and redcon's parser, which trusts every
// length that it reads: only whole commands within bounds reach it. Commands
// are framed one at a time, so an AUTH lifts the bounds for the very next one.
type framer struct {
	in     *bufio.Reader
	bounds *bounds
	frame  []byte
	args   [][]byte
}

// next returns the words of the next command, or none for an empty one.
func (f *framer) next(b *bounds) ([]string, error) {
	if cap(f.frame) > BufferBytes {
		f.frame, f.args = nil, nil // an idle client keeps nothing of a large command
	}
	f.bounds, f.frame = b, f.frame[:0]
	line, err := f.line()
	switch {
	case err != nil:
		return nil, err
	case line[0] != '*':
		return f.inline(line)
	}
	count, err := f.length('*', line, b.words)
	for ; count > 0 && err == nil; count-- {
		err = f.bulk()
	}
	if err != nil {
		return nil, err
	}
	var whole bool
	if whole, f.args, _, _, err = redcon.ReadNextCommand(f.frame, f.args); err != nil || !whole {
		return nil, errMalformed
	}
	words := make([]string, len(f.args))
	for i, arg := range f.args {
		words[i] = string(arg)
	}
	return words, nil
}

// inline splits a line as redis-cli does. redcon drops backslashes between
// single quotes, which would widen the glob 'a\*' to a*.
func (f *framer) inline(line []byte) ([]string, error) {
	words, err := rules.Split(string(line))
	switch {
	case err != nil:
		return nil, errQuotes
	case len(words) > f.bounds.words:
		return nil, f.bounds.passed
	}
	return words, nil
}

// line adds a line, with its ending, to the frame and returns it.
func (f *framer) line() ([]byte, error) {
	line, err := f.in.ReadSlice('\n')
	f.frame = append(f.frame, line...)
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return nil, errLongLine
	case len(f.frame) > f.bounds.bytes:
		return nil, f.bounds.passed
	}
	return line, err
}

// length reads a line such as "$5\r\n".
func (f *framer) length(mark byte, line []byte, most int) (int, error) {
	digits, ended := bytes.CutSuffix(line[1:], []byte("\r\n"))
	n, err := strconv.Atoi(string(digits))
	switch {
	case line[0] != mark || !ended || err != nil || n < 0:
		return 0, errMalformed
	case n > most:
		return 0, f.bounds.passed
	}
	return n, nil
}

// bulk adds a bulk string to the frame, which grows only by what has arrived.
func (f *framer) bulk() error {
	line, err := f.line()
	if err != nil {
		return err
	}
	size, err := f.length('$', line, f.bounds.bytes-len(f.frame)-len("\r\n"))
	for left := size + len("\r\n"); left > 0 && err == nil; {
		var part []byte
		part, err = f.in.Peek(min(left, f.in.Size()))
		f.frame = append(f.frame, part...)
		_, _ = f.in.Discard(len(part)) // cannot fail for what Peek has buffered
		left -= len(part)
	}
	return err
}
