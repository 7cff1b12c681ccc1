package main

import (
	"fmt"
	"slices"
	"time"
)

const plainName = "without BACKUP"

// trimCases is each big trim of the table again, with BACKUP, against itself without.
func trimCases(s settings) []benchCase {
	kept := s.bigKept()
	recorded := func(kind string, data dataset, lengthCommand string, action ...any) benchCase {
		command := append([]any{"CLEAN.RUN", "MATCH", "big:*"}, action...)
		plain := sweep("elements", s.bigRemoved(), command...)
		plain.name = plainName
		return benchCase{
			name: "backup-" + kind, about: fmt.Sprintf("%s with BACKUP of %d elements from one key, beside a busy client", action[0], s.bigRemoved()),
			data: data, check: bigTrimmed(lengthCommand), longWait: 3 * time.Millisecond,
			contenders: []contender{sweep("elements", s.bigRemoved(), append(slices.Clone(command), "BACKUP")...), plain},
			targets:    []target{overOther(plainName, 4), fewLongWaits},
		}
	}
	return []benchCase{
		recorded("zset", big("ZADD", 2), "ZCARD", "ZREMRANGEBYSCORE", kept, "+inf"),
		recorded("list", big("RPUSH", 1), "LLEN", "LTRIM", 0, kept-1),
		recorded("hash", big("HSET", 2), "HLEN", "HDEL", fmt.Sprint("int(value) >= ", kept)),
		recorded("set", big("SADD", 1), "SCARD", "SREM", fmt.Sprint("int(member) >= ", kept)),
		recorded("stream", bigStream, "XLEN", "XTRIM", "MAXLEN", kept),
	}
}
