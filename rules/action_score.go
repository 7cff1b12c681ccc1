package rules

import (
	"math"
	"strconv"
	"strings"
)

// manyTies is the most members that one step removes when they share a score.
const manyTies = 3 * Step

// scoreTrim is ZREMRANGEBYSCORE. Each step removes a part of the range, from the low end.
type scoreTrim struct {
	min, max         *number
	minOpen, maxOpen string // "(" or ""
}

func parseScoreTrim(p *parser, v []string) (err error) {
	a := &scoreTrim{}
	p.action = a
	if a.min, a.minOpen, err = p.score(&v[0]); err == nil {
		a.max, a.maxOpen, err = p.score(&v[1])
	}
	return err
}

func (p *parser) score(text *string) (n *number, open string, err error) {
	if strings.HasPrefix(*text, "(") && !parses(*text) {
		open, *text = "(", (*text)[1:]
	}
	if sign, ok := map[string]int{"-inf": -1, "+inf": 1, "inf": 1}[strings.ToLower(*text)]; ok {
		n = &number{value: math.Inf(sign)}
	} else {
		n, err = p.number(text, false)
	}
	*text = open + *text
	return n, open, err
}

func formatScore(score float64) string {
	if size := math.Abs(score); size > 1e21 || size < 1e-6 {
		return strings.ToLower(strconv.FormatFloat(score, 'g', -1, 64))
	}
	return strconv.FormatFloat(score, 'f', -1, 64)
}

func (a *scoreTrim) traits() traits {
	return traits{trims: "zset", once: a.min.changes() || a.max.changes()}
}

func (a *scoreTrim) decide(j *Judge, k *Key) {
	low, high, from := k.Progress.low, k.Progress.high, k.Progress.from
	if k.Progress.Steps == 0 {
		var ok bool
		if low, high, ok = j.bounds(a.min, a.max); !ok {
			return
		}
		from = a.minOpen + formatScore(low)
	}
	checksUnits := k.Progress.Steps == 0 && j.rule.NeedsTrial()
	if j.Trial {
		a.checkUnits(j, k, low, high, true)
		return
	}
	k.Skip = k.Progress.held
	to := a.maxOpen + formatScore(high)
	inRange, ok := j.read(1, "zcount", k.Name, from, to)
	if checksUnits && !a.checkUnits(j, k, low, high, ok && inRange.Int == 0) || !ok || inRange.Int == 0 {
		return
	}
	n, ok := j.length()
	if checksUnits && !a.checkRange(j, k, low, high) || !ok {
		return
	}
	if checksUnits && inRange.Int >= n && !a.checkUnits(j, k, low, high, true) {
		return
	}
	if inRange.Int <= Step {
		k.trim(inRange.Int, n, "zremrangebyscore", k.Name, from, to)
		return
	}
	if a.step(j, k, from, to, n); k.More {
		k.next.low, k.next.high = low, high
	}
}

func (*scoreTrim) step(j *Judge, k *Key, from, to string, n int64) {
	last, ok := j.read(Step/10, "zrangebyscore", k.Name, from, to, "withscores", "limit", itoa(Step-1), "1")
	if !ok {
		return
	}
	next, cut := k.again(), last.at(1)
	if next.from = from; cut.Null {
		return // it shrank between our reads
	}
	through, ok := j.read(1, "zcount", k.Name, from, cut.Text)
	if !ok {
		return
	}
	next.from = "(" + cut.Text
	if through.Int <= manyTies {
		k.trim(through.Int, n, "zremrangebyscore", k.Name, from, cut.Text)
		return
	}
	switch below, ok := j.read(1, "zcount", k.Name, from, "("+cut.Text); {
	case !ok:
	case below.Int > 0:
		next.from = cut.Text
		k.trim(below.Int, n, "zremrangebyscore", k.Name, from, "("+cut.Text)
	case j.tooBig("thousands of members share one score"):
		next.held = k.Skip
	default:
		k.trim(through.Int, n, "zremrangebyscore", k.Name, from, cut.Text)
	}
}

// times are those of the two bounds that were made from now or date().
func (a *scoreTrim) times(low, high float64) (times []float64) {
	if a.min.isTime {
		times = append(times, low)
	}
	if a.max.isTime {
		times = append(times, high)
	}
	return times
}

// checkUnits reports whether the highest score has been read and is in the bounds' units, and skips the key if it is not.
// A huge score may be a marker among others in the right units, so it counts only if it is said to stand for them all.
func (a *scoreTrim) checkUnits(j *Judge, k *Key, low, high float64, standsForAll bool) bool {
	top, ok := j.read(1, "zrange", k.Name, "-1", "-1", "withscores")
	score, _ := strconv.ParseFloat(top.at(1).Text, 64)
	for _, time := range a.times(low, high) {
		if otherUnits(time, score) && (standsForAll || math.Abs(score) < math.Abs(time)) {
			k.Skip = unitsSkip("the scores look", time, score)
			return false
		}
	}
	return ok
}

// checkRange is checkUnits for a key with mixed units: no date in other units may lie in the open end of the range.
func (a *scoreTrim) checkRange(j *Judge, k *Key, low, high float64) bool {
	time, from, to := high, max(low, leastDate), high*leastRatio
	if !a.max.isTime {
		time, from, to = low, low*mostRatio, min(high, math.MaxFloat64)
	}
	if time <= 0 || from > to {
		return true
	}
	odd, ok := j.read(1, "zrangebyscore", k.Name, formatScore(from), formatScore(to), "withscores", "limit", "0", "1")
	if score, err := strconv.ParseFloat(odd.at(1).Text, 64); err == nil {
		k.Skip = unitsSkip("some scores look", time, score)
		return false
	}
	return ok
}
