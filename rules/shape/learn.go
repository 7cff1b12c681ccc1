package shape

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxScan = 256 // the rest of a longer name is a wildcard

	few = 8 // a word in fewer names is rare

	// javaString starts a name that Java has serialized. The low byte of its length follows.
	javaString = "\xac\xed\x00\x05t\x00"
)

// family is some held keys of one database, and a pattern that matches them.
type family struct {
	pattern   pattern
	keys      []*Key
	nameBytes int
}

// tail is the part of a key's name that its pattern does not cover yet.
type tail struct {
	text string
	key  *Key
}

type familyID struct {
	db   int
	glob string
}

// learner reads names from left to right. Words that name something go into the pattern, and values become a star.
type learner map[familyID]*family

// learn divides keys into families, the largest first.
func learn(keys []Key) (families []family) {
	type origin struct {
		db    int
		queue string
		java  bool
	}
	origins := map[origin][]tail{}
	for i := range keys {
		k := &keys[i]
		text, java := strings.CutPrefix(k.Name[:min(len(k.Name), maxScan)], javaString)
		if java {
			text = text[min(1, len(text)):]
		}
		from := origin{k.DB, k.Queue, java}
		origins[from] = append(origins[from], tail{text, k})
	}
	l := learner{}
	for from, tails := range origins {
		var start pattern
		if from.java {
			start = start.literal(javaString).wildcard("?")
		}
		l.walk(start, tails)
	}
	for _, f := range l {
		families = append(families, *f)
	}
	slices.SortFunc(families, func(a, b family) int {
		return cmp.Or(cmp.Compare(len(b.keys), len(a.keys)), cmp.Compare(a.pattern.glob, b.pattern.glob), cmp.Compare(a.keys[0].DB, b.keys[0].DB))
	})
	return families
}

// end puts a key into the family of a whole pattern.
func (l learner) end(p pattern, k *Key) {
	if len(k.Name) > maxScan {
		p = p.star()
	}
	if !p.hasWord() && (!p.isName() || k.Name == "") {
		p = bareID(k.Name)
	}
	id := familyID{k.DB, p.glob}
	if l[id] == nil {
		l[id] = &family{pattern: p}
	}
	l[id].keys = append(l[id].keys, k)
	l[id].nameBytes += len(k.Name)
}

var (
	bareNumber = pattern{}.wildcard("[0-9]*")
	bareUUID   = pattern{}.wildcard("????????").literal("-").wildcard("????").literal("-").wildcard("????").literal("-").wildcard("????").literal("-").wildcard("????????????")
)

// bareID returns the pattern of a name that has no word in it.
func bareID(name string) pattern {
	word, _ := nextWord(name)
	switch {
	case len(name) == 36 && len(word) == 8 && strings.Count(name, "-") == 4 && name[23] == '-':
		return bareUUID
	case word == name && len(name) >= 20 && len(name) <= 64 && len(name)%4 == 0:
		return pattern{}.wildcard("[0-9A-Za-z]" + strings.Repeat("?", len(name)-1))
	case name != "" && span(name, digit) == len(name):
		return bareNumber
	}
	return anything
}

// walk goes on with names that all start as p does.
func (l learner) walk(p pattern, tails []tail) {
	heads := map[head][]tail{}
	stems := findStems(tails)
	var values []tail
	for _, t := range tails {
		word, end := nextWord(t.text)
		stem := stems[stemKey(t.text)]
		switch {
		case t.text == "":
			l.end(p, t.key)
		case t.text[0] == ':' && p.glob == "":
			h := head{":", false}
			heads[h] = append(heads[h], t)
		case isURL(t.text) && p.glob == "":
			l.end(p.literal("http").star(), t.key)
		case isURL(t.text), t.text[0] == '/' && strings.HasSuffix(p.suffix, ":"), word == "" && p.endsInWildcard():
			l.end(p.star(), t.key)
		case stem != "":
			h := head{stem, true}
			heads[h] = append(heads[h], t)
		case isID(word), isMail(t.text):
			values = append(values, t)
		default:
			h := head{t.text[:min(end+1, len(t.text))], false}
			heads[h] = append(heads[h], t)
		}
	}
	crowds := findCrowds(p, heads, len(values))
	for h, same := range heads {
		if crowds.has(h, same) {
			values = append(values, same...)
			continue
		}
		for i := range same {
			same[i].text = same[i].text[len(h.text):]
		}
		if h.isStem {
			l.skipValue(p.literal(h.text), same)
		} else {
			l.walk(p.literal(h.text), same)
		}
	}
	if len(values) > 0 {
		l.skipValue(p, values)
	}
}

// skipValue puts a star for the rest of a field, or for the part before an ending such as _items.
func (l learner) skipValue(p pattern, tails []tail) {
	endings := map[string]int{}
	all, common := 0, 0
	for i, t := range tails {
		tails[i].text = skipAddress(t.text)
		if _, word := ending(tails[i].text); word != "" {
			endings[word]++
			all++
		}
	}
	least := max(few, all/50)
	for _, n := range endings {
		if n >= least {
			common += n
		}
	}
	areNames := common*5 >= all*4 // those of slugs and tokens are mostly rare
	for i, t := range tails {
		at, word := ending(t.text)
		if !areNames || endings[word] < least {
			at = len(field(t.text))
		}
		tails[i].text = t.text[at:]
	}
	l.walk(p.star(), tails)
}

// ending finds the first word of a field, past its first, that is no id.
func ending(text string) (at int, word string) {
	text, _, isMail := strings.Cut(field(text), "@")
	_, at = nextWord(text)
	for at < len(text) && !isMail {
		word, end := nextWord(text[at:])
		isShortHex := len(word) == 4 && isHex(word) && text[at] == '-' // as in a UUID
		if !isID(word) && !isShortHex {
			return at, word
		}
		at += end
	}
	return 0, ""
}

// findStems finds the letters that many words have before an id, as in user12 and session0f3a9c. They are listed by stemKey.
func findStems(tails []tail) map[string]string {
	sharing, all := map[string][]string{}, 0
	for _, t := range tails {
		if key := stemKey(t.text); key != "" {
			word, _ := nextWord(t.text)
			sharing[key] = append(sharing[key], word)
			all++
		}
	}
	stems := map[string]string{}
	for key, words := range sharing {
		byChance := all >> (3*len(key) - 1)
		if len(key) == 1 {
			byChance = len(tails) / 4
		}
		if len(words) < max(few, byChance) || extendsStem(sharing, key) {
			continue
		}
		slices.Sort(words)
		words = slices.Compact(words)
		first, last := words[0], words[len(words)-1]
		stem := first[:span(first, letter)]
		for !strings.HasPrefix(last, stem) {
			stem = stem[:len(stem)-1]
		}
		if len(words) >= few {
			stems[key] = stem
		}
	}
	return stems
}

// extendsStem reports whether a key is a far commoner one and the first letters of a token, as RLx is beside RL.
func extendsStem(sharing map[string][]string, key string) bool {
	for n := 1; n < len(key); n++ {
		if len(sharing[key[:n]]) > 6*len(sharing[key]) {
			return true
		}
	}
	return false
}

// stemKey returns the first few letters of a text that starts with what may be a stem and an id.
func stemKey(text string) string {
	letters, all := span(text, letter), span(text, letter|digit)
	if letters == all && all < longWord && !isID(text[:all]) {
		return ""
	}
	return text[:min(letters, 4)]
}
