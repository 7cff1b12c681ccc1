package action

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// tiedSteps is how many steps' worth of members go at once when they share a score.
const tiedSteps = 3

// scoreTrim is ZREMRANGEBYSCORE. Each step removes a part of the range, from the low end,
// so it is right whatever is written meanwhile. Only what the bounds read needs a guard.
type scoreTrim struct{ min, max scoreBound }

type scoreBound struct {
	expr.Number
	open  string // "(" or ""
	fixed string // its word, if that is the same for every key
}

// word is the bound as the server takes it, given its value for a key.
func (b *scoreBound) word(value float64) string {
	if b.fixed != "" {
		return b.fixed
	}
	return b.open + text.Score(value)
}

// scoreCursor is the part of the range that is left.
type scoreCursor struct {
	from, to string
	held     safeguard.Skip // why an earlier part stays
	stride   stride
}

// ScoreTrim reads ZREMRANGEBYSCORE.
func ScoreTrim(scope *expr.Scope, v []string) (Action, error) {
	low, errLow := parseScoreBound(scope, &v[0])
	high, errHigh := parseScoreBound(scope, &v[1])
	return &scoreTrim{low, high}, cmp.Or(errLow, errHigh)
}

func parseScoreBound(scope *expr.Scope, word *string) (b scoreBound, err error) {
	number := *word
	if strings.HasPrefix(number, "(") && !expr.Parses(number) {
		b.open, number = "(", number[1:]
	}
	switch strings.ToLower(number) {
	case "-inf":
		b.Number = expr.Constant(math.Inf(-1))
	case "inf", "+inf":
		b.Number = expr.Constant(math.Inf(1))
	default:
		b.Number, err = scope.Number(&number)
	}
	if value, same := b.Fixed(); same {
		b.fixed = b.word(value)
	}
	*word = b.open + number
	return b, err
}

func (a *scoreTrim) Traits() Traits {
	return Traits{Trims: "zset", Once: a.min.MovesWithTrim() || a.max.MovesWithTrim(), Timed: a.min.IsTime || a.max.IsTime}
}

func (a *scoreTrim) Decide(k fact.Reader, turn Turn) Decision {
	sizing := k.Unguarded()
	at, begun := turn.Cursor.(scoreCursor)
	if begun {
		return at.step(sizing, turn.Recall)
	}
	low, high, known := bounds(k, a.min.Number, a.max.Number)
	if !known {
		return Decision{Unknown: true}
	}
	if turn.Trial {
		return Decision{Skip: a.checkHighest(sizing, low, high, true)}
	}
	at = scoreCursor{from: a.min.word(low), to: a.max.word(high)}
	if (a.min.IsTime || a.max.IsTime) && !k.Forces(safeguard.Units) {
		skip := a.checkUnits(sizing, at, low, high)
		if skip.Why != "" || k.Waiting() {
			return Decision{Skip: skip}
		}
	}
	return at.step(sizing, turn.Recall)
}

func (at scoreCursor) step(k fact.Reader, recall Recall) Decision {
	d := Decision{Skip: at.held}
	inRange := countScores(k, at.from, at.to)
	if inRange == 0 {
		return d
	}
	n, ok := k.Length()
	if !ok {
		return d
	}
	size := at.stride.size(recall)
	if inRange <= size {
		return at.remove(k, recall, at.to, inRange, n)
	}
	last, _ := k.Read(Step/10, "zrangebyscore", k.Name(), at.from, at.to, "withscores", "limit", itoa(size-1), "1")
	if last.At(1).Null {
		d.Next = at // it shrank between our reads
		return d
	}
	cut := last.At(1).Text
	to, rest, removed := cut, "("+cut, countScores(k, at.from, cut)
	if removed > tiedSteps*size {
		below := countScores(k, at.from, "("+cut)
		switch {
		case k.Waiting():
			return d
		case below > 0:
			to, rest, removed = "("+cut, cut, below
		case removed > tiedSteps*Step && !k.Forces(safeguard.Big):
			skip := safeguard.TooBig("thousands of members share one score")
			return Decision{Skip: skip, Next: scoreCursor{rest, at.to, skip, at.stride}}
		case recall == RecallAll:
			return at.removeSomeTies(k, n)
		}
	}
	d = at.remove(k, recall, to, removed, n)
	d.Next = scoreCursor{rest, at.to, at.held, at.stride.after(d.Inverse)}
	return d
}

