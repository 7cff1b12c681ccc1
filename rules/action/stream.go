package action

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

type streamID struct{ ms, seq uint64 }

var lastID = streamID{math.MaxUint64, math.MaxUint64}

func parseStreamID(word string) (id streamID, ok bool) {
	ms, seq, hasSeq := strings.Cut(word, "-")
	var err error
	id.ms, err = strconv.ParseUint(ms, 10, 64)
	if err == nil && hasSeq {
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
	maxLen int64
	minID  streamID
	byAge  bool // minID is a time
	groups consumers
}

type streamCursor struct {
	from string // the id to read on from
	page pageSize
	goal goal
}

// StreamTrim reads XTRIM.
func StreamTrim(scope *expr.Scope, v []string) (Action, error) {
	ways := []string{"MAXLEN", "MINID", "OLDER"}
	way, err := text.OneOf("way to trim", v[0], ways)
	if err != nil {
		return nil, err
	}
	v[0] = ways[way]
	switch v[0] {
	case "MAXLEN":
		maxLen, err := text.ParseCount(v[1], 0, math.MaxInt64)
		return &streamTrim{maxLen: maxLen, minID: lastID}, err
	case "MINID":
		minID, ok := parseStreamID(v[1])
		if !ok {
			return nil, fmt.Errorf("%s is not a stream id such as 1700000000000-0", text.Brief(v[1]))
		}
		return &streamTrim{minID: minID}, nil
	}
	scope.UsesNow = true
	age, err := text.ParseDuration(v[1])
	minID := streamID{ms: uint64(max(0, scope.Now.Add(-age).UnixMilli()))}
	v[0], v[1] = "MINID", minID.String()
	return &streamTrim{minID: minID, byAge: true}, err
}

func (*streamTrim) Traits() Traits { return Traits{Trims: "stream", Pages: true} }

func (a *streamTrim) Decide(k fact.Reader, turn Turn) (d Decision) {
	// Entries are added only after the cut and groups only move on, and WATCH would not see them move.
	k = k.Unguarded()
	at, _ := turn.Cursor.(streamCursor)
	n, ok := k.Length()
	if !ok || n <= a.maxLen {
		return Decision{}
	}
	floor, slowest := a.groups.floor(k)
	if k.Waiting() {
		return Decision{}
	}
	// An emptied stream still exists, hence the n+1 below.
	if floor == lastID && a.minID == lastID && turn.Recall == RecallNone {
		keep := max(a.maxLen, at.goal.from(n)-Step)
		if keep > a.maxLen {
			d.Next = streamCursor{at.from, at.page, goal(keep)}
		}
		d.Edit = trim(n-keep, n+1, "xtrim", k.Name(), "maxlen", itoa(keep))
		return d
	}
	// Cutting at an id that was read means that entries added meanwhile cannot move the cut past a group.
	want := min(n-a.maxLen, at.page.count())
	entries, _ := k.Read(want*4, "xrange", k.Name(), cmp.Or(at.from, "-"), a.minID.String(), "count", itoa(want))
	surplus := a.surplus(k)
	var cut streamID
	var removed int64
	for _, entry := range entries.Items[:min(surplus, int64(len(entries.Items)))] {
		id, valid := parseStreamID(entry.At(0).Text)
		if !valid || !id.before(a.minID) {
			break
		}
		if a.byAge && id.ms >= safeguard.LeastDate && safeguard.OtherUnits(float64(a.minID.ms), float64(id.ms)) && !k.Forces(safeguard.Units) {
			return Decision{Skip: safeguard.WrongUnits("its ids look", float64(a.minID.ms), float64(id.ms))}
		}
		if !id.before(floor) {
			d.Skip = slowest.holdsBack()
			break
		}
		cut, removed = id.next(), removed+1
	}
	// If the stream shrank under us, some of this page may be gone already, and the surplus lie further on.
	shrank := removed > 0 && removed == surplus && surplus < want
	if removed == at.page.count() || shrank {
		page := at.page.after(entries)
		if turn.Recall == RecallAll {
			page = at.page.resized(entries.Bytes(), Step) // each step waits for the disk
		}
		d.Next = streamCursor{cut.String(), page, at.goal}
	}
	if removed == 0 {
		return d
	}
	d.Edit = trim(removed, n+1, "xtrim", k.Name(), "minid", cut.String())
	if turn.Recall == RecallNone && !k.Can().FaultyMinID {
		return d
	}
	removal := &Removal{Kind: "stream", Length: n, Elements: entriesOf(entries.Items[:removed])}
	if k.Can().FaultyMinID {
		d.Edit.Args = removal.byName("xdel", k.Name()).Args
	}
	if turn.Recall != RecallNone {
		d.Inverse = removal
		d.Witness = &Witness{Read: []string{"xrange", k.Name(), "-", removal.Elements[removed-1].Name}}
	}
	return d
}

// surplus is how many entries lie beyond maxLen. It must be asked for after the page:
// by an earlier length, a page that follows someone else's trim would reach into what is kept.
func (a *streamTrim) surplus(k fact.Reader) int64 {
	if a.maxLen == 0 {
		return math.MaxInt64
	}
	length, _ := k.Read(1, "xlen", k.Name())
	return max(0, k.Remaining(length.Int)-a.maxLen)
}
