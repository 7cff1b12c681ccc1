package sweep_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

func TestNoUndoUsesABackupUp(t *testing.T) {
	r, c := start(t)
	do(t, c, "RPUSH q a", "SET q2 v")
	r.run("CLEAN.RUN PREFIX q DEL BACKUP")
	do(t, c, "RPUSH q a")
	r.setProtect("q*")
	counts(t, r.both("CLEAN.UNDO"), sweep.Counts{Matched: 2, Changed: 1, Skipped: 1})

	do(t, c, "RENAME q moved", "DEL q2")
	counts(t, r.both("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	left(t, c, "moved", "q")
	warns(t, r.run("CLEAN.UNDO"), "FORCE AGAIN")
	left(t, c, "moved", "q")
	counts(t, r.both("CLEAN.UNDO FORCE AGAIN"), sweep.Counts{Matched: 2, Changed: 1})
	left(t, c, "moved", "q", "q2")
}

func TestProtectStopsAnUndoOnlyFromShorteningALife(t *testing.T) {
	r, c := start(t)
	do(t, c, "SET k v EX 5000")
	r.run("CLEAN.RUN MATCH k PERSIST BACKUP")
	r.setProtect("k")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Protected: 1})
	r.setProtect("other")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
}

// onExecOf calls the hook at the first EXEC that follows that write to the key k.
func onExecOf(proxy *redistest.Proxy, write string, hook func() redistest.Verdict) {
	var armed, done atomic.Bool
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == write && args[1] == "k" {
			armed.Store(true)
		}
		if args[0] == "EXEC" && armed.Load() && !done.Swap(true) {
			return hook()
		}
		return redistest.Pass
	})
}

func TestARecordInDoubtHidesNoEarlierOne(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v")
	r.name("a", "ENFORCE.TTL PREFIX k DEFAULT 2h BACKUP")
	r.name("b", "CLEAN.RUN PREFIX k DEL BACKUP")
	s, done := r.prepare("CLEAN.RUN RULE *")
	stopped, cancel := context.WithCancel(ctx)
	defer cancel()
	onExecOf(proxy, "UNLINK", func() redistest.Verdict { cancel(); return redistest.HangUp })
	equal(t, "cancelled", s.Run(stopped) != nil, true)
	done()
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	equal(t, "TTL", c.TTL(ctx, "k").Val(), -1)
}

func TestASecondRecordKeepsTheValue(t *testing.T) {
	r, c := start(t)
	do(t, c, "CONFIG SET maxmemory 100mb", "CONFIG SET maxmemory-policy volatile-ttl", "SET k v")
	r.name("a", "ENFORCE.TTL PREFIX k DEFAULT 100d BACKUP")
	r.name("b", "ENFORCE.TTL PREFIX k MAX 30d BACKUP")
	r.run("CLEAN.RUN RULE *")
	do(t, c, "DEL k")
	r.run("CLEAN.UNDO FORCE GONE")
	left(t, c, "k")
}

func TestProtectDoesNotKeepAKeyFromComingBack(t *testing.T) {
	r, c := start(t)
	do(t, c, "SET k v EX 3600")
	r.run("CLEAN.RUN PREFIX k EXPIRE 2h EXACT BACKUP")
	r.setProtect("k*")
	equal(t, "protected from a shorter life", r.run("CLEAN.UNDO").Protected, 1)
	do(t, c, "DEL k")
	r.run("CLEAN.UNDO FORCE GONE")
	left(t, c, "k")
}

func TestForceAgainKnowsTheKeysThatAreBack(t *testing.T) {
	r, c := start(t)
	do(t, c, "MSET k1 a k2 b")
	r.run("CLEAN.RUN PREFIX k DEL BACKUP")
	r.run("CLEAN.UNDO")
	do(t, c, "DEL k1")
	counts(t, r.run("CLEAN.UNDO FORCE AGAIN"), sweep.Counts{Matched: 2, Changed: 1})
}

func TestAKeyThatDoesNotFitHoldsNoOtherBack(t *testing.T) {
	r, c := start(t)
	c.Set(ctx, "k:big", noise(8<<20), 0)
	redistest.Fill(t, c, "k:", 3000)
	r.run("CLEAN.RUN PREFIX k: DEL BACKUP FORCE BIG")
	do(t, c, "CONFIG SET maxmemory 24mb")
	status := r.run("CLEAN.UNDO")
	counts(t, status, sweep.Counts{Matched: 3001, Changed: 3000, Skipped: 1})
	warns(t, status, "more than maxmemory leaves")
	do(t, c, "CONFIG SET maxmemory 64mb")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
}

