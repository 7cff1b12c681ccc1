package sweep_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

// granted returns the commands of some rows of docs/acl.md, less those that this server has never heard of.
func granted(t *testing.T, c *redis.Client, rows ...string) (acl string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/acl.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range append(rows, "every sweep") {
		found := regexp.MustCompile("(?m)^\\| " + row + " \\| `([^`]+)`").FindSubmatch(page)
		if found == nil {
			t.Fatalf("docs/acl.md has no row %q", row)
		}
		for command := range strings.FieldsSeq(strings.ReplaceAll(string(found[1]), `\`, "")) {
			if c.Do(ctx, "acl", "setuser", "scratch", command).Err() == nil {
				acl += " " + command
			}
		}
	}
	return acl
}

func login(t *testing.T, server *redistest.Server, name, acl string) *rig {
	t.Helper()
	do(t, server.Client, "ACL SETUSER "+name+" reset on >secret "+acl)
	return open(t, "redis://"+name+":secret@"+server.Addr)
}

func TestTheDocumentedACLsAreEnough(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c, ttl := server.Client, "TTL"
	if c.Do(ctx, "pexpiretime", "k").Err() != nil {
		ttl = "TTL,guard"
	}
	for i, test := range [][2]string{
		{"DEL", "CLEAN.RUN MATCH *k DEL"},
		{"DEL,other databases", "CLEAN.RUN MATCH k DB ALL DEL"},
		{ttl, "ENFORCE.TTL MATCH k DEFAULT 1h MAX 2h"},
		{"TTL", "CLEAN.RUN MATCH brief PERSIST"},
		{"DEL,guard,idle", "CLEAN.RUN MATCH k WHERE 'idle >= 0' DEL"},
		{"DEL,guard,size", "CLEAN.RUN MATCH k WHERE 'size > 0' DEL"},
		{"DEL,guard,length", "CLEAN.RUN MATCH *? WHERE 'length > 0' DEL"},
		{"DEL,guard,value", `CLEAN.RUN MATCH *? WHERE 'type == "hash" ? hget("e1") != "" : value != ""' DEL`},
		{"sorted sets", "CLEAN.RUN MATCH zset ZREMRANGEBYSCORE 0 now FORCE UNITS"},
		{"sorted sets", "CLEAN.RUN MATCH dated ZREMRANGEBYSCORE 0 now"},
		{"sorted sets", "CLEAN.RUN MATCH zset ZREMRANGEBYRANK 0 -2"},
		{"sorted sets,guard", "CLEAN.RUN MATCH zset ZREM 'score > 0'"},
		{"lists", "CLEAN.RUN MATCH list LTRIM 0 1"},
		{"lists", "CLEAN.RUN MATCH list LREM 0 e1"},
		{"streams", "CLEAN.RUN MATCH stream XTRIM OLDER 1h"},
		{"hashes", `CLEAN.RUN MATCH hash HDEL 'field == "e1"'`},
		{"sets", `CLEAN.RUN MATCH set SREM 'member == "e1"'`},
		{"LDEL", `CLEAN.RUN MATCH list LDEL 'value == "e1"'`},
		{"XDEL", `CLEAN.RUN MATCH stream XDEL 'entry_id in ["1-0", "1100-0"]'`},
		{"DEL,guard,lookups", `CLEAN.RUN MATCH k WHERE 'exists("brief") && has("set", "e1") && has("zset", "e1") && has("hash", "e1")' DEL`},
		{"sorted sets,guard,lookups", `CLEAN.RUN MATCH dated ZREM 'exists("brief")'`},
		{"hashes,guard,lookups", `CLEAN.RUN MATCH hash HDEL 'field == "e1" && exists("brief")'`},
		{"DEL,bytes", "CLEAN.RUN MATCH k DEL"},
		{"report", "CLEAN.REPORT"},
		{"DEL,guard,backup", "CLEAN.RUN MATCH k MATCH brief DEL BACKUP"},
		{"guard,backup", "ENFORCE.TTL MATCH k MATCH brief DEFAULT 1m MAX 1m BACKUP"},
	} {
		do(t, c, "FLUSHALL", "SET k word", "SET brief word EX 500", "ZADD dated 1700000000 a")
		for _, kind := range []string{"list", "zset", "hash", "set", "stream"} {
			build(c, kind, kind, 1100)
		}
		do(t, c, "XGROUP CREATE stream g 1098", "XREADGROUP GROUP g me STREAMS stream >")
		r := login(t, server, fmt.Sprint("user", i), "~*"+granted(t, c, strings.Split(test[0], ",")...))
		status := r.run(test[1])
		equal(t, test[1]+" did something", status.Changed > 0 || len(status.Groups) > 0 && status.Groups[0].Bytes > 0, true)
		if strings.Contains(test[0], "bytes") {
			equal(t, "weighed", status.Bytes > 0, true)
		}
		if strings.Contains(test[1], "BACKUP") {
			equal(t, "undone", r.run("CLEAN.UNDO").Changed, 2)
		}
	}
}

var aclRows = map[string]string{"list": "lists", "zset": "sorted sets", "hash": "hashes", "set": "sets", "stream": "streams"}

func TestTheDocumentedACLsAreEnoughForTrimsWithBackup(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c, proxy := server.Client, redistest.NewProxy(t, server.Addr)
	for i, f := range feeds {
		do(t, c, "FLUSHALL", fmt.Sprint("ACL SETUSER u", i, " on >secret ~*", granted(t, c, aclRows[f.kind], "guard", "backup", "backup of trims", "busy keys")))
		build(c, f.kind, "k", 150)
		do(t, c, "COPY k twin")
		f.writeAtExec(c, proxy, func(int) bool { return f.kind != "hash" }, pass)
		r := open(t, fmt.Sprint("redis://u", i, ":secret@", proxy.Addr))
		equal(t, f.trim+" skipped", r.run("CLEAN.RUN KEY k BACKUP "+f.trim).Skipped, 0)
		proxy.Intercept(nil)
		undoAll(r, c)
	}
}

func TestTheDocumentedACLsAreEnoughForListAndStreamDeletesWithBackup(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	for action, kind := range map[string]string{"LDEL": "list", "XDEL": "stream"} {
		do(t, c, "FLUSHALL")
		build(c, kind, "k", 150)
		r := login(t, server, action, "~*"+granted(t, c, action, "guard", "backup", "backup of trims"))
		equal(t, action, r.run("CLEAN.RUN KEY k BACKUP "+action+" true").Elements, 150)
		equal(t, action+" undone", r.run("CLEAN.UNDO AS as:").Elements, 150)
	}
}

func TestClusterACL(t *testing.T) {
	t.Parallel()
	node := redistest.StartCluster(t, 1, 0).Primaries[0]
	do(t, node.Client, "SET k v")
	login(t, node, "blind", "~*"+granted(t, node.Client, "DEL")).fails("CLEAN.RUN MATCH k DEL", "CLUSTER SLOTS")
	login(t, node, "user", "~*"+granted(t, node.Client, "DEL", "cluster")).run("CLEAN.RUN MATCH k DEL")
	left(t, node.Client)
}

func TestRestrictedUsers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := server.Client
	redistest.Fill(t, c, "k:", 100)

	// A guard that cannot be had is never dropped.
	for _, denied := range []string{"watch", "multi", "exec"} {
		_, err := login(t, server, denied, "~* +@all -"+denied).try("CLEAN.RUN PREFIX k: WHERE persistent DEL")
		equal(t, "without "+denied+", it fails", err != nil, true)
		equal(t, "keys", c.DBSize(ctx).Val(), 100)
	}

	r := login(t, server, "careful", "~* +@all -@dangerous")
	r.fails("CLEAN.RUN PREFIX k: DEL BACKUP", "RESTORE")
	equal(t, "enforced", r.run("ENFORCE.TTL PREFIX k: DEFAULT 1h").Changed, 100)
	equal(t, "deleted", r.run("CLEAN.RUN MATCH k:? DEL").Changed, 10)

	status := login(t, server, "narrow", "~k:1* +@all").fails("CLEAN.RUN PREFIX k: DEL", "NOPERM")
	equal(t, "changed and errors", fmt.Sprint(status.Changed, status.Errors), "10 80")
}
