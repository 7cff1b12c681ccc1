package sweep_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
)

// startWithBackups has a folder of testdata for its own, and a server that passes for the one that they were made on.
func startWithBackups(t *testing.T, folder string) (*rig, *redis.Client) {
	r, c, proxy := startBehindProxy(t)
	if err := os.CopyFS(r.dir, os.DirFS(folder)); err != nil {
		t.Fatal(err)
	}
	entries, _ := r.store.List()
	made := entries[0].Header.Upstream
	replicationID := made[slices.IndexFunc(made, func(mark string) bool { return len(mark) == 40 })]
	info := c.Info(ctx).Val() + "# Replication\r\nmaster_replid:" + replicationID + "\r\n"
	always(proxy, "INFO", redistest.Reply(fmt.Sprintf("$%d\r\n%s\r\n", len(info), info)))
	return r, c
}

func (r *rig) forget(name string) {
	r.t.Helper()
	names, _ := rules.ParseNames([]string{"MATCH", name})
	done, err := r.store.Forget("*", names)
	equal(r.t, "forgotten", fmt.Sprint(done, err), "{1 1} <nil>")
	files, _ := os.ReadDir(r.dir)
	for _, file := range files {
		data, _ := os.ReadFile(r.dir + "/" + file.Name())
		equal(r.t, name+" is in "+file.Name(), bytes.Contains(data, []byte(name)), false)
	}
}

// The files were written by earlier releases, on Redis 6.2. Never write them again.
func TestOlderFormatsAreShownForgottenAndUndoneInPart(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"format1", "format2"} {
		t.Run(format, func(t *testing.T) {
			r, c := startWithBackups(t, "testdata/"+format)
			r.job = "deleted"
			keys, next, err := r.store.Show(r.job, 0, func(string) bool { return true })
			equal(t, "shown", fmt.Sprint(len(keys), next, err), "3 0 <nil>")
			counts(t, r.run("CLEAN.UNDO MATCH d:list"), sweep.Counts{Matched: 1, Changed: 1})
			holds(t, c, "d:list", "a b")
			do(t, c, "DEL d:list")
			r.forget("d:hash")
			counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
			left(t, c, "d:string")

			// A digest must still be read in its own way once its file has been rewritten.
			r.job = "persisted"
			r.forget("p:same")
			do(t, c, "RPUSH p:list a b")
			r.run("CLEAN.UNDO MATCH p:list")
			sameDump := format == "format1" || c.Dump(ctx, "p:list").Val()[0] == 14 // a quicklist of ziplists
			equal(t, "the list has a TTL", c.TTL(ctx, "p:list").Val() > 0, sameDump)
		})
	}
}

func TestMarksOfFormat2OutliveARewrite(t *testing.T) {
	r, c := startWithBackups(t, "testdata/format2")
	r.job = "half" // half:1 has been restored
	r.forget("half:2")
	counts(t, r.run("CLEAN.UNDO"), sweep.Counts{Matched: 1, Changed: 1})
	left(t, c, "half:3")
}