// remove takes that many of n members, up to a score.
func (at scoreCursor) remove(k fact.Reader, recall Recall, to string, removed, n int64) Decision {
	name := k.Name()
	d := Decision{Skip: at.held, Edit: trim(removed, n, "zremrangebyscore", name, at.from, to)}
	switch {
	case k.Waiting():
	case recall == RecallFew:
		d.Inverse = at.lowest(k, min(few, removed), n)
	case recall == RecallAll:
		d.Inverse = at.lowest(k, removed, n)
		d.Witness = &Witness{Stash: func(stash string) []string { return []string{"zrangestore", stash, name, at.from, to, "byscore"} }}
	}
	return d
}

// lowest reads the first members of the range.
func (at scoreCursor) lowest(k fact.Reader, count, n int64) *Removal {
	members := at.stride.read(k, count, "zrangebyscore", k.Name(), at.from, at.to, "withscores", "limit", "0", itoa(count))
	return &Removal{Kind: "zset", Length: n, Elements: elementsOf(members.Items, 2)}
}

// removeSomeTies is for more members of one score than a record holds. If the step cannot grow, they go by name.
func (at scoreCursor) removeSomeTies(k fact.Reader, n int64) Decision {
	some := at.lowest(k, at.stride.page.count(), n)
	next := at
	next.stride = at.stride.after(some)
	d := Decision{Skip: at.held, Next: next}
	if len(some.Elements) > 0 && next.stride.page.count() < 2*at.stride.page.count() {
		d.Edit, d.Inverse = some.byName("zrem", k.Name()), some
	}
	return d
}

// countScores is 0 while the count is awaited.
func countScores(k fact.Reader, from, to string) int64 {
	count, _ := k.Read(1, "zcount", k.Name(), from, to)
	return count.Int
}

// checkUnits says why the key's scores are not in the units of the bounds, if they are not.
func (a *scoreTrim) checkUnits(k fact.Reader, at scoreCursor, low, high float64) safeguard.Skip {
	inRange := countScores(k, at.from, at.to)
	skip := a.checkHighest(k, low, high, inRange == 0)
	if skip.Why != "" || inRange == 0 || k.Waiting() {
		return skip
	}
	n, _ := k.Length()
	skip = a.checkOpenEnd(k, low, high)
	if skip.Why != "" || inRange < n {
		return skip
	}
	return a.checkHighest(k, low, high, true)
}

// checkHighest compares the highest score with the bounds that are times. A huge score may be
// a marker among others in the right units, so it counts only if it is said to stand for them all.
func (a *scoreTrim) checkHighest(k fact.Reader, low, high float64, standsForAll bool) safeguard.Skip {
	top, _ := k.Read(1, "zrange", k.Name(), "-1", "-1", "withscores")
	score, _ := strconv.ParseFloat(top.At(1).Text, 64)
	misfits := func(time float64) bool {
		return safeguard.OtherUnits(time, score) && (standsForAll || math.Abs(score) < math.Abs(time))
	}
	switch {
	case a.min.IsTime && misfits(low):
		return safeguard.WrongUnits("the scores look", low, score)
	case a.max.IsTime && misfits(high):
		return safeguard.WrongUnits("the scores look", high, score)
	}
	return safeguard.Skip{}
}

// checkOpenEnd is for a key with mixed units: no date in other units may lie in the open end of the range.
func (a *scoreTrim) checkOpenEnd(k fact.Reader, low, high float64) safeguard.Skip {
	time, from, to := high, max(low, safeguard.LeastDate), high*safeguard.LeastRatio
	if !a.max.IsTime {
		time, from, to = low, low*safeguard.MostRatio, min(high, math.MaxFloat64)
	}
	if time <= 0 || from > to {
		return safeguard.Skip{}
	}
	odd, _ := k.Read(1, "zrangebyscore", k.Name(), text.Score(from), text.Score(to), "withscores", "limit", "0", "1")
	score, err := strconv.ParseFloat(odd.At(1).Text, 64)
	if err != nil {
		return safeguard.Skip{}
	}
	return safeguard.WrongUnits("some scores look", time, score)
}
