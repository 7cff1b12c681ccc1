package main

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestAPasswordFileRotates(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--user", "app", "on", ">first", "~*", "+@all")
	hangUp := func() { server.Client.Do(bg, "client", "kill", "user", "app") }
	sh := newShell(t).with("REDSWEEP_UPSTREAM=redis://app@"+server.Addr, "REDSWEEP_UPSTREAM_PASSWORD_FILE=secret.txt")
	sh.write("secret.txt", "\ufefffirst\r\n")
	p, addr := sh.serve("")
	c, stranger := connect(t, redis.Options{Addr: addr, Password: "first", PoolSize: 1}), connect(t, redis.Options{Addr: addr, PoolSize: 1})
	c.expect("RATE.INCR n 60", "1")
	stranger.expect("RATE.INCR n 60", "NOAUTH")

	server.Client.Do(bg, "acl", "setuser", "app", "resetpass", ">second")
	sh.write("secret.txt", "second\n")
	hangUp()
	c.expect("RATE.INCR n 60", "2")
	c.expect("CLEAN.RUN MATCH n DEL", "changed:1")
	stranger.expect("AUTH first", "WRONGPASS")

	sh.write("secret.txt", "")
	hangUp()
	c.expect("RATE.INCR n 60", "not sent", "secret.txt is empty")
	c.expect("CLEAN.RUN MATCH n DEL", "secret.txt is empty")
	for _, login := range []string{`AUTH ""`, "AUTH first", "AUTH second", "AUTH app second"} {
		stranger.expect(login, "WRONGPASS")
	}
	stranger.expect("RATE.INCR n 60", "NOAUTH")
	p.logs("no client can log in.*secret.txt is empty")

	sh.write("secret.txt", "second")
	stranger.expect("AUTH app second", "OK")
	stranger.expect("RATE.INCR n 60", "1")
}

func TestAPasswordFileAmongTheSettings(t *testing.T) {
	t.Parallel()
	server, other := redistest.StartWith(t, redistest.Options{Password: "pw"}), redistest.StartWith(t, redistest.Options{Password: "pw"})
	sh := newShell(t)
	sh.write("c.yaml", "upstream: redis://%s\nupstream_password_file: secret.txt", server.Addr)
	const probe = "exec --config c.yaml CLEAN.DRY MATCH k DEL"
	sh.run(probe, exitUsage, "upstream_password_file", "secret.txt: no such file")
	sh.with("REDSWEEP_UPSTREAM=redis://:pw@"+server.Addr).run(probe, exitDone)
	sh.write("secret.txt", "\n")
	sh.run("serve --config c.yaml --listen 127.0.0.1:0", exitUsage, "secret.txt is empty")
	sh.write("secret.txt", "pw\n")
	sh.run(probe, exitDone)
	sh.with("REDSWEEP_UPSTREAM_PASSWORD=pw").run(probe, exitUsage, "both set")

	sh.write("other.yaml", "- {rule_name: a, redis_addr: %q, redis_db: 0, default_ttl: 1h, max_ttl: 2h}", other.Addr)
	sh.run("run other.yaml --config c.yaml", exitFailed, "NOAUTH")
}
