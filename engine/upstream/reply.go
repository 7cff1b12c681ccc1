package upstream

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules/fact"
)

const (
	maxDepth = 8
	// textChunk is the allocation that short texts share.
	textChunk = 8 << 10
)

var errProtocol = errors.New("the reply is not what a Redis server sends")

// Value is one RESP2 reply. Its text shares memory with its neighbours', so clone what is kept for long.
type Value = fact.Reply

// refusal is an error that the server sent. Code knows it by its RedisError method.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

func firstError(replies []Value) error {
	for i := range replies {
		if err := replies[i].Err; err != nil {
			return err
		}
	}
	return nil
}

// Time reads the reply to TIME.
func Time(reply *Value) (time.Time, error) {
	if reply.Err != nil || len(reply.Items) != 2 {
		return time.Time{}, cmp.Or(reply.Err, errProtocol)
	}
	return time.Unix(number(reply.Items[0].Text), 1000*number(reply.Items[1].Text)), nil
}

// reader parses replies. It takes memory as bytes arrive, whatever length they claim.
type reader struct {
	in       *bufio.Reader
	texts    strings.Builder
	received int64
}

func newReader(from io.Reader) *reader { return &reader{in: bufio.NewReaderSize(from, 32<<10)} }

// read overwrites v, and reuses its Items.
func (r *reader) read(v *Value, depth int) error {
	*v = Value{Items: v.Items[:0]}
	line, err := r.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	if len(line) < 3 {
		return errProtocol
	}
	v.Kind, line = line[0], line[1:len(line)-2]
	switch v.Kind {
	case '+':
		start := r.reserve(len(line))
		r.texts.Write(line)
		v.Text = r.texts.String()[start:]
		return nil
	case '-':
		v.Err = refusal(strings.TrimPrefix(string(line), "EXECABORT Transaction discarded because of: "))
		return nil
	}
	n, err := strconv.Atoi(string(line))
	switch {
	case err != nil:
		return errProtocol
	case v.Kind == ':':
		v.Int = int64(n)
	case n == -1:
		v.Null = true
	case v.Kind == '$' && n >= 0:
		v.Text, err = r.bulk(n)
	case v.Kind == '*' && n >= 0 && depth > 0:
		if cap(v.Items) < n {
			v.Items = make([]Value, 0, min(n, 1024))
		}
		for i := 0; i < n && err == nil; i++ {
			if i == cap(v.Items) {
				v.Items = append(v.Items, Value{})
			}
			v.Items = v.Items[:i+1]
			err = r.read(&v.Items[i], depth-1)
		}
	default:
		return errProtocol
	}
	return err
}

// reserve makes room for a text, and returns where it will start.
func (r *reader) reserve(n int) int {
	if n > r.texts.Cap()-r.texts.Len() {
		r.texts.Reset()
		r.texts.Grow(min(max(n, textChunk), 1<<20))
	}
	return r.texts.Len()
}

func (r *reader) bulk(n int) (string, error) {
	r.received += int64(n)
	start := r.reserve(n)
	for left := n; left > 0; {
		part, err := r.in.Peek(min(left, r.in.Size()))
		if err != nil {
			return "", err
		}
		r.texts.Write(part)
		left -= len(part)
		_, _ = r.in.Discard(len(part))
	}
	text := r.texts.String()[start:]
	if n > textChunk {
		r.texts.Reset()
	}
	_, err := r.in.Discard(len("\r\n"))
	return text, err
}
