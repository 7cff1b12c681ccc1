package shape

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

const (
	crowd     = 128 // this many words in one place are values, not names
	rareKeys  = 8   // a word with fewer keys is likelier to be a value,
	rareScore = 4   // and counts this many times
	topLevel  = 4   // the first word needs a crowd this many times larger
	numbered  = 8   // shard1 to shard9 are values; v1 and v2 are names
	stable    = 14  // the most words, such as statuses, that stay beside a variable part
)

// folder finds the places where shapes have very many different words, and puts
// a wildcard there. It goes down from the first word, so that what follows
// "user:ann:" and "user:bob:" is judged together. Its fields are scratch space.
type folder struct {
	words  [][]*entry
	counts []int64
	scores map[uint64]int
}

// fold rewrites shapes in place. All of es have their first p bytes in common.
func (f *folder) fold(es []*entry, p int) {
	if len(es) < 2 {
		return
	}
	sortByToken(es, p)
	if es[0].order != es[len(es)-1].order && f.thin(es, p) {
		sortByToken(es, p)
	}
	for same := range runs(es) {
		if n := len(token(same[0].shape[p:])); n > 0 {
			f.fold(same, p+n)
		}
	}
}

// thin replaces the words at p that are values, and reports whether any was.
func (f *folder) thin(es []*entry, p int) bool {
	f.words = slices.AppendSeq(f.words[:0], runs(es))
	if p > 0 && kinds[es[0].shape[p-1]]&separator == 0 {
		return foldNumbers(f.words, p)
	}
	if len(f.words) <= stable && !slices.ContainsFunc(es, func(e *entry) bool { return e.wildAt(p) }) {
		return false
	}
	words, limit := f.suspects(p)
	// Words go only with a crowd whose names go on alike, which spares a rare
	// prefix in a flood. Each round asks for less likeness of those left.
	values := 0
	for round := range 3 {
		if values < len(words) {
			values += f.pick(es, words[values:], p, round, limit)
		}
	}
	if values > 0 {
		f.replace(es, words[:values], p)
	}
	return values > 0
}

// foldNumbers judges the numbers that end a word.
func foldNumbers(words [][]*entry, p int) bool {
	if len(words) <= numbered && !slices.ContainsFunc(words, func(w []*entry) bool { return w[0].wildAt(p) }) {
		return false
	}
	for e := range each(words) {
		e.replace(p, p+span(e.shape[p:], digit))
	}
	return true
}

// suspects returns the words that have too few keys to stand out as families
// of their own, and the score at which they are a crowd.
func (f *folder) suspects(p int) (words [][]*entry, limit int) {
	words = slices.DeleteFunc(f.words, func(w []*entry) bool { return len(w[0].shape) == p || w[0].wildAt(p) })
	limit, standOut := crowd, int64(50)
	if p == 0 {
		limit, standOut = crowd*topLevel, 5
	}
	f.counts = f.counts[:0]
	heads := 0
	for _, w := range words {
		f.counts = append(f.counts, keysOf(w))
		if p > 0 && len(w) > numbered && variety(w, p) > numbered {
			heads++
		}
	}
	if heads > stable { // slugs and full names: few words, in very many combinations
		limit = stable
	}
	usual := int64(1)
	if rank := limit / rareScore; len(words) > rank {
		slices.Sort(f.counts)
		usual = f.counts[len(words)-1-rank]
	}
	return slices.DeleteFunc(words, func(w []*entry) bool { return keysOf(w) >= usual*standOut }), limit
}

// pick moves the words that belong to a crowd to the front, and counts them.
func (f *folder) pick(es []*entry, words [][]*entry, p, round, limit int) (n int) {
	// The last round goes by no likeness at all, so it takes only rare gibberish.
	exempt := func(w []*entry) bool {
		return round == 2 && (keysOf(w) >= rareKeys || isPlain(token(w[0].shape[p:])))
	}
	clear(f.scores)
	for _, w := range words {
		switch {
		case exempt(w):
		case keysOf(w) < rareKeys:
			f.scores[w[0].likeness(p, round)] += rareScore
		default:
			f.scores[w[0].likeness(p, round)]++
		}
	}
	for _, e := range es {
		if !e.wildAt(p) {
			continue
		}
		// An earlier crowd still counts, though its words are gone.
		if e.shape[p] == learned && (round == 0 || round == 1 && slices.Contains(e.nextField(p), learned)) {
			f.scores[e.likeness(p, round)] += int(e.keys) * rareScore
		}
		// Its strays are the few tokens that mask did not know for random.
		if round != 1 && e.keys >= crowd {
			f.scores[^e.likeness(p, round)]++
		}
	}
	for i, w := range words {
		if !exempt(w) && slices.ContainsFunc(w, func(e *entry) bool {
			like := e.likeness(p, round)
			return f.scores[like] > limit || len(w) == 1 && e.keys == 1 && f.scores[^like] > 0 && isOdd(field(e.shape[p:]))
		}) {
			words[i], words[n] = words[n], w
			n++
		}
	}
	return n
}

