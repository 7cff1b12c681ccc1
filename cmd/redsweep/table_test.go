package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules/format"
)

// fullTable is for its rows. It runs no command.
func fullTable(t *testing.T) *command.Table {
	s, err := (&config{}).newSidecar(format.Server{}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.close)
	return s.table
}

func TestEveryCommandIsInTheReference(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	for _, row := range fullTable(t).Rows() {
		if !strings.Contains(string(page), "\n## "+row.Name+"\n") {
			t.Errorf("docs/commands.md lacks %s (%v); add its rows to TestReferencePage in resp/command", row.Name, err)
		}
	}
}

func TestEveryExampleIsAccepted(t *testing.T) {
	sh, server := setUp(t)
	sh.write("r.yaml", "rules: [{name: erase-user, args: [id], prefix: 'user:<id>:', action: DEL}]")
	_, addr := sh.serve("--rules r.yaml")
	c := connect(t, redis.Options{Addr: addr})
	set(t, server.Client, "k")
	c.expect("CLEAN.RUN MATCH k DEL BACKUP ID j7k2m9xqa", "changed:1")
	for _, row := range fullTable(t).Rows() {
		for _, example := range row.Examples {
			if reply := c.send(example); strings.HasPrefix(reply, "error: ") && reply != "error: "+redis.Nil.Error() {
				t.Errorf("%s: %s", example, reply)
			}
		}
	}
}

func TestEveryCommandAsEveryKindOfUser(t *testing.T) {
	sh, server := setUp(t)
	kinds := []string{"read", "rules", "sweep", "rate", "incr", "aset", "all"}
	file := "rules: [{name: tmp, prefix: tmp, action: DEL}]\nusers:\n"
	for _, kind := range kinds {
		file += fmt.Sprintf("  - {name: %s, password: pw, allow: [%[1]s]}\n", kind)
	}
	sh.write("c.yaml", "%s", file)
	_, addr := sh.serve("--config c.yaml")

	// Who may, besides all. This is written out, and not read from the rows, so that a wrong row fails.
	const anyone = "read rules sweep rate incr aset"
	allowed := map[string]string{
		"CLEAN.DRY PREFIX k DEL": "read sweep", "CLEAN.DRY RULE tmp": "read rules sweep", "CLEAN.REPORT": "read sweep",
		"CLEAN.RUN PREFIX k DEL": "sweep", "CLEAN.RUN RULE tmp": "rules sweep", "CLEAN.RUN RULE tmp FORCE QUEUES": "sweep",
		"ENFORCE.TTL PREFIX k MAX 1h": "sweep", "ENFORCE.TTL PREFIX k MAX 1h DRY": "read sweep",
		"CLEAN.UNDO theirs": "sweep", "CLEAN.RELOAD": "sweep", "CLEAN.JOBS": "read rules sweep", "CLEAN.RULES": "read rules sweep",
		"CLEAN.STATUS theirs": "read sweep", "CLEAN.WAIT theirs": "read sweep",
		"CLEAN.PAUSE theirs": "sweep", "CLEAN.RESUME theirs": "sweep", "CLEAN.CANCEL theirs": "sweep",
		"CLEAN.INDEX": "read sweep", "CLEAN.SHOW theirs": "read sweep", "CLEAN.FORGET * PREFIX other": "sweep",
		"RATE.INCR n 1m": "incr", "RATE.LIMIT n 5 1m": "rate", "RATE.RESET n 5 1m": "rate", "CL.THROTTLE n 5 5 60": "rate",
		"ASET.CREATE new": "aset", "ASET.ADD s 1 m": "aset", "ASET.REM s m": "aset", "ASET.SCORE s m": "aset", "ASET.POP s": "aset",
		"ASET.RANGE s 0 1": "aset", "ASET.CARD s": "aset", "ASET.INFO s": "aset", "ASET.DROP old": "aset",
		"CLEAN.HELP": anyone, "SELECT 0": anyone, "PING": anyone, "ECHO x": anyone, "INFO": anyone, "CLIENT ID": anyone, "COMMAND COUNT": anyone,
		"AUTH all pw": anyone + " stranger", "HELLO 3 AUTH all pw": anyone + " stranger", "QUIT": anyone + " stranger",
	}
	admin := connect(t, redis.Options{Addr: addr, Username: "all", Password: "pw"})
	set(t, server.Client, "k")
	admin.expect("CLEAN.RUN PREFIX k DEL BACKUP ID theirs", "changed:1")
	admin.send("ASET.CREATE s")

	tried := map[string]bool{}
	for line, who := range allowed {
		tried[strings.Fields(line)[0]] = true
		for _, kind := range append(kinds, "stranger") {
			options := redis.Options{Addr: addr, Username: kind, Password: "pw"}
			if kind == "stranger" {
				options = redis.Options{Addr: addr}
			}
			admin.send("ASET.DROP new")
			c := connect(t, options)
			reply := c.send(line)
			_ = c.Close()
			refused := strings.HasPrefix(reply, "error: ") && reply != "error: "+redis.Nil.Error()
			if may := kind == "all" || slices.Contains(strings.Fields(who), kind); may == refused {
				t.Errorf("%s as %s: %s", line, kind, reply)
			}
		}
	}
	for _, row := range fullTable(t).Rows() {
		if !tried[row.Name] {
			t.Errorf("%s is not tried here", row.Name)
		}
	}
}
