package sweep_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules/text"
)

// state is every server's digest, and the deadlines of k:0 to k:199 to the second.
func state(servers ...*redistest.Server) (all string) {
	for _, s := range servers {
		all += fmt.Sprint(s.Client.Do(ctx, "debug", "digest").Val())
		for i := range 200 {
			name := fmt.Sprint("k:", i)
			if exact, err := s.Client.Do(ctx, "pexpiretime", name).Int64(); err == nil {
				all += fmt.Sprint(" ", exact)
			} else if ttl := s.Client.PTTL(ctx, name).Val(); ttl > 0 {
				all += fmt.Sprint(" ", time.Now().Add(ttl).Round(10*time.Second).Unix())
			}
		}
	}
	return all
}

func TestUndoPutsEverythingBack(t *testing.T) {
	t.Parallel()
	cluster, server := redistest.StartCluster(t, 3, 0), redistest.Start(t)
	for _, on := range []struct {
		url     string
		c       redis.UniversalClient
		servers []*redistest.Server
	}{{server.URL(), server.Client, []*redistest.Server{server}}, {cluster.URL(), cluster.Client, cluster.Primaries}} {
		r := open(t, on.url)
		r.name("shorten", "CLEAN.RUN PREFIX k: EXPIRE 1h")
		r.name("delete", "CLEAN.RUN MATCH k:1* DEL")
		deadline := time.Now().Add(48 * time.Hour).Truncate(time.Minute)
		redistest.FillWith(t, on.c, 600, func(p redis.Pipeliner, i int) {
			name := fmt.Sprint("k:", i)
			p.Do(ctx, [][]any{
				{"set", name, "\x00\xff"}, {"rpush", name, 1, 2}, {"hset", name, "f", i}, {"sadd", name, "m"}, {"zadd", name, 1.5, "m"}, {"xadd", name, "*", "f", "v"},
			}[i%6]...)
			if i%5 < 3 {
				p.ExpireAt(ctx, name, deadline.Add(time.Duration(i)*time.Minute))
			}
		})
		before := state(on.servers...)
		for line, changed := range map[string]int64{
			"CLEAN.RUN PREFIX k: DEL": 600, "ENFORCE.TTL PREFIX k: DEFAULT 1h MAX 2h JITTER 1m": 600,
			"CLEAN.RUN PREFIX k: PERSIST": 360, "CLEAN.RUN PREFIX k: EXPIRE 9w EXACT": 600,
		} {
			equal(t, line, r.run(line+" BACKUP").Changed, changed)
			counts(t, r.both("CLEAN.UNDO"), sweep.Counts{Matched: changed, Changed: changed})
			equal(t, "after the undo of "+line, state(on.servers...), before)
		}
		r.run("CLEAN.RUN RULE * BACKUP")
		counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 600, Changed: 600})
		equal(t, "after the undo of two rules", state(on.servers...), before)
	}
}

func TestUndoNeverOverwritesOrRevives(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	do(t, c, "SET k:a v EX 5000", "SET k:b v", "SET k:brief v PX 1500", "SET k:theirs v")
	once(proxy, "UNLINK", func([]string) redistest.Verdict { c.Del(ctx, "k:theirs"); return redistest.Pass })
	equal(t, "changed", r.run("CLEAN.RUN PREFIX k: DEL BACKUP").Changed, 3)
	do(t, c, "SET k:b again")
	time.Sleep(1500 * time.Millisecond)

	other := open(t, redistest.Start(t).URL())
	other.store = r.store
	other.fails("CLEAN.UNDO", "another upstream, known as "+text.Brief(proxy.Addr))

	counts(t, r.both("CLEAN.UNDO"), sweep.Counts{Matched: 3, Changed: 1, Skipped: 1})
	left(t, c, "k:a", "k:b")
	equal(t, "b", c.Get(ctx, "k:b").Val(), "again")
	ttlWithin(t, c, "k:a", 4998*time.Second, 4999*time.Second)

	do(t, c, "DEL k:a")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Skipped: 1})
	left(t, c, "k:b")

	for _, line := range []string{"CLEAN.RUN MATCH k:b PERSIST BACKUP", "CLEAN.RUN MATCH k:b EXPIRE 1h BACKUP"} {
		do(t, c, "SET k:b v EX 90000")
		r.run(line)
		do(t, c, "SET k:b again")
		counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Skipped: 1})
		equal(t, line, c.TTL(ctx, "k:b").Val(), -1)
	}
}

func TestABackupThatCannotBeWrittenStopsTheWrite(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:", 100)
	file := filepath.Join(r.dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.store = journal.NewStore(file)
	r.fails("CLEAN.RUN PREFIX k: DEL BACKUP", "backup")
	equal(t, "keys", c.DBSize(ctx).Val(), 100)
}

func TestADamagedBackupRestoresWhatIsWhole(t *testing.T) {
	r, c := start(t)
	redistest.Fill(t, c, "k:", 2000)
	r.run("CLEAN.RUN PREFIX k: DEL BACKUP")
	entries, _ := r.store.List()
	data, err := os.ReadFile(entries[0].Path)
	if err != nil {
		t.Fatal(err)
	}
	clear(data[len(data)/2:][:200])
	if err := os.WriteFile(entries[0].Path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	status := r.fails("CLEAN.UNDO", "damaged")
	equal(t, "restored", status.Changed, c.DBSize(ctx).Val())
	equal(t, "most keys are back", status.Changed > 1500 && status.Changed < 2000, true)
}

func TestUndoOfPersistSurvivesReads(t *testing.T) {
	r, c := start(t)
	redistest.FillWith(t, c, 1030, func(p redis.Pipeliner, i int) { p.HSet(ctx, "h", i, "v") })
	do(t, c, "EXPIRE h 5000")
	r.run("CLEAN.RUN MATCH h PERSIST BACKUP")
	redistest.FillWith(t, c, 1030, func(p redis.Pipeliner, i int) { p.HGet(ctx, "h", fmt.Sprint(i)) })
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
}

func TestBackupSeesAFewHugeElements(t *testing.T) {
	r, c := start(t)
	build(c, "hash", "h", 3000)
	c.HSet(ctx, "h", "huge", make([]byte, 4<<20))
	counts(t, r.both("CLEAN.RUN MATCH h DEL BACKUP"), sweep.Counts{Matched: 1, Skipped: 1})
}
