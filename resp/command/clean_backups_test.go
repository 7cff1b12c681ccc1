package command_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/resp/command"
)

func TestCleanShowAndForget(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Client.RPush(t.Context(), "feed:1", 1, 2, 3)
	server.Client.RPush(t.Context(), "feed:2", 1, 2)
	s := startCleanSidecar(t, server.URL(), engine.Config{StateDir: t.TempDir()},
		command.User{Name: "ops", Password: "p", Allow: []command.Access{command.AccessSweep}},
		command.User{Name: "reader", Password: "p", Allow: []command.Access{command.AccessRead}},
		command.User{Name: "app", Password: "p", Allow: []command.Access{command.AccessRules}})
	as := func(name string) cleanClient { return s.connect(redis.Options{Username: name, Password: "p"}) }
	ops, reader := as("ops"), as("reader")

	ops.expect("CLEAN.RUN PREFIX feed: LTRIM 0 0 BACKUP ID cap", "elements:3")
	reader.expect("CLEAN.SHOW cap MATCH *1", "[0 [map[", "change:trimmed db:0 elements:2 key:feed:1 restored:0]]]")
	reader.expect("CLEAN.FORGET cap", "NOPERM")
	as("app").expect("CLEAN.SHOW cap", "NOPERM")
	for line, cause := range map[string]string{
		"CLEAN.SHOW none":               "no backup",
		"CLEAN.SHOW cap MATCH":          "cursor",
		"CLEAN.SHOW cap 0 MATCH [":      "never closed",
		"CLEAN.FORGET none":             "no backup",
		"CLEAN.FORGET * feed:1":         "MATCH",
		"CLEAN.FORGET * MATCH":          "must be followed by",
		"CLEAN.FORGET * PREFIX ''":      "is empty",
		"CLEAN.FORGET * MATCH a DRY":    "DRY",
		"CLEAN.UNDO cap PREFIX ''":      "is empty",
		"CLEAN.UNDO cap AS ''":          "is empty",
		"CLEAN.UNDO cap AS redsweep:x:": "redsweep's own",
	} {
		ops.expect(line, "ERR", cause)
	}
	ops.expect("CLEAN.UNDO cap MATCH feed:1", "state:done", "elements:2")
	ops.expect("CLEAN.FORGET * PREFIX feed:2", "backups:1 records:1")
	reader.expect("CLEAN.SHOW cap 0", "[0 [map[", "key:feed:1 restored:1]]]")
	ops.expect("CLEAN.FORGET cap", "backups:1")
	ops.expect("CLEAN.UNDO cap", "no backup")
}
