package resp

import (
	"bufio"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// frameAll reads commands until the first error, under bounds that short inputs can pass.
func frameAll(t *testing.T, input io.Reader) ([][]string, error) {
	small := &bounds{bytes: 96, words: 5, passed: "too large"}
	f := framer{in: bufio.NewReaderSize(input, 32)}
	var commands [][]string
	for {
		words, err := f.next(small)
		if len(f.frame) > small.bytes+f.in.Size() {
			t.Fatalf("the frame grew to %d bytes", len(f.frame))
		}
		if err != nil {
			return commands, err
		}
		if len(words) > small.words || len(f.frame) > small.bytes {
			t.Fatalf("%q got past the bounds", f.frame)
		}
		commands = append(commands, words)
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
		commands, err := frameAll(t, strings.NewReader(input))
		if _, refused := errors.AsType[refusal](err); !refused && !errors.Is(err, io.EOF) {
			t.Fatalf("ended with %v", err)
		}
		dripped, dripErr := frameAll(t, iotest.OneByteReader(strings.NewReader(input)))
		if !reflect.DeepEqual(commands, dripped) || !errors.Is(dripErr, err) {
			t.Fatalf("at once: %q, %v; byte by byte: %q, %v", commands, err, dripped, dripErr)
		}
		// Whatever the bytes, they come through unchanged as an argument.
		again := framer{in: bufio.NewReader(strings.NewReader(frame("ECHO", input)))}
		if words, err := again.next(&commandBounds); len(input) < MaxCommandBytes/2 && !slices.Equal(words, []string{"ECHO", input}) {
			t.Fatalf("came back as %q, %v", words, err)
		}
	})
}
