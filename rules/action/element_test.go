package action_test

import (
	"testing"
	"time"
)

func TestSuspectsWaitForASecondLook(t *testing.T) {
	const prune = `ZREM '!exists("i:" + member)'`
	tags := server{
		"type": "zset", "length": 3, "exists i:a": 1,
		"zscan k 0 count 10": list{"0", list{"a", "1", "b", "0.10000000000000001", "c", "3"}}, "zmscore k b c": list{"0.1", "3"},
	}
	allDead := with(tags, server{"exists i:a": nil, "zmscore k a b c": list{"1", "0.1", "3"}})
	plain.run(t,
		row{prune, tags, "wait 1s; zrem k b c (2) guarded"},
		row{prune, with(tags, server{"zmscore k b c": list{"0.2", "3"}}), "wait 1s; zrem k c (1) guarded"},
		row{prune, with(tags, server{"zmscore k b c": list{nil, nil}}), "wait 1s; nothing"},
		row{prune, allDead, "skip orphans"},
		row{prune + " FORCE ORPHANS", allDead, "wait 1s; zrem k a b c (3) empties guarded"},
	)
	hurried := setting{judge: plain.judge, longestRest: 600 * time.Millisecond}
	hurried.run(t, row{prune, tags, "wait 1s; wait 400ms; zrem k b c (2) guarded"})
}

func TestListDelete(t *testing.T) {
	queue := server{"type": "list", "length": 4, "lrange k 0 9": list{"x", "a", "y", "x"}}
	plain.run(t,
		row{`LDEL 'value != "a"'`, queue, "nothing; lrem k 2 x, lrem k 1 y (3)"},
		row{`LDEL 'value == "b"'`, queue, "nothing"},
		row{`LDEL 'int(value) > 0'`, queue, "unjudged"},
		row{"LDEL true", with(queue, server{"length": 20_001}), "skip big"},
	)
}

func TestStreamDeleteWaitsForEveryGroup(t *testing.T) {
	group := func(name, delivered string, pending int) list {
		return list{"name", name, "pending", pending, "last-delivered-id", delivered}
	}
	events := func(groups ...any) server {
		return server{
			"type": "stream", "length": 3, "xinfo groups k": groups, "xpending k busy 1-0 3-0 500": list{list{"2-0"}},
			"xrange k - + count 10": list{list{"1-0", list{"f", "v"}}, list{"2-0", list{"f", "v"}}, list{"3-0", list{"f", "v"}}},
		}
	}
	busy, slow, idle := group("busy", "3-0", 1), group("slow", "2-0", 0), group("idle", "0-0", 0)
	plain.run(t,
		row{"XDEL true", events(), "xdel k 1-0 2-0 3-0 (3)"},
		row{"XDEL true", events(busy), "xdel k 1-0 3-0 (2) skip groups"},
		row{"XDEL true", events(slow), "xdel k 1-0 2-0 (2) skip groups"},
		row{"XDEL true", events(busy, slow), "xdel k 1-0 (1) skip groups"},
		row{"XDEL true", events(idle, busy), "skip groups"},
		row{"XDEL true", events(group("odd", "?", 0)), "skip groups"},
		row{`XDEL 'entry_id == "1-0"'`, events(slow), "xdel k 1-0 (1)"},
		row{"XDEL true SPARE GROUPS", events(slow), "xdel k 1-0 2-0 (2) spared"},
		row{"XDEL true IGNOREGROUP idle", events(idle, slow), "xdel k 1-0 2-0 (2) skip groups"},
		row{"XDEL true FORCE GROUPS", events(idle), "xdel k 1-0 2-0 3-0 (3)"},
	)
}
