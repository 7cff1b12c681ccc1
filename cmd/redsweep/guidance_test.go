package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestCheckRefusesAnOpenListener(t *testing.T) {
	sh, _ := setUp(t)
	for _, address := range []string{"0.0.0.0:0", ":0", "[::]:0"} {
		sh.write("open.yaml", "listen: '%s'", address)
		sh.run("check open.yaml", exitUsage, "without a password")
	}
	sh.with("REDSWEEP_UPSTREAM_PASSWORD=secret").run("check open.yaml", exitDone, "is valid")
	sh.with("REDSWEEP_LISTEN=6390").run("check open.yaml", exitUsage, "write host:port")
	for _, address := range []string{"localhost:0", "[::1]:0", "unix://sweep.sock"} {
		sh.with("REDSWEEP_LISTEN="+address).run("check open.yaml", exitDone, "is valid")
	}
}

func TestOutputSaysWhatToDoNext(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a")
	sh.run("scan-expire", exitUsage, "pattern: is missing", "scan-expire --help")
	sh.run("check", exitUsage, "rules.yaml", "as in redsweep check FILE")
	sh.run("exec 'CLEAN.DRY MATCH x DEL'", exitUsage, "each word as an argument of its own")
	sh.run("exec CLEAN.DRY PREFIX a WHERE 'ttl > day' DEL", exitDone, "unknown 1", "the ttl of a persistent key")
}

func TestUndoSaysWhichRunOfAnIDItReached(t *testing.T) {
	sh, server := setUp(t)
	for _, key := range []string{"k:old", "k:new"} {
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // the reply has whole seconds
		set(t, server.Client, key)
		sh.run("exec CLEAN.RUN PREFIX k: DEL BACKUP ID tidy", exitDone)
	}
	started := regexp.MustCompile(`started +(\S+)`).FindAllStringSubmatch(sh.run("exec CLEAN.JOBS", exitDone).all(), -1)
	if len(started) != 2 || started[0][1] <= started[1][1] {
		t.Fatalf("the backups are from %q", started)
	}
	sh.run("exec --json CLEAN.UNDO tidy DRY", exitDone, `"backup_made":"`+started[0][1])
	sh.run("exec CLEAN.UNDO tidy", exitDone, "k:new", "backup made "+started[0][1])
	sh.run("exec CLEAN.UNDO tidy", exitDone, "undone already")
	sh.run("exec CLEAN.JOBS", exitDone, "tidy~1")
	sh.run("exec CLEAN.UNDO tidy~1", exitDone, "k:old", "backup made "+started[1][1])
}

func TestServeHasOneLogFormat(t *testing.T) {
	sh, _ := setUp(t)
	p, addr := sh.serve("")
	c := connect(t, redis.Options{Addr: addr})
	c.expect("ASET.CREATE jobs WRITEPOLICY 2", "OK")
	c.expect("ASET.ADD jobs 1 mail", "not confirmed")
	c.expect("ASET.POP jobs", "mail")
	p.logs(`level=WARN msg="ASET.POP`)
}

func TestSchedulesRunWithTheDocumentedACL(t *testing.T) {
	sh, server := setUp(t)
	page, err := os.ReadFile("../../docs/acl.md")
	if err != nil {
		t.Fatal(err)
	}
	grant := []any{"acl", "setuser", "sweeper", "on", ">secret", "~tmp:*", "~redsweep:schedule:*"}
	for _, row := range regexp.MustCompile("(?m)^\\| (?:every sweep|DEL|schedules) \\| `(.*?)`").FindAllSubmatch(page, -1) {
		for word := range strings.FieldsSeq(string(row[1])) {
			grant = append(grant, word)
		}
	}
	if err := server.Client.Do(bg, grant...).Err(); err != nil {
		t.Fatal(err)
	}
	set(t, server.Client, "tmp:1")
	sh.write("rules.yaml", "rules: [{name: tmp, prefix: 'tmp:', action: DEL, schedule: '@every 1s'}]")
	p, _ := sh.serve("--rules rules.yaml --upstream redis://sweeper:secret@" + server.Addr)
	p.logs(`(?s)state=done dry=false scanned=1 matched=1 changed=1.*state=done`)
}

func TestDryHintNamesWhatKeptTheJobDry(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "user:dry:1")
	sh.write("r.yaml", `rules:
  - {name: trial, args: [id], prefix: "user:<id>:", action: DEL, dry_run: true}
  - {name: real, args: [id], prefix: "user:<id>:", action: DEL}`)
	for line, want := range map[string]string{
		"CLEAN.RUN RULE trial ARG id dry":     "take dry_run out",
		"CLEAN.RUN RULE trial ARG id dry DRY": "take dry_run out",
		"CLEAN.DRY RULE trial ARG id dry":     "take dry_run out",
		"CLEAN.RUN RULE real ARG id dry DRY":  "leave out DRY",
		"CLEAN.DRY RULE * ARG id dry":         "write CLEAN.RUN",
	} {
		sh.run("exec --rules r.yaml "+line, exitDone, want)
	}
	holds(t, server.Client, "user:dry:1")
}

func TestAFailureToConnectNamesTheSetting(t *testing.T) {
	t.Parallel()
	server := redistest.StartWith(t, redistest.Options{TLS: true, Password: "pw"})
	sh := newShell(t).with("REDSWEEP_UPSTREAM=rediss://" + server.Addr)
	sh.run("exec CLEAN.REPORT", exitFailed, "in REDSWEEP_UPSTREAM_TLS_CA")
	sh = sh.with("REDSWEEP_UPSTREAM_TLS_CA=" + server.Certs.CA)
	sh.with("REDSWEEP_UPSTREAM_TLS_SERVER_NAME=other").run("exec CLEAN.REPORT", exitFailed, "in REDSWEEP_UPSTREAM_TLS_SERVER_NAME")
	sh.run("exec CLEAN.REPORT", exitFailed, "in REDSWEEP_UPSTREAM_PASSWORD")
	sh.with("REDSWEEP_UPSTREAM_PASSWORD=pw").run("exec CLEAN.REPORT", exitDone)
	sh.run("exec --upstream rediss://"+redistest.Start(t).Addr+" CLEAN.REPORT", exitFailed, "only a TLS server")
}

func TestTheUndoLineOfSeveralRulesPromisesOnlyTheBackups(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a", "b")
	sh.write("r.yaml", "rules: [{name: a, match: a, action: DEL, backup: true}, {name: b, match: b, action: DEL}]")
	sh.paste(sh.run("run r.yaml", exitDone, "what the rules with backup changed")).ends(exitDone)
	holds(t, server.Client, "a")
}
