package command

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/rules/text"
)

// ASetRows are the sharded sorted sets. The sets may be nil if they are never run.
func ASetRows(s *aset.Sets) []Row {
	a := &asets{s}
	name, member := Value("name"), Value("member")
	rows := []Row{{
		Name: "ASET.CREATE", Summary: "Make a sharded sorted set with chosen settings.",
		Help: "This is optional: the first ASET.ADD makes 16 pieces and 1 copy. The settings stay until the set is dropped.",
		Args: []Arg{name, Option("PIECES", "n").Optional(), Option("WRITEPOLICY", "copies").Optional()},
		Keywords: []Keyword{{"PIECES n", fmt.Sprintf("How many keys hold the members, up to %d.", aset.MaxPieces)},
			{"WRITEPOLICY copies", "How many servers, the primary included, must confirm each write."}},
		Examples: []string{"ASET.CREATE jobs PIECES 32"}, Arity: -2, Handler: a.named(a.create),
	}, {
		Name: "ASET.ADD", Summary: "Add members or change their scores, as ZADD does.",
		Args: []Arg{name, Block(Value("score"), member).Multiple()}, Examples: []string{"ASET.ADD jobs 10 mail 20 report"},
		Arity: -4, Mode: Pipelined, Handler: a.named(a.add),
	}, {
		Name: "ASET.REM", Summary: "Remove members, as ZREM does.",
		Args: []Arg{name, member.Multiple()}, Arity: -3, Mode: Pipelined, Handler: a.named(a.remove),
	}, {
		Name: "ASET.SCORE", Summary: "Return a member's score, as ZSCORE does.",
		Args: []Arg{name, member}, Arity: 3, Mode: Pipelined, Handler: a.named(a.score),
	}, {
		Name: "ASET.POP", Summary: "Remove and return the lowest members, as ZPOPMIN does.",
		Help: fmt.Sprintf("Each member goes to one consumer, on whichever sidecar. The count is at most %d. "+
			"Fewer come where the reply would pass %d MB, or the memory for replies runs out; the rest stay in the set.", aset.MaxReply, aset.MaxReplyBytes>>20),
		Args: []Arg{name, Value("count").Optional()}, Examples: []string{"ASET.POP jobs 100"}, Arity: -2, MaxArity: 3, Handler: a.named(a.pop),
	}, {
		Name: "ASET.RANGE", Summary: "Return the members between two scores, as ZRANGEBYSCORE does.",
		Help: fmt.Sprintf("A reply holds at most %d members and %d MB; a larger range is an error.", aset.MaxReply, aset.MaxReplyBytes>>20),
		Args: []Arg{name, Value("min"), Value("max"), Token("WITHSCORES").Optional(),
			Block(Token("LIMIT"), Value("offset"), Value("count")).Optional()},
		Examples: []string{"ASET.RANGE jobs -inf (20 WITHSCORES LIMIT 0 10"}, Arity: -4, Handler: a.named(a.between),
	}, {
		Name: "ASET.CARD", Summary: "Count the members, as ZCARD does.", Args: []Arg{name}, Arity: 2, Handler: a.named(a.card),
	}, {
		Name: "ASET.INFO", Summary: "Show a set's settings, and the key and size of each piece.",
		Args: []Arg{name}, Arity: 2, Handler: a.named(a.info),
	}, {
		Name: "ASET.DROP", Summary: "Remove a set and its settings.", Help: "The reply is 1 if it existed, and otherwise 0.",
		Args: []Arg{name}, Arity: 2, Handler: a.named(a.drop),
	}}
	for i := range rows {
		rows[i].Access = []Access{AccessASet}
	}
	return rows
}

type asets struct{ sets *aset.Sets }

func (a *asets) named(handler func(*Call, aset.Name) Reply) func(*Call) Reply {
	return func(c *Call) Reply {
		name, err := a.sets.Name(c.Args[0], c.Session.DB, c.Session.Selected)
		if err != nil {
			return Usage(err)
		}
		return handler(c, name)
	}
}

// pipeline holds the client's commands that are under way.
func (a *asets) pipeline(c *Call) *aset.Pipeline {
	if c.Session.asets == nil {
		c.Session.asets = a.sets.Pipeline()
	}
	return c.Session.asets
}

// pendingOp is the reply to a command in the client's pipeline. The first to be waited for finishes them all.
func pendingOp(c *Call, op *aset.Op, reply func(*Call, *aset.Op) Reply) Reply {
	return Pending(func() Reply {
		pipeline := c.Session.asets
		c.Session.asets = nil
		if pipeline != nil {
			pipeline.Finish()
		}
		return replyOr(op.Err, reply(c, op))
	})
}

func countReply(_ *Call, op *aset.Op) Reply { return Int(op.Count) }

func foundReply(c *Call, op *aset.Op) Reply { return scoreReply(c, op.Found) }

// scoreReply keeps the server's own digits where the protocol has only text.
func scoreReply(c *Call, m aset.Member) Reply {
	switch {
	case m.Text == "":
		return Null()
	case c.Session.Protocol == 3:
		return Double(m.Score)
	}
	return Bulk(m.Text)
}

