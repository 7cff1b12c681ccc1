package sweep

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// This is how the recorder trims a key that is too busy for WATCH. action.Witness says why it is safe.

// stasher names stashes, and remembers which commands the server has let us fill one with.
type stasher struct {
	tag   string // of the last
	tried []string
}

// name is a new one, in the key's slot.
func (s *stasher) name(key string) string {
	slot := upstream.Slot(key)
	for n := 0; s.tag == "" || upstream.Slot(s.tag) != slot; n++ {
		s.tag = strconv.Itoa(n)
	}
	return rules.OwnPrefix + "stash:{" + s.tag + "}:" + rand.Text()
}

// addWitness puts the witness ahead of the key's edit. If the server will not have it, the key is left.
func (r *recorder) addWitness(it *item) {
	if it.Witness.Stash != nil {
		it.Inverse.Stash = r.stash.name(it.Name)
	}
	it.Edit.Ahead = it.Witness.Commands(it.Inverse, r.keep)
	first := it.Edit.Ahead[0][0]
	if it.Inverse.Stash == "" || slices.Contains(r.stash.tried, first) {
		return
	}
	// A stash that could not be removed must not be made, so that goes first.
	unlink := [][]string{{"unlink", it.Inverse.Stash}}
	for _, commands := range [][][]string{unlink, slices.Concat(it.Edit.Ahead, unlink)} {
		if err := r.aside(commands); err != nil {
			why := safeguard.KeptWriting.Why + ", and the server refused the copy that BACKUP then needs: " + text.Brief(upstream.Code(err))
			it.Decision, it.More = action.Decision{Skip: safeguard.Skip{Why: why}}, false
			return
		}
	}
	r.stash.tried = append(r.stash.tried, first)
}

// aside sends commands on another connection, since the worker's own may be in MULTI.
func (r *recorder) aside(commands [][]string) error {
	replies, err := r.writer.session.wire.AskOther(r.server.node, commands)
	return cmp.Or(upstream.FirstError(replies), err)
}

// settleWitnessed is given the replies of a transaction that ran. It corrects the batch, and only then removes its stashes.
func (r *recorder) settleWitnessed(replies []upstream.Value) (err error) {
	var unlinks [][]string
	amended := false
	for i, items := range r.writer.commands {
		if items == nil || items[0].Witness == nil || !items[0].Busy {
			continue
		}
		it, witness := items[0], replies[i-1]
		if it.Inverse.Stash != "" {
			unlinks = append(unlinks, []string{"unlink", it.Inverse.Stash})
		}
		if replies[i].Err != nil {
			witness = upstream.Value{} // nothing was removed
		}
		seen, expected := it.Inverse.Witnessed(witness)
		if !expected {
			it.Inverse, it.Edit.Elements = seen, int64(len(seen.Elements))
			r.records[slices.Index(r.items, it)] = recordOf(it)
			amended = true
		}
	}
	if amended {
		err = r.backup.Amend(r.batch, r.records)
	} else {
		err = r.backup.Settle(r.batch, true)
	}
	if err == nil && unlinks != nil {
		_ = r.aside(unlinks) // a stash also has a TTL
	}
	return err
}
