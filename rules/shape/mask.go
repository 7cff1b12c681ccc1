package shape

import (
	"strings"
	"unicode/utf8"

	"github.com/redsweep/redsweep/rules"
)

// A shape is a name with wildcards in it. They are control bytes, which mask
// never copies from a name, so a shape needs no escaping.
const (
	masked  = 0 // variable by its spelling
	learned = 1 // variable because it had very many values

	maxShape = 200  // the rest of a longer shape is one wildcard
	maxScan  = 1024 // and so is the rest of a longer name
)

// Kinds of byte. A name is fields between hard separators; a field is words between soft ones.
const (
	digit = 1 << iota
	lower
	upper
	nonHex
	exotic // control or not ASCII
	soft
	hard

	letter    = lower | upper
	separator = soft | hard
)

var kinds = func() (k [256]uint8) {
	for c := range k {
		k[c] = exotic | nonHex
	}
	for kind, chars := range map[uint8]string{
		digit: "0123456789", lower: "abcdef", upper: "ABCDEF",
		lower | nonHex: "ghijklmnopqrstuvwxyz", upper | nonHex: "GHIJKLMNOPQRSTUVWXYZ",
		soft: "._- +@%~'!$^*`", hard: `:/|#{}()[]<>,;=?&"\`,
	} {
		for _, c := range chars {
			k[c] = kind
		}
	}
	return k
}()

// word returns the length of the word that starts s, and the kinds of byte in it.
func word(s string) (n int, has uint8) {
	for ; n < len(s) && kinds[s[n]]&separator == 0; n++ {
		has |= kinds[s[n]]
	}
	return n, has
}

// span returns how many bytes at the start of s are of a kind.
func span[T string | []byte](s T, kind uint8) (n int) {
	for n < len(s) && kinds[s[n]]&kind != 0 {
		n++
	}
	return n
}

// mask appends name's shape to an empty buffer. Whatever it guesses, it only ever
// puts a wildcard in place of some bytes, so the shape always matches the name.
func mask(b []byte, name string) []byte {
	s := name[:min(len(name), maxScan)]
	mailFrom, mailTo := findMail(s)
	for i := 0; i < len(s); {
		rest := s[i:]
		n, has := word(rest)
		if len(b) >= maxShape {
			return wildcard(b[:maxShape])
		}
		if has&exotic != 0 && !isText(rest[:n]) {
			return cutBinary(append(b, rest[:min(span(rest, letter), 32)]...))
		}
		if i == mailFrom {
			b, i = wildcard(b), mailTo
		} else if size := identifier(s, i, n, has); size > 0 {
			b, i = wildcard(b), i+size
		} else if n == 0 {
			b, i = append(b, s[i]), i+1
		} else {
			b, i = appendWord(b, rest[:n], has), i+n
		}
	}
	if len(s) < len(name) {
		return wildcard(b)
	}
	return b
}

// wildcard appends one, or extends the last over a soft separator, as in a date or an IPv4 address.
func wildcard(b []byte) []byte {
	n := len(b)
	if n > 0 && b[n-1] <= learned {
		return b
	}
	if n > 1 && b[n-2] <= learned && kinds[b[n-1]] == soft {
		return b[:n-1]
	}
	return append(b, masked)
}

// cutBinary ends a shape at binary data, whose first bytes may have looked like
// text: it goes back to the last colon or real word.
func cutBinary(b []byte) []byte {
	n := len(b)
	for n > 0 && b[n-1] != ':' && (n < 4 || span(b[n-4:n-1], lower) < 3) {
		n--
	}
	return wildcard(b[:n])
}

func isText(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == 0x7f || r == utf8.RuneError })
}

// appendWord leaves short numbers in words (v2, sha256) for fold to judge by how many there are.
func appendWord(b []byte, w string, has uint8) []byte {
	if has == digit || isRandom(w, has) {
		return wildcard(b)
	}
	if stem := span(w, letter|exotic); has&digit != 0 && span(w[stem:], digit) >= 4 {
		return wildcard(append(b, w[:stem]...))
	}
	return append(b, w...)
}

func isRandom(w string, has uint8) bool {
	switch {
	case len(w) < 6 || len(w) < 16 && has&(digit|nonHex) == nonHex:
		return false
	case len(w) >= 64:
		return true
	case has&nonHex == 0:
		numbered := strings.HasPrefix(w, "feed") && span(w[4:], digit) == len(w)-4
		return !numbered && (has&digit != 0 || len(w) >= 8)
	}
	var flips, consonants int // between letters and digits; in a row
	for i := 1; i < len(w); i++ {
		if (kinds[w[i]]^kinds[w[i-1]])&digit != 0 {
			flips++
		}
		if consonants++; kinds[w[i]]&lower == 0 || strings.IndexByte("aeiouy", w[i]) >= 0 {
			consonants = 0
		}
		if flips >= 4 || flips == 3 && len(w) >= 10 || consonants >= 7 {
			return true
		}
	}
	return flips >= 2 && len(w) >= 20 && has&letter != letter
}

// identifier returns the length of a variable part at s[i:] that may hold
// separators, or 0. Its first word has n bytes of the kinds in has.
func identifier(s string, i, n int, has uint8) int {
	rest := s[i:]
	switch {
	case n == 8 && fits(rest, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"):
		return 36
	case n == 4 && has == digit && fits(rest, "xxxx-xx-xx"):
		return timestamp(rest)
	case (n == 2 || n == 4) && has&nonHex == 0 && n < len(rest) && rest[n] == ':':
		return address(rest, n == 4 && has&digit != 0)
	case n >= 2 && has&^nonHex == lower, n >= 4 && has == digit:
		return 0
	case n == 0 && (strings.IndexByte(base64Signs, rest[0]) < 0 || i > 0 && kinds[s[i-1]] != hard):
		return 0
	}
	return base64(rest)
}

// fits reports whether s starts with layout, in which x is a hex digit.
func fits(s, layout string) bool {
	if len(s) < len(layout) {
		return false
	}
	for i := range len(layout) {
		if s[i] != layout[i] && (layout[i] != 'x' || kinds[s[i]]&(nonHex|separator) != 0) {
			return false
		}
	}
	return true
}

func timestamp(s string) int {
	n := len("2006-01-02")
	if !fits(s[n:], "Txx") && !fits(s[n:], " xx:xx") {
		return n
	}
	for n += 3; fits(s[n:], ":xx") || fits(s[n:], "+xx") || fits(s[n:], "-xx:xx") || fits(s[n:], ".xxx"); {
		n += 1 + span(s[n+1:], digit)
	}
	size, _ := word(s[n:]) // Z
	return n + size
}

// address measures an IPv6 or MAC address.
func address(s string, mayBeShort bool) int {
	var end, groups int
	var short bool
	for i := 0; groups < 8; i = end + 1 {
		n, has := word(s[i:])
		if n == 0 && !short && strings.HasPrefix(s[i:], ":") {
			short, end = true, i
			continue
		}
		if n == 0 || n > 4 || has&nonHex != 0 {
			break
		}
		if end, groups = i+n, groups+1; !strings.HasPrefix(s[end:], ":") {
			break
		}
	}
	if groups >= 6 || short && mayBeShort {
		return end
	}
	return 0
}

const base64Signs = "-_+/"

// base64 measures a token of mixed case, which changes kind far more often than CamelCase does.
func base64(s string) int {
	var n, uppers, lowers, flips int
	for ; n < len(s); n++ {
		kind := kinds[s[n]] &^ nonHex
		if kind&(letter|digit) == 0 {
			if size, has := word(s[n+1:]); strings.IndexByte(base64Signs, s[n]) < 0 || size >= 5 && has&^nonHex == lower || n > 128 && uppers == 0 {
				break
			}
		}
		uppers += int(kind & upper / upper)
		lowers += int(kind & lower / lower)
		if n > 0 && kind != kinds[s[n-1]]&^nonHex {
			flips++
		}
	}
	if n < 16 || uppers*4 < max(n, 20) || lowers*8 < n || flips*5 < n*2 {
		return 0
	}
	return len(s) - len(strings.TrimLeft(s[n:], "="))
}

// findMail returns the bounds of the first e-mail address, or -1.
func findMail(s string) (from, to int) {
	at := strings.IndexByte(s, '@')
	if at < 1 {
		return -1, -1
	}
	for from = at; from > 0 && kinds[s[from-1]] != hard && s[from-1] != ' '; {
		from--
	}
	if from == 0 { // reset_ann@example.com keeps its prefix
		from = strings.LastIndexAny(s[:at], "._-") + 1
	}
	for i := at + 1; i < len(s); i++ {
		if s[i] == '.' {
			to = i + 1 + span(s[i+1:], letter|digit)
		} else if s[i] != '-' && kinds[s[i]]&separator != 0 {
			break
		}
	}
	if to == 0 {
		return -1, -1
	}
	return from, to
}

// widen joins the wildcards of a shape as its pattern does.
func widen(shape []byte) (b []byte) {
	for _, c := range shape {
		if c <= learned {
			b = wildcard(b)
		} else {
			b = append(b, c)
		}
	}
	return b
}

// glob writes a shape as a Redis pattern.
func glob(shape []byte) string {
	return strings.ReplaceAll(rules.EscapeGlob(string(widen(shape))), "\x00", "*")
}
