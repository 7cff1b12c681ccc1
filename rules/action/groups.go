package action

import (
	"errors"
	"slices"

	"github.com/redsweep/redsweep/rules/expr"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// consumers are the groups of a stream that an action waits for. They only move on, and WATCH would not see them move.
type consumers struct{ ignored []string }

type group struct {
	name    string
	next    streamID // the first that it has not been given
	pending bool
}

// IgnoreGroup reads IGNOREGROUP.
func IgnoreGroup(a Action, scope *expr.Scope, v []string) error {
	groups := consumersOf(a)
	if groups == nil {
		return errors.New("goes only with XTRIM and XDEL")
	}
	v[0] = scope.Fill(v[0], expr.Verbatim)
	groups.ignored = append(groups.ignored, v[0])
	return nil
}

func consumersOf(a Action) *consumers {
	switch a := a.(type) {
	case *streamTrim:
		return &a.groups
	case *elementTrim:
		if entries, ok := a.collection.(*streamEntries); ok {
			return &entries.groups
		}
	}
	return nil
}

func (c consumers) list(k fact.Reader) (groups []group) {
	if k.Forces(safeguard.Groups) {
		return nil
	}
	reply, _ := k.Read(1, "xinfo", "groups", k.Name())
	for _, g := range reply.Items {
		name := g.Field("name").Text
		// An id that cannot be read comes out as 0-0, which spares every entry.
		delivered, _ := parseStreamID(g.Field("last-delivered-id").Text)
		if !slices.Contains(c.ignored, name) {
			groups = append(groups, group{name, delivered.next(), g.Field("pending").Int > 0})
		}
	}
	return groups
}

// floor returns the least id that some group has pending or has not been given, and that group.
func (c consumers) floor(k fact.Reader) (floor streamID, slowest group) {
	floor = lastID
	for _, g := range c.list(k) {
		id := g.next
		for _, oldest := range g.pendingIDs(k, "-", "+", 1) {
			if oldest.before(id) {
				id = oldest
			}
		}
		if id.before(floor) {
			floor, slowest = id, g
		}
	}
	return floor, slowest
}

func (g group) pendingIDs(k fact.Reader, from, to string, most int64) (ids []streamID) {
	if !g.pending {
		return nil
	}
	reply, _ := k.Read(most, "xpending", k.Name(), g.name, from, to, itoa(most))
	for _, entry := range reply.Items {
		id, _ := parseStreamID(entry.At(0).Text)
		ids = append(ids, id)
	}
	return ids
}

// needs returns a test of whether the group has one of these entries pending, or has not been given it.
func (g group) needs(k fact.Reader, entries []Element) func(Element) bool {
	const most = 500
	pending := g.pendingIDs(k, entries[0].Name, entries[len(entries)-1].Name, most)
	return func(entry Element) bool {
		id, _ := parseStreamID(entry.Name)
		unlisted := len(pending) == most && pending[most-1].before(id)
		return !id.before(g.next) || unlisted || slices.Contains(pending, id)
	}
}

func (g group) holdsBack() safeguard.Skip {
	why := "consumer group " + text.Brief(g.name) + " has not finished with some entries, so they stay; " +
		"SPARE GROUPS says that you expect it, and IGNOREGROUP name or FORCE GROUPS removes them"
	return safeguard.Skip{Guard: safeguard.Groups, Why: why}
}
