package sweep_test

import (
	"fmt"
	"testing"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/sweep"
)

// numbered is a list of the names that Fill gives.
func numbered(prefix string, n int) (names source.Given) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func TestAListIsCountedAndNeedsFewTypes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k", 2000)
	do(t, server.Client, "DEL k7 k1234", "SET k:unlisted v")
	r := open(t, server.URL())
	r.site.List = numbered("k", 3010)
	status := r.both("CLEAN.RUN PREFIX k DEL")
	counts(t, status, sweep.Counts{Matched: 1998, Changed: 1998, Absent: 1012})
	equal(t, "source", status.Source, "keys")
	equal(t, "SCAN commands", server.Calls("scan"), 0)
	equal(t, fmt.Sprint(server.Calls("type"), " TYPE commands are few"), server.Calls("type") < 300, true)
	left(t, server.Client, "k:unlisted")
}

func TestAListNeedsNoExists(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k", 900)
	r := login(t, server, "plain", "~* +scan +type +unlink")
	r.site.List = numbered("k", 1000)
	counts(t, r.run("CLEAN.RUN PREFIX k DEL"), sweep.Counts{Matched: 900, Changed: 900, Absent: 100})
}

func TestTheTrialOfUnitsKeepsToTheList(t *testing.T) {
	r, c := start(t)
	do(t, c, "ZADD z:seconds 1600000000 a 9999999999 b")
	for i := range 200 {
		do(t, c, fmt.Sprint("ZADD z:millis", i, " 1600000000000 a"))
	}
	r.site.List = source.Given{"z:seconds"}
	equal(t, "elements", r.run("CLEAN.RUN PREFIX z: ZREMRANGEBYSCORE -inf now").Elements, 1)
}

func TestAListIsReadAgainAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "old:", 1500)
	do(t, server.Client, "SAVE")
	r := open(t, server.URL())
	r.site.List = numbered("old:", 1500)
	status, err := r.during("CLEAN.RUN PREFIX old: DEL RATE 1500", server.Restart)
	equal(t, "error", err, nil)
	warns(t, status, "scanned again")
	equal(t, "keys", oldKeys(server), 0)
}
