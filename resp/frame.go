package resp

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
	"github.com/tidwall/redcon"
)

// refusal is an error reply after which the connection is closed. It never
// quotes the input, which may hold a password.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errMalformed refusal = "ERR Protocol error: expected an array of bulk strings"
	errQuotes    refusal = "ERR Protocol error: unbalanced quotes in request"
)

var errLongLine = refusal(fmt.Sprintf("ERR Protocol error: an inline command may have up to %d bytes", bufferBytes))

// bounds are the limits on one command.
type bounds struct {
	bytes, words int
	passed       refusal
}

var (
	commandBounds = bounds{maxCommandBytes, maxCommandWords, refusal(fmt.Sprintf(
		"ERR Protocol error: a command may have up to %d bytes and %d words; split it up", maxCommandBytes, maxCommandWords))}
	loginBounds = bounds{maxLoginBytes, maxLoginWords, refusal(fmt.Sprintf(
		"NOAUTH Authentication required. Until then a command may have up to %d bytes and %d words", maxLoginBytes, maxLoginWords))}
)

// framer cuts a client's input into whole commands within bounds.
type framer struct {
	buffer []byte
	in     []byte // the part of buffer that has not been taken

	// Of the first command of in:
	end   int // where the last word whose length is known ends
	words int
	left  int // words whose length is not known yet
}

// fill reads once, up to most bytes. Beyond that, the buffer grows only by what has arrived.
func (f *framer) fill(from io.Reader, most int) error {
	size := most
	for size <= len(f.in) {
		size *= 2
	}
	if size != len(f.buffer) {
		f.buffer = make([]byte, size)
	}
	kept := copy(f.buffer, f.in)
	n, err := from.Read(f.buffer[kept:min(size, kept+most)])
	f.in = f.buffer[:kept+n]
	if n > 0 {
		return nil // the next read repeats any error
	}
	return err
}

// peek returns the first command, or nil if some of it is still to come.
func (f *framer) peek(b *bounds) ([]byte, error) {
	for f.end <= len(f.in) {
		if f.words > 0 && string(f.in[f.end-2:f.end]) != "\r\n" {
			return nil, errMalformed
		}
		if f.end > 0 && f.left == 0 {
			return f.in[:f.end], nil
		}
		rest := f.in[f.end:]
		most := min(bufferBytes, b.bytes-f.end)
		line := rest[:bytes.IndexByte(rest[:min(len(rest), most)], '\n')+1]
		switch {
		case len(line) == 0 && len(rest) < most:
			return nil, nil
		case len(line) == 0 && most == bufferBytes:
			return nil, errLongLine
		case len(line) == 0:
			return nil, b.passed
		}
		if err := f.advance(line, b); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// advance moves past a line, and past the word that it announces.
func (f *framer) advance(line []byte, b *bounds) error {
	switch {
	case f.end > 0:
		size, err := length('$', line, b.bytes-f.end-len(line)-len("\r\n"), b)
		if err != nil {
			return err
		}
		f.end += size + len("\r\n")
		f.left--
	case line[0] == '*':
		count, err := length('*', line, b.words, b)
		if err != nil {
			return err
		}
		f.words, f.left = count, count
	}
	f.end += len(line)
	return nil
}

// length reads a line such as "$5\r\n".
func length(mark byte, line []byte, most int, b *bounds) (int, error) {
	digits, ended := bytes.CutSuffix(line[1:], []byte("\r\n"))
	n, err := strconv.Atoi(string(digits))
	switch {
	case line[0] != mark || !ended || err != nil || n < 0:
		return 0, errMalformed
	case n > most:
		return 0, b.passed
	}
	return n, nil
}

// large reports whether the first command, which is not whole, will pass bufferBytes.
// A mere claim of length does not count until the smallest buffer is full.
func (f *framer) large() bool {
	return len(f.in) >= bufferBytes || len(f.in) >= chunkBytes && f.end > bufferBytes
}

// discard drops the command that peek returned.
func (f *framer) discard() {
	f.in = f.in[f.end:]
	f.end, f.words = 0, 0
	if len(f.buffer) > bufferBytes {
		f.buffer, f.in = nil, bytes.Clone(f.in)
	}
}

// split returns the words of a whole command, and never nil. A line is split as
// redis-cli does it: redcon would drop the backslash of 'a\*', and widen the glob.
func split(frame []byte, b *bounds) ([]string, error) {
	if frame[0] == '*' {
		_, args, _, _, err := redcon.ReadNextCommand(frame, nil)
		if err != nil {
			return nil, errMalformed
		}
		return texts(args), nil
	}
	words, err := text.Split(string(frame))
	switch {
	case err != nil:
		return nil, errQuotes
	case len(words) > b.words:
		return nil, b.passed
	}
	return append([]string{}, words...), nil
}

// texts lets the words of a short command share one allocation. Those of a
// long one do not, or a word that is kept would keep all the rest.
func texts(args [][]byte) []string {
	const short = 256
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	var all strings.Builder
	all.Grow(min(size, short))
	words := make([]string, len(args))
	for i, arg := range args {
		if size > short {
			words[i] = string(arg)
			continue
		}
		all.Write(arg)
		words[i] = all.String()[all.Len()-len(arg):]
	}
	return words
}
