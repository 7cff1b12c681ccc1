package main

import (
	"fmt"
	"slices"
	"time"
)

const plainName = "without BACKUP"

// againstPlain has a sweep with BACKUP compete with itself without.
func againstPlain(field string, want int, command ...any) []contender {
	plain := sweep(field, want, command...)
	plain.name = plainName
	return []contender{sweep(field, want, append(slices.Clone(command), "BACKUP")...), plain}
}

func backupCases(s settings) []benchCase {
	del := []any{"CLEAN.RUN", "MATCH", pattern, "DEL"}
	enforce := []any{"ENFORCE.TTL", "MATCH", pattern, "DEFAULT", "30d", "JITTER", jitter}
	delTargets, ttlTargets := []target{overFloor(4)}, []target(nil)
	if s.cluster {
		delTargets = []target{overOther(plainName, 6)}
		ttlTargets = delTargets
	}
	undo := contender{name: ours, run: func(t *trial) {
		c := t.serve()
		must(c.Do(ctx, append(slices.Clone(del), "BACKUP", "ID", "all")...).Err())
		allGone(t.rig)
		t.job(c, "changed", s.keys, "CLEAN.UNDO", "all")
	}}
	kept := s.bigKept()
	trim := func(kind string, data dataset, lengthCommand string, action ...any) benchCase {
		return benchCase{
			name: "backup-" + kind, about: fmt.Sprintf("%s with BACKUP of %d elements from one key, beside a busy client", action[0], s.bigRemoved()),
			data: data, check: bigTrimmed(lengthCommand), longWait: 3 * time.Millisecond,
			contenders: againstPlain("elements", s.bigRemoved(), append([]any{"CLEAN.RUN", "MATCH", "big:*"}, action...)...),
			targets:    []target{overOther(plainName, 4), fewLongWaits},
		}
	}
	return []benchCase{
		{name: "backup-del", about: "DEL with BACKUP", data: persistent, check: allGone,
			contenders: append(againstPlain("changed", s.keys, del...), floor(pattern, unlink)), targets: delTargets},
		{name: "backup-ttl", about: "ENFORCE.TTL with BACKUP, of a TTL that outlasts the backup", data: persistent, check: allExpire,
			contenders: againstPlain("changed", s.keys, enforce...), targets: ttlTargets},
		{name: "undo", about: "CLEAN.UNDO of that DEL", data: persistent, check: allRestored, contenders: []contender{undo}},
		trim("zset", big("ZADD", 2), "ZCARD", "ZREMRANGEBYSCORE", kept, "+inf"),
		trim("list", big("RPUSH", 1), "LLEN", "LTRIM", 0, kept-1),
		trim("hash", big("HSET", 2), "HLEN", "HDEL", fmt.Sprint("int(value) >= ", kept)),
		trim("set", big("SADD", 1), "SCARD", "SREM", fmt.Sprint("int(member) >= ", kept)),
		trim("stream", bigStream, "XLEN", "XTRIM", "MAXLEN", kept),
	}
}

// allRestored checks that each key was removed and written again.
func allRestored(r *rig) {
	expect("keys", r.matching(pattern), r.keys)
	expect("writes", r.writes()-r.changes, 2*r.keys)
	expect("the last value", r.client.Get(ctx, r.name(r.keys-1)).Val(), value)
}
