package resp

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidwall/redcon"
)

// frameAll reads commands until the first error. redcon's reader must agree with each array that is let through.
func frameAll(t *testing.T, input io.Reader, b *bounds) ([][]string, error) {
	var f framer
	var commands [][]string
	for {
		whole, err := f.peek(b)
		if whole == nil && err == nil {
			err = f.fill(input, 16)
		}
		if len(f.in) > b.bytes+bufferBytes {
			t.Fatalf("the input grew to %d bytes", len(f.in))
		}
		if err != nil {
			return commands, err
		}
		if whole == nil {
			continue
		}
		words, err := split(whole, b)
		if err != nil {
			return commands, err
		}
		if len(words) > b.words || len(whole) > b.bytes {
			t.Fatalf("%q got past the bounds", whole)
		}
		if f.words > 0 {
			if parsed, err := redcon.Parse(whole); err != nil || !slices.Equal(texts(parsed.Args), words) {
				t.Fatalf("redcon reads %q as %q, %v", whole, parsed.Args, err)
			}
		}
		commands = append(commands, words)
		f.discard()
	}
}

func FuzzFraming(f *testing.F) {
	for _, seed := range []string{
		frame("ECHO", "a\r\nb") + frame("PING"), frame("ECHO", strings.Repeat("x", 70)), "PING\r\nECHO 'a b' \"\\x00\"\n",
		"*1\r\n$9223372036854775807\r\n", "*9223372036854775807\r\n", "*0\r\n*-1\r\n", "*1\r\n$-2\r\n", "$4 PING\r\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		small := &bounds{bytes: 96, words: 5, passed: "too large"}
		commands, err := frameAll(t, strings.NewReader(input), small)
		if _, refused := errors.AsType[refusal](err); !refused && !errors.Is(err, io.EOF) {
			t.Fatalf("ended with %v", err)
		}
		dripped, dripErr := frameAll(t, iotest.OneByteReader(strings.NewReader(input)), small)
		if !reflect.DeepEqual(commands, dripped) || !errors.Is(dripErr, err) {
			t.Fatalf("at once: %q, %v; byte by byte: %q, %v", commands, err, dripped, dripErr)
		}
		// Whatever the bytes, they come through unchanged as an argument.
		again, err := frameAll(t, strings.NewReader(frame("ECHO", input)), &commandBounds)
		if len(input) < maxCommandBytes/2 && !reflect.DeepEqual(again, [][]string{{"ECHO", input}}) {
			t.Fatalf("came back as %q, %v", again, err)
		}
	})
}
