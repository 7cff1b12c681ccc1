package action

import (
	"slices"
	"time"

	"github.com/redsweep/redsweep/rules/fact"
)

// Witness lets a trim with BACKUP do without WATCH, which never commits on a key that is written all the time.
// Its commands go ahead of the edit in one transaction, so their last reply is exactly what the edit removes.
//
// A record is still on disk first. Where the edit can remove nothing beyond that record, a Read is enough.
// Where it can, as when a feed has grown since, the server first copies the elements to a stash: a key of
// our own that stays until the record has been corrected. So at every moment they are upstream or on disk.
type Witness struct {
	Read []string
	// Stash returns the command that copies the elements to a key. A list's neighbour goes first.
	Stash func(to string) []string
}

// Commands are those that go ahead of the edit. A stash that is left behind goes after keep.
func (w *Witness) Commands(r *Removal, keep time.Duration) [][]string {
	if w.Stash == nil {
		return [][]string{w.Read}
	}
	return [][]string{w.Stash(r.Stash), {"pexpire", r.Stash, itoa(keep.Milliseconds())}, r.readStash()}
}

func (r *Removal) readStash() []string {
	if r.Kind == "list" {
		return []string{"lrange", r.Stash, "0", "-1"}
	}
	return []string{"zrange", r.Stash, "0", "-1", "withscores"}
}

// Witnessed returns the removal as a witness saw it, and whether that is as expected.
func (r *Removal) Witnessed(reply fact.Reply) (seen *Removal, expected bool) {
	seen = new(*r)
	seen.Stash = ""
	switch {
	case r.Kind == "stream":
		seen.Elements = entriesOf(reply.Items)
	case r.Kind == "zset":
		seen.Elements = elementsOf(reply.Items, 2)
	case r.Kind == "set":
		seen.Elements = nil
		for i, e := range r.Elements {
			if reply.At(i).Int == 1 {
				seen.Elements = append(seen.Elements, e)
			}
		}
	case r.Inside:
		seen.Elements = r.Elements[:min(len(r.Elements), len(reply.Items))]
	default:
		seen.cutAt(elementsOf(reply.Items, 1))
	}
	seen.Length += int64(len(seen.Elements) - len(r.Elements))
	return seen, seen.Neighbour == r.Neighbour && slices.EqualFunc(seen.Elements, r.Elements, Element.equal)
}
