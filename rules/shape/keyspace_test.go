package shape_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"
)

const (
	lowers = "abcdefghijklmnopqrstuvwxyz"
	base62 = lowers + "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	hexes  = "0123456789abcdef"
)

var (
	placeholder = regexp.MustCompile(`<[^>]+>`)
	vocabulary  = strings.Fields("the how to a best of guide for and in why new top your with easy fast home make build cook rice travel cheap review")
)

// source makes names from templates such as "user:<name>:cart". One that starts with "java " is serialized as Java does.
type source struct{ *rand.Rand }

func newSource(seed uint64) source { return source{rand.New(rand.NewPCG(seed, 1))} }

func (s source) text(alphabet string, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = alphabet[s.IntN(len(alphabet))]
	}
	return string(b)
}

// name can be pronounced, so only its number of values gives it away.
func (s source) name() (name string) {
	for range 3 + s.IntN(2) {
		name += s.text("bdfghklmnprstvz", 1) + s.text("aeiou", 1)
	}
	return name
}

func (s source) fill(template string) string {
	name := placeholder.ReplaceAllStringFunc(template, func(p string) string { return s.value(p[1 : len(p)-1]) })
	if text, ok := strings.CutPrefix(name, "java "); ok {
		return "\xac\xed\x00\x05t\x00" + string([]byte{byte(len(text))}) + text
	}
	return name
}

func (s source) value(what string) string {
	when := time.Unix(1.7e9+s.Int64N(1e8), 0).UTC()
	switch what {
	case "n":
		return fmt.Sprint(s.IntN(1 << (1 + s.IntN(24))))
	case "uuid":
		return s.text(hexes, 8) + "-" + s.text(hexes, 4) + "-" + s.text(hexes, 4) + "-" + s.text(hexes, 4) + "-" + s.text(hexes, 12)
	case "md5":
		return s.text(hexes, 32)
	case "sha1":
		return s.text(hexes, 40)
	case "SHA1":
		return strings.ToUpper(s.text(hexes, 40))
	case "sha256":
		return s.text(hexes, 64)
	case "unix":
		return fmt.Sprint(when.Unix())
	case "base64url":
		return s.text(base62+"-_", 32)
	case "php":
		return s.text(base62+",-", 26)
	case "jwt":
		return "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOi" + s.text(base62, 30+s.IntN(40)) + "." + s.text(base62+"-_", 43)
	case "tenant40":
		return newSource(s.Uint64N(40)).name()
	case "tenant400":
		return newSource(s.Uint64N(400)).name()
	case "url":
		return s.fill("<http,https>://<example.com,shop.example.org,m.example.net>") + strings.Repeat("/"+s.value("word"), s.IntN(3)) + s.fill("/<slug>?p=<n>")
	case "hex8":
		return s.text(hexes, 8)
	case "base36":
		return s.text(lowers+"0123456789", 32)
	case "token":
		return s.text(base62, 40)
	case "code":
		return s.text(base62, 6)
	case "nanoid":
		return s.text(base62+"-_", 21)
	case "base64":
		return s.text(base62+"+/", 43) + "="
	case "ulid":
		return "01H" + s.text("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 23)
	case "date":
		return when.Format(time.DateOnly)
	case "time":
		return when.Format(time.RFC3339)
	case "ip":
		return fmt.Sprintf("10.%d.%d.%d", s.IntN(256), s.IntN(256), s.IntN(256))
	case "ip6":
		return fmt.Sprintf([]string{"2001:db8:%x::%x", "2001:db8:0:1:%x:ab:ffff:%x"}[s.IntN(2)], s.IntN(1<<16), s.IntN(1<<16))
	case "mail":
		return s.value("login") + "@" + s.value("example.com,mail.example.org,my-shop.example")
	case "name":
		return s.name()
	case "login":
		return s.name() + []string{"", "", "." + s.name(), "_" + s.name(), fmt.Sprint(s.IntN(100))}[s.IntN(5)]
	case "slug":
		words := make([]string, 2+s.IntN(5))
		for i := range words {
			if words[i] = s.name(); s.IntN(2) == 0 {
				words[i] = vocabulary[s.IntN(1+s.IntN(len(vocabulary)))]
			}
		}
		return strings.Join(words, "-")
	case "word":
		return vocabulary[s.IntN(len(vocabulary))]
	case "binary":
		b := make([]byte, 16)
		for i := range b {
			b[i] = byte(s.Uint32())
		}
		return string(b)
	}
	choices := strings.Split(what, ",")
	return choices[s.IntN(len(choices))]
}
