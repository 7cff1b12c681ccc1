package shape

import "slices"

const (
	alikeCrowd = 16 // this many words before the same word are values, such as tenants
	rareCrowd  = 24 // and so are this many rare words in one place,
	bigCrowd   = 64 // or this many common ones
	firstWord  = 8  // the last two are this many times larger for a name's first word
)

// head is the next word of some names with the separators around it, or the stem of that word.
type head struct {
	text   string
	isStem bool
}

// crowds tells the values among the heads in one place from the names, by how many there are of a kind.
type crowds struct {
	after   pattern
	ids     int            // how many names have an id here
	before  map[string]int // how many heads stand before each word
	byShape map[headShape]*crowd
	all     crowd
}

// headShape is how a head ends, and how most of its names go on.
type headShape struct {
	separator byte
	beforeID  bool
}

type crowd struct{ rare, common, rareKeys, keys int }

func findCrowds(after pattern, heads map[head][]tail, ids int) crowds {
	c := crowds{after: after, ids: ids, before: map[string]int{}, byShape: map[headShape]*crowd{}}
	lastHead := map[string]head{}
	for h, tails := range heads {
		for _, t := range tails {
			word := h.follower(t)
			if word != "" && lastHead[word] != h {
				lastHead[word] = h
				c.before[word]++
			}
		}
		shape := h.shape(tails)
		if c.byShape[shape] == nil {
			c.byShape[shape] = &crowd{}
		}
		c.byShape[shape].add(len(tails))
		c.all.add(len(tails))
	}
	return c
}

func (c *crowd) add(keys int) {
	c.keys += keys
	if keys >= few {
		c.common++
		return
	}
	c.rare++
	c.rareKeys += keys
}

// has reports whether a head is a value.
func (c crowds) has(h head, tails []tail) bool {
	alike := 0
	for _, t := range tails {
		if c.before[h.follower(t)] >= alikeCrowd {
			alike++
		}
	}
	if alike*2 > len(tails) {
		return true
	}
	peers, scale := c.byShape[h.shape(tails)], 1
	if !c.after.hasWord() {
		scale = firstWord
	}
	if len(tails) >= few {
		mostlyRare := scale == 1 && peers.rare > rareCrowd && peers.rareKeys*5 > peers.keys
		return mostlyRare || peers.common > bigCrowd*scale
	}
	isStray := c.ids >= few && slices.ContainsFunc(tails, func(t tail) bool { return !isPlain(t.text) })
	if scale == 1 {
		peers = &c.all
	}
	return isStray || c.after.endsInWildcard() || peers.rare > rareCrowd*scale || peers.common > bigCrowd*scale
}

// follower returns the word after the head, unless that is an id.
func (h head) follower(t tail) string {
	word, _ := nextWord(t.text[len(h.text):])
	if h.isStem || isID(word) {
		return ""
	}
	return word
}

func (h head) shape(tails []tail) headShape {
	last := h.text[len(h.text)-1]
	if kinds[last]&separator == 0 {
		return headShape{}
	}
	ids := 0
	for _, t := range tails {
		if h.follower(t) == "" {
			ids++
		}
	}
	return headShape{last, ids*2 > len(tails)}
}
