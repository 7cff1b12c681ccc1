// Package text reads and writes the words that users type and see: quotes, numbers, durations and hints.
package text

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Unprintable reports whether a terminal might act on a character, or hide it. Bytes that are no UTF-8 count.
func Unprintable(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

// Escape makes one printable line of a message. Unlike a word from Quote, it cannot be read back.
func Escape(message string) string {
	var line strings.Builder
	for message != "" {
		r, size := utf8.DecodeRuneInString(message)
		char := message[:size]
		if Unprintable(r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		line.WriteString(char)
		message = message[size:]
	}
	return line.String()
}

// Quote writes text as one word that redis-cli and Split read back, and that is safe on a terminal.
func Quote(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(":._-+/,=@%", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	awkward := func(r rune) bool { return r == '\'' || Unprintable(r) }
	if !strings.ContainsFunc(text, awkward) && !strings.HasSuffix(text, `\`) {
		return "'" + text + "'"
	}
	out := []byte{'"'}
	for text != "" {
		r, n := utf8.DecodeRuneInString(text)
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case !Unprintable(r):
			out = append(out, text[:n]...)
		default:
			for _, b := range []byte(text[:n]) {
				out = fmt.Appendf(out, `\x%02x`, b)
			}
		}
		text = text[n:]
	}
	return string(append(out, '"'))
}

// Clip cuts text that is longer than most bytes, never inside a character, and marks the cut.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// Brief is Quote for messages: long text is cut.
func Brief(text string) string {
	const most = 120
	if len(text) > most {
		return Quote(text[:most]) + "..."
	}
	return Quote(text)
}

// Join writes words as one redis-cli line.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Split reads a line into words as redis-cli does.
func Split(line string) ([]string, error) {
	const spaces = " \t\r\n"
	var words []string
	for {
		line = strings.TrimLeft(line, spaces)
		if line == "" {
			return words, nil
		}
		if line[0] != '"' && line[0] != '\'' {
			end := strings.IndexAny(line, spaces)
			if end < 0 {
				end = len(line)
			}
			if strings.ContainsAny(line[:end], `"'`) {
				return nil, fmt.Errorf("a quote inside the word %s; put quotes around the whole word", Brief(line[:end]))
			}
			words, line = append(words, line[:end]), line[end:]
			continue
		}
		word, rest, err := Unquote(line)
		if err != nil {
			return nil, err
		}
		if rest != "" && !strings.Contains(spaces, rest[:1]) {
			return nil, errors.New("a closing quote must be followed by a space")
		}
		words, line = append(words, word), rest
	}
}

// Unquote reads the word at the start of a line whose first byte is a quote.
func Unquote(line string) (word, rest string, err error) {
	var out []byte
	for i, quote := 1, line[0]; i < len(line); i++ {
		c := line[i]
		if c == quote {
			return string(out), line[i+1:], nil
		}
		if c == '\\' && i+1 < len(line) && (quote == '"' || line[i+1] == '\'') {
			i++
			c = line[i]
			if at := strings.IndexByte("nrtba", c); at >= 0 {
				c = "\n\r\t\b\a"[at]
			} else if c == 'x' && i+2 < len(line) {
				if b, err := strconv.ParseUint(line[i+1:i+3], 16, 8); err == nil {
					c, i = byte(b), i+2
				}
			}
		}
		out = append(out, c)
	}
	return "", "", errors.New("a quote is never closed")
}
