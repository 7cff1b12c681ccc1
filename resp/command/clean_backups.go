package command

import (
	"math"
	"strconv"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/rules"
)

func (h cleaner) show(c *Call) Reply {
	id, words := c.Args[0], c.Args[1:]
	var cursor int64
	var err error
	if len(words)%2 == 1 {
		cursor, err = wholeNumber("cursor", words[0], 0, math.MaxInt64)
		words = words[1:]
	}
	if err != nil {
		return Usagef("%v; write CLEAN.SHOW id [cursor] [MATCH glob]", err)
	}
	names, err := rules.ParseNames(words)
	if err != nil {
		return Usage(err)
	}
	keys, next, err := h.engine.Show(id, cursor, names)
	if err != nil {
		return Fail(err)
	}
	return Array(Bulk(strconv.FormatInt(next, 10)), ArrayOf(keys, shownKey))
}

func shownKey(k journal.Key) Reply {
	change := "ttl"
	switch {
	case k.Deleted:
		change = "deleted"
	case k.Trimmed:
		change = "trimmed"
	}
	return Map(
		Field{"key", Bulk(k.Name)}, Field{"db", Int(k.DB)}, Field{"change", Bulk(change)},
		Field{"elements", Int(k.Elements)}, Field{"bytes", Int(k.Bytes)}, Field{"restored", Bool(k.Restored)},
	)
}

func (h cleaner) forget(c *Call) Reply {
	names, err := rules.ParseNames(c.Args[1:])
	if err != nil {
		return Usage(err)
	}
	done, err := h.engine.Forget(c.Session.User.Name, c.Args[0], names)
	return replyOr(err, Map(Field{"backups", Int(done.Backups)}, Field{"records", Int(done.Records)}))
}
