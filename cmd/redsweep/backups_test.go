package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestSIGKILLInMidTrim(t *testing.T) {
	sh, server := setUp(t)
	c, proxy := server.Client, redistest.NewProxy(t, server.Addr)
	sh = sh.with("REDSWEEP_UPSTREAM=" + proxy.URL())
	redistest.FillWith(t, c, 2000, func(p redis.Pipeliner, i int) {
		p.RPush(bg, "list", i)
		p.ZAdd(bg, "zset", redis.Z{Score: float64(i), Member: i})
		p.HSet(bg, "hash", i, i)
	})
	before := c.Do(bg, "debug", "digest").Val()
	// kill ends a command just before or just after the server runs its third write.
	kill := func(line, write string, verdict redistest.Verdict) {
		victim := make(chan *process, 1)
		var writes atomic.Int64
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] == write {
				writes.Add(1)
			}
			if args[0] != "EXEC" || !writes.CompareAndSwap(3, 4) {
				return redistest.Pass
			}
			p := <-victim
			_ = p.cmd.Process.Kill()
			<-p.exited
			return verdict
		})
		p := sh.start(line)
		victim <- p
		p.ends(-1)
		proxy.Intercept(nil)
		redistest.Eventually(t, "the server has dropped its connections", func() bool {
			return !strings.Contains(c.ClientList(bg).Val(), "name=redsweep")
		})
	}
	for _, trim := range []string{"list LTRIM 0 9", "zset ZREMRANGEBYSCORE 5 inf", "hash HDEL true"} {
		for _, verdict := range []redistest.Verdict{redistest.LoseReply, redistest.HangUp} {
			kill("exec CLEAN.RUN BACKUP ID cut KEY "+trim, strings.Fields(trim)[1], verdict)
			equal(t, "something is gone", c.Do(bg, "debug", "digest").Val() != before, true)
			sh.run("exec CLEAN.UNDO cut", exitDone)
			equal(t, "the digest after "+trim, c.Do(bg, "debug", "digest").Val(), before)
		}
	}
	sh.run("exec CLEAN.RUN BACKUP ID cut KEY list LTRIM 0 9", exitDone)
	kill("exec CLEAN.UNDO cut", "RPUSH", redistest.LoseReply)
	sh.run("exec CLEAN.UNDO cut", exitDone)
	equal(t, "the digest after an undo that was killed", c.Do(bg, "debug", "digest").Val(), before)
}

func TestAPlanOfTrimsShowsElementsAndIsUndone(t *testing.T) {
	sh, server := setUp(t)
	c := server.Client
	c.RPush(bg, "feed:long", "kept", "post:4", "a b", "c\n", "post:1")
	c.RPush(bg, "feed:short", "kept", "post:9")
	c.Expire(bg, "feed:long", time.Hour)
	before := c.Do(bg, "debug", "digest").Val()
	sh.run("exec --plan p CLEAN.DRY PREFIX feed: LTRIM 0 0", exitDone)
	contains(t, sh.read("p"), `feed:long # remove 4 elements: post:4, 'a b', "c\n", ...`, "feed:short # remove 1 element: post:9")
	applied := sh.run("apply p --backup", exitDone, "elements 5")
	sh.run("exec --json CLEAN.JOBS", exitDone, `"state":"done"`, `"elements":5`)
	sh.paste(applied).ends(exitDone, "elements 5")
	equal(t, "the digest", c.Do(bg, "debug", "digest").Val(), before)
}

func TestALaterProcessKnowsHowAJobEnded(t *testing.T) {
	sh, server := setUp(t)
	for i := range 3 {
		server.Client.RPush(bg, fmt.Sprint("user:", i), "a", "b", "c")
	}
	sh.run("exec CLEAN.RUN PREFIX user: LTRIM 0 0 BACKUP LIMIT 2 ID cap", exitDone, "CLEAN.UNDO cap")
	sh.run("exec --json CLEAN.JOBS", exitDone, `"job":"cap"`, `"state":"limited"`, `"changed":2`, `"elements":4`, `"undo":1`)
	sh.run("exec CLEAN.SHOW cap", exitDone, "trimmed")
	sh.run("exec --json CLEAN.FORGET cap", exitDone, `{"backups":1,"records":2}`)
	sh.run("exec --json CLEAN.JOBS", exitDone, "[]")
}
