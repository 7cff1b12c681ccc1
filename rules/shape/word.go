package shape

import (
	"strings"
	"unicode/utf8"
)

// Kinds of byte. A name is fields between hard separators, and a field is words between soft ones.
const (
	digit = 1 << iota
	lower
	upper
	nonHex
	soft
	hard

	letter    = lower | upper
	separator = soft | hard
)

const longWord = 16

var kinds = func() (table [256]uint8) {
	for c := range table {
		table[c] = soft
		if c >= utf8.RuneSelf {
			table[c] = lower | nonHex
		}
	}
	for kind, chars := range map[uint8]string{
		digit: "0123456789", lower: "abcdef", upper: "ABCDEF", hard: ":|#",
		lower | nonHex: "ghijklmnopqrstuvwxyz", upper | nonHex: "GHIJKLMNOPQRSTUVWXYZ",
	} {
		for _, c := range chars {
			table[c] = kind
		}
	}
	return table
}()

// span returns how many bytes at the start of s are of some kinds.
func span(s string, kind uint8) (n int) {
	for n < len(s) && kinds[s[n]]&kind != 0 {
		n++
	}
	return n
}

// nextWord returns the first word of s, and where it ends.
func nextWord(s string) (word string, end int) {
	start := span(s, separator)
	end = start + span(s[start:], letter|digit)
	return s[start:end], end
}

// field returns s up to the first hard separator after its first word.
func field(s string) string {
	_, end := nextWord(s)
	return s[:end+span(s[end:], letter|digit|soft)]
}

// isID reports whether a word is a number, a digest or a token by its spelling alone.
func isID(word string) bool {
	var has uint8
	digits, humps := 0, 0
	for i := range len(word) {
		kind := kinds[word[i]]
		has |= kind
		if kind == digit {
			digits++
		}
		if i > 0 && kind&upper != 0 && kinds[word[i-1]]&lower != 0 {
			humps++
		}
	}
	isDigest := has&nonHex == 0 && len(word) >= 4 && digits > 0 || len(word) >= 8 && isHex(word[len(word)-8:])
	isToken := digits >= 4 || len(word) >= longWord && digits >= 2 || humps >= 2 && humps*5 > len(word)
	return has == digit || isDigest || isToken || !utf8.ValidString(word)
}

func isHex(s string) bool {
	for i := range len(s) {
		if kinds[s[i]]&(nonHex|separator) != 0 {
			return false
		}
	}
	return true
}

// isPlain reports whether the first field of s is short words, as a person would write them.
func isPlain(s string) bool {
	if !utf8.ValidString(s) || strings.Contains(s, "@") {
		return false
	}
	for s = field(s); s != ""; {
		word, end := nextWord(s)
		if isID(word) || len(word) >= longWord || len(word) > 1 && span(word[1:], lower|digit) < len(word)-1 {
			return false
		}
		s = s[end:]
	}
	return true
}

// skipAddress goes to the last group of an IPv6 address at the start of s, so that its colons end no field.
func skipAddress(s string) string {
	end, groups := 0, 0
	for rest := s; groups < 7; groups++ {
		group, after, found := strings.Cut(rest, ":")
		group = strings.TrimLeft(group, "{[")
		if !found || len(group) > 4 || !isHex(group) {
			break
		}
		rest, end = after, len(s)-len(after)
	}
	if groups == 7 || groups >= 3 && strings.Contains(s[:end], "::") {
		return s[end:]
	}
	return s
}

func isURL(s string) bool { return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://") }

// isMail reports whether s starts with an e-mail address. What stands before an underscore may be a prefix.
func isMail(s string) bool {
	local, host, _ := strings.Cut(field(s), "@")
	return strings.Contains(host, ".") && !strings.Contains(local, "_")
}
