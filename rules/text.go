package rules

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the valid name closest to word, ignoring case, or "" if none is close.
func Nearest(word string, valid []string) string {
	if len(word) > 64 {
		return ""
	}
	best, least := "", max(2, len(word)/2)+1
	for _, name := range valid {
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(name))
		if d < least && d < len(name) {
			best, least = name, d
		}
	}
	return best
}

// Unknown is the error for a word that is not among the valid ones of its kind.
func Unknown(kind, word string, valid []string) error {
	if near := Nearest(word, valid); near != "" {
		return fmt.Errorf("unknown %s %s; did you mean %s?", kind, Brief(word), near)
	}
	if len(valid) == 0 || len(valid) > 16 {
		return fmt.Errorf("unknown %s %s", kind, Brief(word))
	}
	return fmt.Errorf("unknown %s %s; use one of %s", kind, Brief(word), strings.Join(valid, ", "))
}

// Slip returns the one valid name that word misses by a slip of the finger, or "": it has the
// same first letter, and is one edit or one swap of neighbours away.
func Slip(word string, valid []string) string {
	found := ""
	for _, name := range valid {
		if !slipped(strings.ToLower(word), strings.ToLower(name)) {
			continue
		}
		if found != "" {
			return "" // DEY is as near to DEL as to DRY
		}
		found = name
	}
	return found
}

func slipped(word, name string) bool {
	same := 0
	for same < min(len(word), len(name)) && word[same] == name[same] {
		same++
	}
	if same == 0 || len(word) > len(name)+1 {
		return false
	}
	word, name = word[same:], name[same:]
	swapped := len(word) >= 2 && word[1:2]+word[:1]+word[2:] == name
	return swapped || levenshtein.ComputeDistance(word, name) <= 1
}

// UnknownWord is Unknown for words that decide what a sweep changes. One that only looks like
// ours, as XDEL does like DEL, may ask for far less, so only a slip gets a hint.
func UnknownWord(kind, word string, valid []string) error {
	if meant := Slip(word, valid); meant != "" {
		return fmt.Errorf("unknown %s %s; did you mean %s?", kind, Brief(word), meant)
	}
	return fmt.Errorf("unknown %s %s; use one of %s", kind, Brief(word), strings.Join(valid, ", "))
}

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
		if line = strings.TrimLeft(line, spaces); line == "" {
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
		word, rest, err := unquote(line)
		if err != nil {
			return nil, err
		}
		if rest != "" && !strings.Contains(spaces, rest[:1]) {
			return nil, errors.New("a closing quote must be followed by a space")
		}
		words, line = append(words, word), rest
	}
}

func unquote(line string) (word, rest string, err error) {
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
