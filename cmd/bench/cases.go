package main

import (
	"fmt"
	"slices"
	"time"
)

// benchCase is one piece of work, and those who compete at it.
type benchCase struct {
	name, about string
	data        dataset
	contenders  []contender
	check       func(*rig) // nil if its contenders check the server as they go
	targets     []target
	longWait    time.Duration // if not 0, a bystander runs beside all but the floor
	operations  int           // if not 0, rates are shown in place of times
	standalone  bool
	holdsIndex  bool // so its memory follows the number of keys
}

// contender does a case's work. The zero value is one that cannot take part.
type contender struct {
	name  string
	run   func(*trial)
	check func(*rig) // if set, replaces the case's
	order *order     // if its work is one sweep
}

// Every TTL case enforces the same policy.
const defaultTTL, maxTTL, jitter = "1h", "24h", "10s"

const unlink = "UNLINK key"

// headline names the cases in the geometric mean.
var headline = []string{"ttl-none", "ttl-comply", "ten-rules", "del"}

func table(s settings) []benchCase {
	n := s.keys
	enforce := func(missing int) contender {
		return sweep("changed", missing, "ENFORCE.TTL", "MATCH", pattern, "DEFAULT", defaultTTL, "MAX", maxTTL, "JITTER", jitter)
	}
	del := func(options ...any) contender {
		return sweep("changed", n, append([]any{"CLEAN.RUN", "MATCH", pattern, "DEL"}, options...)...)
	}
	dry := func(where string, selected int) contender {
		return sweep("changed", selected, "CLEAN.DRY", "MATCH", pattern, "WHERE", where, "DEL")
	}
	trim := func(kind string, data dataset, lengthCommand string, action ...any) benchCase {
		return benchCase{
			name: "big-" + kind, about: fmt.Sprintf("%s of %d elements from one key, beside a busy client", action[0], s.bigRemoved()),
			data: data, check: bigTrimmed(lengthCommand), longWait: 3 * time.Millisecond, targets: []target{fewLongWaits},
			contenders: []contender{sweep("elements", s.bigRemoved(), append([]any{"CLEAN.RUN", "MATCH", "big:*"}, action...)...)},
		}
	}
	// redis-benchmark sends exactly the requests asked for only if they fill every pipeline.
	loadOf := func(requests, pipeline, spread int) load {
		return load{ceilDiv(requests, clients*pipeline) * clients * pipeline, pipeline, spread}
	}
	incr := func(name string, l load) benchCase {
		return benchCase{
			name: name, about: fmt.Sprintf("RATE.INCR against the usual script; %d clients, pipelines of %d", clients, l.pipeline),
			data: empty, check: counted(l.requests), operations: l.requests, standalone: true, targets: []target{speedOver(directName, 0.5)},
			contenders: []contender{l.throughSidecar("RATE.INCR", "rate:__rand_int__", "3600"), l.script("rate:__rand_int__", "3600")},
		}
	}
	writeFloor, deleteFloor, readFloor := floor(pattern, "PEXPIRE key 3600000 NX"), floor(pattern, unlink), floor(pattern, "PTTL key")
	readFloor.check = readAll
	peer, adds, kept := s.enforceExpire("app:"), loadOf(n/10, 1, 1e9), s.bigKept()
	guardedTargets := []target{overFloor(3)}
	if s.cluster {
		guardedTargets = nil
	}

	// Cases that share a dataset stand together, to save filling.
	sweeps := []benchCase{
		{name: "ttl-none", about: "ENFORCE.TTL; no key has a TTL", data: persistent, check: allExpire,
			contenders: []contender{enforce(n), writeFloor, peer}, targets: []target{overFloor(1.12)}},
		{name: "ttl-wildcard", about: "the same under MATCH '*', which looks out for queues", data: persistent, check: allExpire,
			contenders: []contender{sweep("changed", n, "ENFORCE.TTL", "MATCH", "*", "EXCEPT", controlPrefix+"*", "DEFAULT", defaultTTL, "MAX", maxTTL, "JITTER", jitter), writeFloor},
			targets:    []target{overFloor(1.3)}},
		{name: "del", about: "DEL by pattern", data: persistent, check: allGone,
			contenders: []contender{del(), deleteFloor, s.scanXargs(pattern)}, targets: []target{overFloor(1.12)}},
		{name: "ttl-comply", about: "ENFORCE.TTL; every key complies", data: compliant, check: readAll,
			contenders: []contender{enforce(0), readFloor, peer}, targets: []target{overFloor(1.12)}},
		{name: "ten-rules", about: "the same, as ten rules by prefix", data: compliant, check: readAll,
			contenders: []contender{namedRules(prefixes(10, "app:%d")), readFloor, s.enforceExpire(prefixes(10, "app:%d")...)},
			targets:    []target{overFloor(1.15)}},
		{name: "hundred-rules", about: "the same, as a hundred rules", data: compliant, check: readAll,
			contenders: []contender{namedRules(prefixes(100, "app:%02d:")), readFloor}},
		{name: "default-only", about: "ENFORCE.TTL with no MAX; every key has a TTL", data: compliant, check: unchanged,
			contenders: []contender{sweep("changed", 0, "ENFORCE.TTL", "MATCH", pattern, "DEFAULT", defaultTTL)}, targets: []target{noScan}},
		{name: "where-ttl", about: "a dry run that filters on ttl", data: compliant, check: readAll,
			contenders: []contender{dry("ttl > hour", n), readFloor}, targets: []target{overFloor(1.3)}},
		{name: "where-idle", about: "a dry run that filters on idle, and selects no key", data: compliant, check: readAll,
			contenders: []contender{dry("idle > day", 0), floor(pattern, "OBJECT IDLETIME key")}, targets: []target{overFloor(1.3)}},
		{name: "where-idle-all", about: "the same, selecting every key", data: compliant, check: readAll,
			contenders: []contender{dry("idle < day", n), floor(pattern, "OBJECT IDLETIME key")}, targets: []target{overFloor(1.3)}},
		{name: "report", about: "CLEAN.REPORT against redis-cli --memkeys", data: compliant, check: readAll,
			contenders: []contender{sweep("matched", n+controls, "CLEAN.REPORT"), memkeys(memkeysName), s.tunedMemkeys()}, targets: []target{speedOver(memkeysName, 2)}},
		{name: "ttl-1pct", about: "ENFORCE.TTL; 1% of keys have no TTL", data: lacking(100), check: allExpire,
			contenders: []contender{enforce(ceilDiv(n, 100)), readFloor}, targets: []target{overFloor(1.12)}},
		{name: "ttl-50pct", about: "ENFORCE.TTL; half of the keys have no TTL", data: lacking(2), check: allExpire,
			contenders: []contender{enforce(ceilDiv(n, 2)), writeFloor}, targets: []target{overFloor(1.12)}},
		{name: "guarded-del", about: "DEL with a filter on value", data: persistent, check: allGone,
			contenders: []contender{del("WHERE", fmt.Sprintf("value == %q", value)), deleteFloor}, targets: guardedTargets},
		{name: "sparse", about: "DEL of one key in a thousand", data: sparse, check: sparseGone,
			contenders: []contender{sweep("changed", ceilDiv(n, 1000), "CLEAN.RUN", "MATCH", sparsePattern, "DEL"), floor(sparsePattern, unlink), s.scanXargs(sparsePattern)}},
		{name: "small", about: "DEL of 100 keys; the median of 200 sweeps", data: empty, check: allGone,
			contenders: []contender{smallSweeps}, targets: []target{withinMillis(2)}},
		{name: "small-collections", about: "ZREMRANGEBYSCORE on sorted sets of three members", data: smallSets, check: smallSetsTrimmed,
			contenders: []contender{sweep("elements", n, "CLEAN.RUN", "MATCH", pattern, "ZREMRANGEBYSCORE", 0, 1), floor(pattern, "ZREMRANGEBYSCORE key 0 1")}},
		{name: "bystander", about: "ttl-none beside a busy client; the floor runs alone", data: persistent, check: allExpire, longWait: 2 * time.Millisecond,
			contenders: []contender{enforce(n), writeFloor, peer}, targets: []target{keepsThroughput, fewLongWaits, overFloor(7)}},
		trim("zset", big("ZADD", 2), "ZCARD", "ZREMRANGEBYSCORE", kept, "+inf"),
		trim("list", big("RPUSH", 1), "LLEN", "LTRIM", 0, kept-1),
		trim("hash", big("HSET", 2), "HLEN", "HDEL", fmt.Sprint("int(value) >= ", kept)),
		trim("set", big("SADD", 1), "SCARD", "SREM", fmt.Sprint("int(member) >= ", kept)),
		trim("stream", bigStream, "XLEN", "XTRIM", "MAXLEN", kept),
		incr("rate-incr", loadOf(n/10, 1, 10_000)),
		incr("rate-incr-p16", loadOf(n/2, 16, 10_000)),
		{name: "aset-add", about: "ASET.ADD against ZADD; 50 clients", data: empty, operations: adds.requests, standalone: true,
			check:      func(r *rig) { expectAtLeast("members", r.members(), adds.requests*99/100) }, // random members may repeat
			contenders: []contender{adds.throughSidecar("ASET.ADD", "queue", "__rand_int__", "m__rand_int__"), adds.direct("ZADD", "queue", "__rand_int__", "m__rand_int__")},
			targets:    []target{speedOver(directName, 0.5)}},
		{name: "aset-pop", about: "ASET.POP of 100 members at a time; 50 clients", data: empty, operations: n / 4,
			check:      func(r *rig) { expect("members left", r.members(), 0) },
			contenders: []contender{popAll(n / 4)}, targets: []target{perSecond(n/4, 100_000)}},
	}
	return slices.Concat(sweeps, backupCases(s), listCases(s), []benchCase{bytesCase(s)}, orphanCases(s), indexCases(s), liveCases(s), estimateCases(s))
}

func prefixes(n int, format string) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}
