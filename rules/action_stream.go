package rules

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

type streamID struct{ ms, seq uint64 }

var lastID = streamID{math.MaxUint64, math.MaxUint64}

func parseStreamID(text string) (id streamID, ok bool) {
	ms, seq, hasSeq := strings.Cut(text, "-")
	var err error
	if id.ms, err = strconv.ParseUint(ms, 10, 64); err == nil && hasSeq {
		id.seq, err = strconv.ParseUint(seq, 10, 64)
	}
	return id, err == nil
}

func (a streamID) String() string         { return fmt.Sprintf("%d-%d", a.ms, a.seq) }
func (a streamID) before(b streamID) bool { return a.ms < b.ms || a.ms == b.ms && a.seq < b.seq }

func (a streamID) next() streamID {
	switch {
	case a == lastID:
		return a
	case a.seq == math.MaxUint64:
		return streamID{a.ms + 1, 0}
	}
	return streamID{a.ms, a.seq + 1}
}

// streamTrim is XTRIM. It removes the entries that are both beyond maxLen and before minID.
type streamTrim struct {
	maxLen  int64
	minID   streamID
	byAge   bool     // minID is a time
	ignored []string // consumer groups
}

func parseIgnoreGroup(p *parser, v []string) error {
	a, ok := p.action.(*streamTrim)
	if !ok {
		return errors.New("goes only with XTRIM")
	}
	v[0] = p.fill(v[0], literal)
	a.ignored = append(a.ignored, v[0])
	return nil
}

func parseStreamTrim(p *parser, v []string) error {
	a := &streamTrim{minID: lastID}
	p.action = a
	ways := []string{"MAXLEN", "MINID", "OLDER"}
	way, err := oneOf("way to trim", v[0], ways)
	if err != nil {
		return err
	}
	switch v[0] = ways[way]; v[0] {
	case "MAXLEN":
		return count(&a.maxLen, v[1], 0, math.MaxInt64)
	case "MINID":
		var ok bool
		if a.minID, ok = parseStreamID(v[1]); !ok {
			return fmt.Errorf("%s is not a stream id such as 1700000000000-0", Brief(v[1]))
		}
		return nil
	}
	p.usesNow, a.byAge = true, true
	age, err := ParseDuration(v[1])
	a.minID = streamID{ms: uint64(max(0, p.env.Now.Add(-age).UnixMilli()))}
	v[0], v[1] = "MINID", a.minID.String()
	return err
}

func (*streamTrim) traits() traits { return traits{trims: "stream", pages: true} }

func (a *streamTrim) decide(j *Judge, k *Key) {
	n, ok := j.length()
	if !ok || n <= a.maxLen {
		return
	}
	floor, group, ok := a.groupFloor(j, k)
	if !ok {
		return
	}
	// An emptied stream still exists, hence the n+1 below.
	if floor == lastID && a.minID == lastID {
		keep := max(a.maxLen, k.walked(n)-Step)
		if keep > a.maxLen {
			k.again().length = keep
		}
		k.trim(n-keep, n+1, "xtrim", k.Name, "maxlen", itoa(keep))
		return
	}
	// Cutting at an id that was read means that entries added meanwhile cannot move the cut past a group.
	from, want := k.Progress.from, min(n-a.maxLen, k.pageSize())
	if from == "" {
		from = "-"
	}
	entries, ok := j.read(want*4, "xrange", k.Name, from, a.minID.String(), "count", itoa(want))
	surplus, counted := a.surplus(j, k)
	if !ok || !counted {
		return
	}
	var cut streamID
	var removed int64
	for _, entry := range entries.Items[:min(surplus, int64(len(entries.Items)))] {
		id, valid := parseStreamID(entry.at(0).Text)
		if !valid || !id.before(a.minID) {
			break
		}
		if a.byAge && id.ms >= leastDate && otherUnits(float64(a.minID.ms), float64(id.ms)) && j.rule.Force&ForceUnits == 0 {
			k.Skip = unitsSkip("its ids look", float64(a.minID.ms), float64(id.ms))
			return
		}
		if !id.before(floor) {
			k.Skip = Skip{ForceGroups, "consumer group " + Brief(group) + " has not finished with some entries, so they stay; " +
				"SPARE GROUPS says that you expect it, and IGNOREGROUP name or FORCE GROUPS removes them"}
			break
		}
		cut, removed = id.next(), removed+1
	}
	// If the stream shrank under us, some of this page may be gone already, and the surplus lie further on.
	shrank := removed > 0 && removed == surplus && surplus < want
	if removed == k.pageSize() || shrank {
		next := k.again()
		next.from, next.page = cut.String(), k.nextPage(entries)
	}
	if removed > 0 {
		k.trim(removed, n+1, "xtrim", k.Name, "minid", cut.String())
	}
}

// surplus is how many entries lie beyond maxLen. It must be asked for after the page:
// by an earlier length, a page that follows someone else's trim would reach into what is kept.
func (a *streamTrim) surplus(j *Judge, k *Key) (int64, bool) {
	if a.maxLen == 0 {
		return math.MaxInt64, true
	}
	length, ok := j.read(1, "xlen", k.Name)
	return max(0, length.Int-k.Pretend.Removed-a.maxLen), ok
}

// groupFloor returns the least id that some group has pending or has not been given.
func (a *streamTrim) groupFloor(j *Judge, k *Key) (floor streamID, group string, ok bool) {
	floor = lastID
	if j.rule.Force&ForceGroups != 0 {
		return floor, "", true
	}
	groups, ok := j.read(1, "xinfo", "groups", k.Name)
	for _, g := range groups.Items {
		name := g.field("name").Text
		if slices.Contains(a.ignored, name) {
			continue
		}
		// An id that cannot be read comes out as 0-0, which spares every entry.
		id, _ := parseStreamID(g.field("last-delivered-id").Text)
		id = id.next()
		if g.field("pending").Int > 0 {
			pending, read := j.read(1, "xpending", k.Name, name, "-", "+", "1")
			ok = ok && read
			if oldest, _ := parseStreamID(pending.at(0).at(0).Text); len(pending.Items) > 0 && oldest.before(id) {
				id = oldest
			}
		}
		if id.before(floor) {
			floor, group = id, name
		}
	}
	return floor, group, ok
}
