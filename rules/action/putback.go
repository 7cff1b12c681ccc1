package action

import (
	"slices"
	"strconv"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

var (
	noPlace = leave(0, "its elements cannot return to their place, in a stream or inside a list; their record stays, and "+sayAS)
	wentOn  = leave(safeguard.Gone, "it has expired or been deleted since it was trimmed; FORCE GONE restores the elements all the same, and "+sayAS)

	someRewritten = safeguard.Skip{Why: "some of its elements have been written again since, and keep their new values; the others are back. " +
		"AS prefix with FORCE AGAIN restores the old ones under another name"}
)

// putBack returns the elements of one record to their key, beside whatever is there.
func (at *undoCursor) putBack(k fact.Reader, turn Turn) Decision {
	// One guard stands for all the reads, so that it alone is what a busy key does without.
	k = k.Unguarded()
	saved := turn.Saved
	r := stashed(k, saved)
	k.Need(fact.Type | fact.Deadline)
	if k.Waiting() || len(r.Elements) == 0 {
		return Decision{}
	}
	kind, _ := k.Type()
	deadline, clock, _ := k.Deadline()
	onPaper := turn.Dry && at.wrote
	exists := !k.Gone() || onPaper
	at.emptied = at.emptied || r.Empties()
	switch {
	case exists && saved.Copy && !at.ownsCopy(saved):
		return nameTaken
	case !k.Gone() && kind != r.Kind:
		return Decision{Skip: Rewritten}
	case !exists && saved.Before != fact.NoTTL && saved.Before <= clock:
		return pastDeadline
	case !exists && !at.emptied && !saved.Copy && !k.Forces(safeguard.Gone):
		return wentOn
	case !saved.Copy && (r.Kind == "stream" && exists && !at.wrote || r.Inside && !r.Empties()):
		return noPlace
	}
	var d Decision
	switch r.Kind {
	case "list":
		d = pushBack(k, saved, r, exists && !onPaper)
	case "stream":
		d = appendEntries(k, r)
	default:
		d = at.addAbsent(k, r, clock)
	}
	if d.Edit.Op == OpNone {
		return d
	}
	d.Edit.Rests = fact.Deadline
	const soon = 1000 // milliseconds. Elements added to a key that has just expired would have no deadline
	d.Edit.OnlyAdds = d.Edit.OnlyAdds && exists && (deadline == fact.NoTTL || deadline > clock+soon)
	if !exists && saved.Before != fact.NoTTL {
		d.Edit.add("pexpireat", k.Name(), itoa(saved.Before))
	}
	return d
}

// stashed is the record's removal. If the job ended before it could correct that, the stash has the last word.
func stashed(k fact.Reader, saved *Saved) *Removal {
	r := saved.Removal
	if r.Stash == "" {
		return r
	}
	stash, _ := k.Ask(fact.Read{Args: r.readStash(), Weight: len(r.Elements), Elsewhere: true})
	if len(stash.Items) == 0 {
		return r
	}
	seen, _ := r.Witnessed(stash)
	return seen
}

// add makes a command the last of an edit that puts elements back.
func (e *Edit) add(args ...string) {
	if e.Op != OpNone {
		e.Ahead = append(e.Ahead, e.Args)
	}
	e.Op, e.Args = OpPutBack, args
}

// addAbsent puts back those members or fields that the key lacks.
func (at *undoCursor) addAbsent(k fact.Reader, r *Removal, clock int64) (d Decision) {
	name := k.Name()
	current, ok := k.Read(int64(len(r.Elements)), append([]string{lookCommands[r.Kind], name}, namesOf(r.Elements)...)...)
	if !ok {
		return d
	}
	var absent []Element
	for i, e := range r.Elements {
		switch now := current.At(i); {
		case e.Deadline != 0 && e.Deadline <= clock:
			d.Note = Note{"left", "some fields are not restored, because their old deadlines have passed"}
		case now.Null || r.Kind == "set" && now.Int == 0:
			absent = append(absent, e)
		case !sameValue(r.Kind, now.Text, e.Value):
			at.held = someRewritten
		}
	}
	if len(absent) > 0 {
		d.Edit = additions(r.Kind, name, absent)
	}
	return d
}

// sameValue allows for ZSCAN, which writes scores in its own way.
func sameValue(kind, a, b string) bool {
	if kind != "zset" {
		return a == b
	}
	first, _ := strconv.ParseFloat(a, 64)
	second, _ := strconv.ParseFloat(b, 64)
	return first == second
}

func additions(kind, name string, elements []Element) Edit {
	edit := Edit{Elements: int64(len(elements)), OnlyAdds: true}
	switch kind {
	case "set":
		edit.add(append([]string{"sadd", name}, namesOf(elements)...)...)
	case "zset":
		args := []string{"zadd", name, "nx"}
		for _, e := range elements {
			args = append(args, e.Value, e.Name)
		}
		edit.add(args...)
	default:
		for _, e := range elements {
			edit.add("hsetnx", name, e.Name, e.Value)
			if e.Deadline != 0 {
				edit.add("hpexpireat", name, itoa(e.Deadline), "fields", "1", e.Name)
				edit.OnlyAdds = false
			}
		}
	}
	return edit
}

// appendEntries adds to a stream that this undo makes. An entry that was recorded twice goes in once.
func appendEntries(k fact.Reader, r *Removal) (d Decision) {
	info, _ := k.Read(1, "xinfo", "stream", k.Name())
	last, _ := parseStreamID(info.Field("last-generated-id").Text)
	var behind []Element
	for _, e := range r.Elements {
		id, _ := parseStreamID(e.Name)
		if !last.before(id) {
			behind = append(behind, e)
			continue
		}
		d.Edit.add(append([]string{"xadd", k.Name(), e.Name}, e.Fields...)...)
		d.Edit.Elements++
	}
	if len(behind) == 0 {
		return d
	}
	there, _ := k.Read(int64(4*len(behind)), "xrange", k.Name(), behind[0].Name, behind[len(behind)-1].Name, "count", itoa(int64(len(behind))))
	if len(there.Items) < len(behind) {
		return noPlace
	}
	return d
}

// pushBack returns items to their end of a list, if that end is as the job left it.
func pushBack(k fact.Reader, saved *Saved, r *Removal, exists bool) (d Decision) {
	push, end := "lpush", "0"
	if r.Tail {
		push, end = "rpush", "-1"
	}
	switch {
	case !exists:
	case saved.Copy:
		if saved.MayStand && r.liesAt(k, r.endIndex()) {
			return d
		}
	default:
		item, _ := k.Read(1, "lindex", k.Name(), end)
		fits := digestOfText(item.Text) == r.Neighbour
		n, ok := k.Length()
		asLeft := fits && n == r.Length-int64(len(r.Elements))
		if !ok || !asLeft && (saved.MayStand || !fits) && r.isBack(k) {
			return d
		}
		if !fits {
			return leave(0, "the end of the list that was trimmed has changed since, so its items would be out of order; their record stays, and "+sayAS)
		}
	}
	d.Edit = Edit{Elements: int64(len(r.Elements)), OnlyAdds: !saved.Copy}
	d.Edit.add(append([]string{push, k.Name()}, namesOf(r.Elements)...)...)
	return d
}

// endIndex is where the items start if they are at their end of the list.
func (r *Removal) endIndex() int64 {
	if r.Tail {
		return -int64(len(r.Elements))
	}
	return 0
}

// isBack looks for the items at their end, and where they were as counted from the other end.
func (r *Removal) isBack(k fact.Reader) bool {
	old := -r.Length
	if r.Tail {
		old = r.Length - int64(len(r.Elements))
	}
	return r.liesAt(k, r.endIndex()) || r.liesAt(k, old)
}

// liesAt reports whether the list has the items from an index on.
func (r *Removal) liesAt(k fact.Reader, index int64) bool {
	count := int64(len(r.Elements))
	found, _ := k.Read(count, "lrange", k.Name(), itoa(index), itoa(index+count-1))
	if !r.Tail {
		found.Items = slices.Clone(found.Items)
		slices.Reverse(found.Items)
	}
	return slices.EqualFunc(found.Items, r.Elements, func(item fact.Reply, e Element) bool { return item.Text == e.Name })
}