func TestAKeysLastRecordWins(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v1 EX 5000")
	onExecOf(proxy, "UNLINK", func() redistest.Verdict { do(t, c, "SET k v2"); return redistest.HangUp })
	r.run("CLEAN.RUN MATCH k DEL BACKUP")
	left(t, c)
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	equal(t, "value and TTL", fmt.Sprint(c.Get(ctx, "k").Val(), int64(c.TTL(ctx, "k").Val())), "v2-1")
}

func TestALostReplyToRestoreIsNoRewrite(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	build(c, "hash", "h", 600) // a hash table, whose DUMP comes in another order once restored
	r.run("CLEAN.RUN MATCH h DEL BACKUP")
	once(proxy, "RESTORE", func(args []string) redistest.Verdict { return redistest.LoseReply })
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	warns(t, r.run("CLEAN.UNDO"), "undone already")
}

func usedMemory(s *redistest.Server) int {
	n, _ := strconv.Atoi(s.Info("used_memory"))
	return n
}

func TestUndoStopsBeforeTheServerEvicts(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"allkeys-lru", "noeviction"} {
		server := redistest.Start(t)
		r, c := open(t, server.URL()), server.Client
		const keys = 8000
		redistest.Fill(t, c, "live:", 2000)
		empty := usedMemory(server)
		// They compress well, so their DUMPs say little of their size.
		redistest.FillWith(t, c, keys, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("old:", i), strings.Repeat("x", 1000), 0) })
		full := usedMemory(server)
		r.run("CLEAN.RUN PREFIX old: DEL BACKUP")
		do(t, c, fmt.Sprint("CONFIG SET maxmemory ", (empty+full)/2), "CONFIG SET maxmemory-policy "+policy)

		r.fails("CLEAN.UNDO DRY", "make room")
		first := r.fails("CLEAN.UNDO", "make room").Changed
		equal(t, "evicted", server.Info("evicted_keys"), "0")
		equal(t, fmt.Sprint(first, " are restored, about what fits"), first > keys/5 && first < keys/2, true)
		do(t, c, "CONFIG SET maxmemory 0")
		counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: keys - first, Changed: keys - first})
		equal(t, "keys", c.DBSize(ctx).Val(), keys+2000)
	}
}

func TestKeysThatATTLTookReturnWithForceGone(t *testing.T) {
	r, c := start(t)
	do(t, c, "SET k:1 v", "RPUSH k:2 a b", "SETRANGE k:big 3000000 x")
	status := r.both("ENFORCE.TTL PREFIX k: DEFAULT 200ms BACKUP")
	equal(t, "changed", status.Changed, 3)
	warns(t, status, "only the deadline of 1 key (k:big)")
	redistest.Eventually(t, "they expire", func() bool { return c.Exists(ctx, "k:1", "k:2", "k:big").Val() == 0 })
	status = r.both("CLEAN.UNDO")
	counts(t, status, sweep.Counts{Matched: 3, Skipped: 3})
	warns(t, status, "FORCE GONE")
	counts(t, r.both("CLEAN.UNDO FORCE GONE"), sweep.Counts{Matched: 3, Changed: 2, Skipped: 1})
	equal(t, "the list", fmt.Sprint(c.LRange(ctx, "k:2", 0, -1).Val(), int64(c.TTL(ctx, "k:2").Val())), "[a b] -1")
}

func TestATTLThatMakesKeysEvictableRecordsThem(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r, c := open(t, server.URL()), server.Client
	const line, keys = "ENFORCE.TTL PREFIX k: DEFAULT 100d BACKUP", 2000
	redistest.FillWith(t, c, keys, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("k:", i), strings.Repeat("x", 10_000), 0) })
	do(t, c, fmt.Sprint("CONFIG SET maxmemory ", usedMemory(server)*105/100), "CONFIG SET maxmemory-policy volatile-ttl")
	warns(t, r.run(line+" DRY"), "may be evicted")
	warns(t, r.run(line), "may be evicted")
	do(t, c, fmt.Sprint("CONFIG SET maxmemory ", usedMemory(server)/2))
	redistest.Eventually(t, "evictions", func() bool { c.Set(ctx, "app", 1, 0); return c.DBSize(ctx).Val() < keys })
	do(t, c, "CONFIG SET maxmemory 0", "DEL app")
	equal(t, "undone", r.run("CLEAN.UNDO FORCE GONE").Changed, keys)
	equal(t, "keys, and those with a TTL", fmt.Sprint(c.DBSize(ctx).Val(), withTTL(server)), fmt.Sprint(keys, 0))
}

