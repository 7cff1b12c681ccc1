package rules

import (
	"fmt"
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
	if j.Trial {
		a.wrongUnits(j, k, low, high)
		return
	}
	k.Skip = k.Progress.held
	to := a.maxOpen + formatScore(high)
	inRange, ok := j.read(1, "zcount", k.Name, from, to)
	if !ok || inRange.Int == 0 {
		return
	}
	n, ok := j.length()
	// The trial saw only the first keys. One in other units shows itself by being emptied.
	if !ok || inRange.Int >= n && k.Progress.Steps == 0 && j.rule.NeedsTrial() && a.wrongUnits(j, k, low, high) {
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

// leastStamp is the year 1973 in seconds. A smaller number is no Unix time: a count, a day or 20270102.
const leastStamp = 1e8

// wrongUnits skips the key if a bound that is a time is not in the units of its highest score.
// It also returns true while that score is unread.
func (a *scoreTrim) wrongUnits(j *Judge, k *Key, low, high float64) bool {
	top, ok := j.read(1, "zrange", k.Name, "-1", "-1", "withscores")
	score, _ := strconv.ParseFloat(top.at(1).Text, 64)
	for i, n := range []*number{a.min, a.max} {
		bound := []float64{low, high}[i]
		// Zero and infinity stand for "always" and "never" in any units.
		if !ok || !n.isTime || min(bound, score) <= 0 || max(bound, score) < leastStamp || math.IsInf(score, 0) {
			continue
		}
		if min(bound, score) < leastStamp || max(bound/score, score/bound) > 300 {
			k.Skip = Skip{ForceUnits, fmt.Sprintf("the bound %s is in %s, but the scores look like %s; mend the bound, or add FORCE UNITS",
				formatScore(bound), timeUnit(bound), timeUnit(score))}
			return true
		}
	}
	return !ok
}

func timeUnit(stamp float64) string {
	if stamp < leastStamp {
		return "units other than Unix time"
	}
	return []string{"seconds", "milliseconds", "microseconds", "nanoseconds"}[min(3, int(math.Log10(stamp/leastStamp))/3)]
}