// replace puts a wildcard in place of each word and the rest of its field. It
// spares the endings, as in user_ann_profile, if a few of them are the rule:
// the commonest last words of slugs are not.
func (f *folder) replace(es []*entry, words [][]*entry, p int) {
	clear(f.scores)
	total, spared := 0, 0
	for e := range each(words) {
		if long, short := endings(field(e.shape[p:])); long != nil {
			total++
			if f.scores[hash(short)]++; len(long) > len(short) {
				f.scores[hash(long)]++
			}
		}
	}
	common := max(total/(stable+2), numbered)
	for _, e := range es {
		if e.wildAt(p) && e.shape[p] == learned {
			f.scores[hash(field(e.shape[p+1:]))] += common
		}
	}
	ending := func(text []byte) int {
		long, short := endings(text)
		for _, end := range [...][]byte{long, short} {
			if end != nil && f.scores[hash(end)] >= common {
				return len(end)
			}
		}
		return 0
	}
	for e := range each(words) {
		spared += min(1, ending(field(e.shape[p:])))
	}
	for e := range each(words) {
		text := field(e.shape[p:])
		if spared*2 > total {
			text = text[:len(text)-ending(text)]
		}
		e.replace(p, p+len(text))
	}
}

func each(words [][]*entry) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, w := range words {
			for _, e := range w {
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (e *entry) wildAt(p int) bool { return p < len(e.shape) && e.shape[p] <= learned }

func (e *entry) replace(from, to int) {
	if from < to {
		e.shape[from] = learned
		e.shape = slices.Delete(e.shape, from+1, to)
	}
}

// nextField returns the field after the one at p, with the separators on both sides.
func (e *entry) nextField(p int) []byte {
	rest := e.shape[p+len(field(e.shape[p:])):]
	if len(rest) == 0 {
		return nil
	}
	return rest[:min(len(rest), len(field(rest[1:]))+2)]
}

// likeness sums up how a shape goes on after the field at p: by the next
// field's text in round 0, by its separators in round 1, and not at all in round 2.
func (e *entry) likeness(p, round int) uint64 {
	var h uint64
	switch next := e.nextField(p); {
	case round == 2:
		return 0
	case round == 0:
		h = hash(next) + uint64(bytes.Count(next, []byte{masked}))<<16
	case len(next) > 1:
		h = uint64(next[0])
		if last := next[len(next)-1]; kinds[last] == hard {
			h |= uint64(last) << 8
		}
		if next[1] == masked {
			h |= 1 << 16
		}
	}
	if p == 0 { // a first word is worth more care: cfg_a and a lone queue are not like a flood of plain strings
		long, _ := endings(field(e.shape))
		h += hash(long[:min(1, len(long))])<<1 + uint64(e.kind)<<32
	}
	return h
}

// token returns the first word of s with the separator after it, or only the stem of user12.
func token(s []byte) []byte {
	n := span(s, letter|digit|exotic)
	stem := 0
	for stem < n && s[stem] > learned && kinds[s[stem]] != digit {
		stem++
	}
	if stem > 0 && stem < n && (s[stem] <= learned || stem+span(s[stem:], digit) == n) {
		return s[:stem]
	}
	return s[:min(n+1, len(s))]
}

func field(s []byte) []byte { return s[:span(s, ^uint8(hard))] }

// endings returns a field from its first soft separator on, and from its last.
func endings(field []byte) (long, short []byte) {
	for i, c := range field {
		if kinds[c] == soft {
			if short = field[i:]; long == nil {
				long = short
			}
		}
	}
	return long, short
}

func isPlain(token []byte) bool {
	return len(token) >= 3 && kinds[token[0]]&letter != 0 && span(token[1:], lower) >= max(2, len(token)-2)
}

func isOdd(field []byte) bool {
	return bytes.IndexByte(field, masked) >= 0 || len(field) >= 16 && span(field, lower|soft) < len(field)
}

// variety counts the different fields at p, up to one more than numbered.
func variety(es []*entry, p int) int {
	seen := make([]uint64, 0, numbered+1)
	for _, e := range es {
		if h := hash(field(e.shape[p:])); !slices.Contains(seen, h) {
			if seen = append(seen, h); len(seen) > numbered {
				break
			}
		}
	}
	return len(seen)
}

func keysOf(es []*entry) (n int64) {
	for _, e := range es {
		n += e.keys
	}
	return n
}

// hash is FNV-1a with both wildcards alike. The length is in the low byte, so
// that even a collision cannot lead fold past the end of a shape.
func hash(s []byte) uint64 {
	h := uint64(14695981039346656037)
	for _, c := range s {
		h = (h ^ uint64(max(c, learned))) * 1099511628211
	}
	return h<<8 | uint64(len(s)&0xff)
}

// sortByToken brings together the entries that have the same token at p.
func sortByToken(es []*entry, p int) {
	for _, e := range es {
		e.order = hash(token(e.shape[p:]))
	}
	slices.SortFunc(es, func(a, b *entry) int { return cmp.Compare(a.order, b.order) })
}

func runs(es []*entry) iter.Seq[[]*entry] {
	return func(yield func([]*entry) bool) {
		for start, i := 0, 1; i <= len(es); i++ {
			if i == len(es) || es[i].order != es[start].order {
				if !yield(es[start:i]) {
					return
				}
				start = i
			}
		}
	}
}