func TestBackupAcceptsOnlyWhatCanBeRestored(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k v")
	for _, reply := range []string{"-ERR syntax error", "-ERR Command is not available: 'RESTORE'", "+OK"} {
		always(proxy, "RESTORE", redistest.Reply(reply+"\r\n"))
		r.fails("CLEAN.RUN MATCH k DEL BACKUP", "RESTORE")
		left(t, c, "k")
	}
	proxy.Intercept(nil)
	for name, size := range map[string]int{"big:fits": 3 << 19, "big:long": 3 << 20} {
		c.Set(ctx, name, noise(size), 0)
	}
	do(t, c, "CONFIG SET proto-max-bulk-len 2mb")
	status := r.run("CLEAN.RUN PREFIX big: DEL BACKUP FORCE BIG")
	warns(t, status, "proto-max-bulk-len")
	left(t, c, "k", "big:long")
	equal(t, "undone", r.run("CLEAN.UNDO").Changed, 1)
}

func TestUndoOfPersistLeavesWhatWasRewritten(t *testing.T) {
	r, c := start(t)
	rewrites := [][2]string{{"HSET k f old", "HSET k f new"}, {"RPUSH k a b", "RPUSH k b a"}}
	if c.Do(ctx, "arset", "k", 0, "v").Err() == nil {
		rewrites = append(rewrites, [2]string{"ARSET k 0 old", "ARSET k 0 new"})
	}
	for _, write := range rewrites {
		do(t, c, "DEL k", write[0], "EXPIRE k 5000")
		r.run("CLEAN.RUN MATCH k PERSIST BACKUP")
		do(t, c, "DEL k", write[1])
		counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Skipped: 1})
		equal(t, write[1], c.TTL(ctx, "k").Val(), -1)
	}
}

func TestUndoWaitsForTheBytesThatAReplicaLacks(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	r, c := open(t, primary.URL()), primary.Client
	const keys = 200
	value := noise(200_000)
	redistest.FillWith(t, c, keys, func(p redis.Pipeliner, i int) { p.Set(ctx, fmt.Sprint("old:", i), value, 0) })
	r.run("CLEAN.RUN PREFIX old: DEL BACKUP")
	replica := primary.Replica(t)
	c.ConfigSet(ctx, "client-output-buffer-limit", "slave 25165824 0 0")
	replica.Freeze()
	s, done := r.prepare("CLEAN.UNDO")
	defer done()
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	redistest.Eventually(t, "it waits or ends", func() bool { return r.waited("replica") || len(ended) > 0 })
	replica.Thaw()
	equal(t, "error", <-ended, nil)
	redistest.Eventually(t, "the replica has every key", func() bool { return replica.Client.DBSize(ctx).Val() == keys })
	equal(t, "full syncs", primary.Info("sync_full"), "1")
}

// The files were written by the first release, on Redis 6.2. Never write them again.
func TestBackupsOfFormat1AreUndone(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	// They were made on another server, which this one must pass for.
	info := c.Info(ctx).Val() + "# Replication\r\nmaster_replid:a516a44ad0b82f260964eec76656e649e62869fb\r\n"
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "INFO" {
			return redistest.Reply(fmt.Sprintf("$%d\r\n%s\r\n", len(info), info))
		}
		return redistest.Pass
	})
	if err := os.CopyFS(r.dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	const year2100 = 4102444800000

	r.job = "deleted"
	do(t, c, "SET d:string theirs")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 3, Changed: 2, Skipped: 1})
	do(t, c, "DEL d:string")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	equal(t, "values", fmt.Sprint(c.Get(ctx, "d:string").Val(), c.LRange(ctx, "d:list", 0, -1).Val(), c.HGetAll(ctx, "d:hash").Val()), "v[a b] map[f:v]")
	ttlWithin(t, c, "d:string", time.Until(time.UnixMilli(year2100)), time.Until(time.UnixMilli(year2100))+time.Second)

	r.job = "persisted"
	do(t, c, "SET p:same v", "SET p:rewritten other", "RPUSH p:list a b")
	r.run("CLEAN.UNDO")
	equal(t, "the list has a TTL", c.TTL(ctx, "p:list").Val() > 0, true)
	// A string's digest covers the version of its DUMP.
	equal(t, "the string has a TTL", c.TTL(ctx, "p:same").Val() > 0, strings.HasPrefix(c.Dump(ctx, "p:same").Val(), "\x00\x01v\x09"))
	equal(t, "the rewritten key's TTL", c.TTL(ctx, "p:rewritten").Val(), -1)

	r.job = "two-rules"
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	equal(t, "the TTL before both rules", c.TTL(ctx, "t:1").Val(), -1)

	r.job = "undone"
	warns(t, r.run("CLEAN.UNDO"), "undone already")
	equal(t, "forced", r.run("CLEAN.UNDO FORCE AGAIN").Changed, 1)
}
