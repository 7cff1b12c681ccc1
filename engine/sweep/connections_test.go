package sweep_test

import (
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
	denyAtWatch()
	status, err := r.try("CLEAN.RUN MATCH [ab] WHERE persistent LTRIM 1 -1")
	equal(t, "elements left", length(c, "list", "a")+length(c, "list", "b"), 6)
	equal(t, "counted", status.Changed, 2)
	equal(t, "it fails", err != nil, true)

	denyAtWatch()
	status = r.fails("CLEAN.RUN MATCH [ab] DEL BACKUP", "MULTI")
	equal(t, "counted", status.Changed, 2)
	equal(t, "undone", r.run("CLEAN.UNDO").Changed, 2)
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
