package sweep_test

import (
	"sync/atomic"
	"testing"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestMultiIsDeniedInMidSweep(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c, proxy := server.Client, redistest.NewProxy(t, server.Addr)
	r := open(t, proxy.URL())
	denyAtWatch := func() {
		do(t, c, "ACL SETUSER default +multi")
		once(proxy, "WATCH", func([]string) redistest.Verdict {
			c.Do(ctx, "acl", "setuser", "default", "-multi")
			return redistest.Pass
		})
	}
	do(t, c, "RPUSH a 1 2 3 4", "RPUSH b 1 2 3 4")
	for _, line := range []string{"CLEAN.RUN MATCH [ab] WHERE persistent LTRIM 1 -1", "CLEAN.RUN MATCH [ab] DEL BACKUP"} {
		denyAtWatch()
		equal(t, "changed", r.fails(line, "MULTI").Changed, 0)
		equal(t, "elements left", length(c, "list", "a")+length(c, "list", "b"), 8)
	}
}

func TestAConnectionLeftInMultiIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--rename-command", "exec", "hidden")
	r := open(t, server.URL())
	do(t, server.Client, "SET k v")
	_, err := r.try("CLEAN.RUN MATCH k WHERE persistent DEL")
	equal(t, "it fails", err != nil, true)
	r.run("CLEAN.RUN MATCH k DEL")
	left(t, server.Client)
}

func TestARefusalDoesNotOutliveItsCause(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	if !hasNoTouch(server.Client) {
		t.Skip("the server has no CLIENT NO-TOUCH")
	}
	const line = "CLEAN.DRY MATCH k WHERE 'length > 0 && idle >= 0' DEL"
	r := login(t, server, "user", "~* +@all -client")
	r.fails(line, "NO-TOUCH")
	do(t, server.Client, "ACL SETUSER user +client")
	r.run(line)
}

func TestEveryConnectionHasNoTouchIfTheSweepCountsOnIt(t *testing.T) {
	r, c, proxy := startBehindProxy(t)
	if !hasNoTouch(c) {
		t.Skip("the server has no CLIENT NO-TOUCH")
	}
	do(t, c, "CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0 lfu-decay-time 0", "SET k v")
	before := c.ObjectFreq(ctx, "k").Val()
	var asked atomic.Int64
	proxy.Intercept(func(args []string) redistest.Verdict {
		if len(args) > 1 && args[1] == "no-touch" {
			if n := asked.Add(1); n == 2 || n == 3 {
				return redistest.Reply("-BUSY a script is running\r\n")
			}
		}
		return redistest.Pass
	})
	equal(t, "changed", r.run(`CLEAN.DRY MATCH k WHERE 'value == "v"' DEL`).Changed, 1)
	equal(t, "uses of the key", c.ObjectFreq(ctx, "k").Val(), before)
}