// membersReply lists members for which the session has room.
func membersReply(c *Call, members []aset.Member, scores, paired bool) Reply {
	var reply Reply
	switch {
	case !scores:
		reply = ArrayOf(members, func(m aset.Member) Reply { return Bulk(m.Name) })
	case paired && c.Session.Protocol == 3:
		reply = ArrayOf(members, func(m aset.Member) Reply { return Array(Bulk(m.Name), scoreReply(c, m)) })
	default:
		reply = arrayOfLen(2*len(members), func(i int) Reply {
			if i%2 == 0 {
				return Bulk(members[i/2].Name)
			}
			return scoreReply(c, members[i/2])
		})
	}
	reply.Counted = true
	return reply
}

func parseBound(written string) (aset.Bound, error) {
	written, exclusive := strings.CutPrefix(written, "(")
	score, err := text.ParseScore(written)
	return aset.Bound{Score: score, Exclusive: exclusive}, err
}

func (a *asets) create(c *Call, name aset.Name) Reply {
	pieces, copies := int64(aset.DefaultPieces), int64(1)
	err := eachOption(c.Args[1:], []string{"PIECES n", "WRITEPOLICY copies"}, func(keyword string, values []string) (err error) {
		if keyword == "PIECES" {
			pieces, err = wholeNumber(keyword, values[0], 1, aset.MaxPieces)
		} else {
			copies, err = wholeNumber(keyword, values[0], 1, aset.MaxCopies)
		}
		return err
	})
	if err != nil {
		return Usage(err)
	}
	return replyOr(a.sets.Create(name, int(pieces), int(copies)), OK())
}

func (a *asets) add(c *Call, name aset.Name) Reply {
	if len(c.Args)%2 == 0 {
		return Usagef("wrong number of arguments; each score needs a member, and ZADD's flags are not supported")
	}
	members := make([]aset.Member, len(c.Args)/2)
	for i := range members {
		score, err := text.ParseScore(c.Args[1+2*i])
		if err != nil {
			return Usage(err)
		}
		members[i] = aset.Member{Name: c.Args[2+2*i], Score: score}
	}
	return pendingOp(c, a.pipeline(c).Add(name, members), countReply)
}

func (a *asets) remove(c *Call, name aset.Name) Reply {
	members := make([]aset.Member, len(c.Args)-1)
	for i := range members {
		members[i].Name = c.Args[1+i]
	}
	return pendingOp(c, a.pipeline(c).Remove(name, members), countReply)
}

func (a *asets) score(c *Call, name aset.Name) Reply {
	return pendingOp(c, a.pipeline(c).Score(name, c.Args[1]), foundReply)
}

func (a *asets) pop(c *Call, name aset.Name) Reply {
	count, err := int64(1), error(nil)
	if len(c.Args) == 2 {
		count, err = wholeNumber("count", c.Args[1], 0, aset.MaxReply)
	}
	if err != nil {
		return Usage(err)
	}
	members, err := a.sets.Pop(c.Context, c.Session.Room, name, int(count))
	return replyOr(err, membersReply(c, members, true, len(c.Args) == 2))
}

func (a *asets) between(c *Call, name aset.Name) Reply {
	least, errLeast := parseBound(c.Args[1])
	most, errMost := parseBound(c.Args[2])
	offset, count, withScores := int64(0), int64(-1), false
	err := eachOption(c.Args[3:], []string{"WITHSCORES", "LIMIT offset count"}, func(keyword string, values []string) error {
		var errOffset, errCount error
		if keyword == "LIMIT" {
			offset, errOffset = wholeNumber("offset", values[0], math.MinInt64, math.MaxInt64)
			count, errCount = wholeNumber("count", values[1], math.MinInt64, math.MaxInt64)
		}
		withScores = withScores || keyword == "WITHSCORES"
		return cmp.Or(errOffset, errCount)
	})
	err = cmp.Or(errLeast, errMost, err)
	if err != nil {
		return Usage(err)
	}
	members, err := a.sets.Range(c.Context, c.Session.Room, name, least, most, offset, count)
	return replyOr(err, membersReply(c, members, withScores, true))
}

func (a *asets) card(_ *Call, name aset.Name) Reply {
	info, err := a.sets.Info(name)
	return replyOr(err, Int(info.Members))
}

func (a *asets) info(_ *Call, name aset.Name) Reply {
	info, err := a.sets.Info(name)
	if info.Layout == nil {
		return Fail(cmp.Or(err, fmt.Errorf("there is no set named %s in database %d", text.Brief(name.Name), name.DB)))
	}
	return Map(Field{"pieces", Int(len(info.Keys))}, Field{"writepolicy", Int(info.Copies)}, Field{"members", Int(info.Members)},
		Field{"keys", Strings(info.Keys)}, Field{"sizes", ArrayOf(info.Sizes, Int)})
}

func (a *asets) drop(_ *Call, name aset.Name) Reply {
	existed, err := a.sets.Drop(name)
	return replyOr(err, Bool(existed))
}
