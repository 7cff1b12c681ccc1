package main

import (
	"crypto/tls"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestFlagsThenVariablesThenTheFile(t *testing.T) {
	t.Parallel()
	server := redistest.StartWith(t, redistest.Options{Password: "0123"})
	url := "redis://" + server.Addr
	for db, name := range []string{"k:file", "k:variable", "k:flag"} {
		set(t, server.DB(db), name)
	}
	sh := newShell(t)
	sh.write("c.yaml", "upstream: %s/0\nupstream_password: 0123", url)
	sh.write("c.toml", "upstream = '%s/0'\nupstream_password = 'wrong'", url)
	const probe = " CLEAN.DRY PREFIX k: DEL"
	sh.run("exec --config c.yaml"+probe, exitDone, "k:file")
	sh = sh.with("REDSWEEP_CONFIG=c.yaml")
	sh.with("REDSWEEP_UPSTREAM="+url+"/1").run("exec"+probe, exitDone, "k:variable")
	sh.with("REDSWEEP_UPSTREAM="+url+"/1").run("exec --upstream "+url+"/2"+probe, exitDone, "k:flag")

	sh.run("exec --config c.toml"+probe, exitFailed, "WRONGPASS")
	sh.with("REDSWEEP_UPSTREAM_PASSWORD=0123").run("exec --config c.toml"+probe, exitDone, "k:file")
	sh.run("exec --config c.toml --upstream redis://:0123@"+server.Addr+probe, exitDone, "k:file")
	sh.run("exec --rules c.toml"+probe, exitUsage, "set upstream_password differently")
}

func TestVariables(t *testing.T) {
	sh, _ := setUp(t)
	sh.with("REDSWEEP_PORT=tcp://127.0.0.1:1", "REDSWEEP_PORT_6390_TCP_PROTO=tcp", "REDSWEEP_SERVICE_HOST=127.0.0.1", "REDSWEEP_BACKUP_KEEP=3600").
		run("exec PING", exitDone, "PONG")
	for variable, want := range map[string]string{
		"UPSTREAM_PASWORD=x":   "did you mean REDSWEEP_UPSTREAM_PASSWORD?",
		"PORTECT=a:*":          "did you mean REDSWEEP_PROTECT?",
		"UPSTREAM_PORT=6380":   "unknown variable",
		"METRICS_HOST=x":       "unknown variable",
		"PROTECT=a[":           "never closed",
		"UPSTREAM=":            "is empty",
		"USERS=ops":            "in the file",
		"MAX_CLIENTS=many":     "max_clients",
		"BACKUP_KEEP=long":     "backup_keep",
		"TIMEZONE=Mars/Base":   "timezone",
		"PROTECT=a:* b:*":      "commas",
		`PROTECT=["a:*"]`:      "commas",
		"UPSTREAM_TLS_CERT=me": "cert and key go together",
	} {
		sh.with(variablePrefix+variable).run("exec PING", exitUsage, want)
	}
}

func TestTheVariablesOfAKubernetesServiceAreNotOurs(t *testing.T) {
	sh, _ := setUp(t)
	for _, service := range []string{"REDSWEEP", "REDSWEEP_METRICS", "REDSWEEP_UPSTREAM", "REDSWEEP_EU_1_PORT"} {
		for _, link := range []string{
			"SERVICE_HOST=127.0.0.1", "SERVICE_PORT=1", "SERVICE_PORT_HTTP_METRICS=1", "PORT=tcp://127.0.0.1:1", "PORT_1_TCP=tcp://127.0.0.1:1",
			"PORT_1_TCP_PROTO=tcp", "PORT_1_TCP_PORT=1", "PORT_1_UDP_ADDR=127.0.0.1", "PORT_1_SCTP=sctp://127.0.0.1:1",
		} {
			sh = sh.with(service + "_" + link)
		}
	}
	sh.run("exec PING", exitDone, "PONG")
}

func TestARepeatedFlagDropsNoValue(t *testing.T) {
	sh, one := setUp(t)
	two := redistest.Start(t)
	set(t, one.Client, "k")
	set(t, two.Client, "k")
	sh.write("rules.yaml", "rules: [{name: k, prefix: k, action: DEL}]")
	for line, flag := range map[string]string{
		"exec --upstream " + one.URL() + " --upstream " + two.URL() + " CLEAN.RUN PREFIX k DEL": "--upstream",
		"--upstream " + one.URL() + " run --upstream=" + two.URL():                              "--upstream",
		"run --config absent.yaml --config rules.yaml":                                          "--config",
		"run --dry --dry=false":                            "--dry",
		"exec --rules absent.yaml --rules rules.yaml PING": "--rules",
	} {
		sh.run(line, exitUsage, flag+" is given twice")
	}
	sh.run("run --dry --dry --force all --force big", exitDone, "FORCE ALL FORCE BIG")
	holds(t, one.Client, "k")
	holds(t, two.Client, "k")
}

func TestEveryProtectHolds(t *testing.T) {
	sh, server := setUp(t)
	sh = sh.with("REDSWEEP_PROTECT=k:v1, k:v2", "REDSWEEP_CONFIG=c.yaml")
	sh.write("c.yaml", "protect: ['k:config']")
	sh.write("r.yaml", "protect: ['k:rules']\nrules: [{name: all, prefix: 'k:', action: DEL}]")
	_, addr := sh.serve("--rules r.yaml")
	for _, sweep := range []func(){
		func() { sh.run("exec --rules r.yaml CLEAN.RUN PREFIX k: DEL", exitDone, "protected 4") },
		func() { sh.run("run r.yaml", exitDone, "protected 4") },
		func() { connect(t, redis.Options{Addr: addr}).expect("CLEAN.RUN RULE all", "protected:4") },
	} {
		set(t, server.Client, "k:config", "k:rules", "k:v1", "k:v2", "k:other")
		sweep()
		holds(t, server.Client, "k:config", "k:rules", "k:v1", "k:v2")
	}
}

func TestTLSBothWays(t *testing.T) {
	t.Parallel()
	server := redistest.StartWith(t, redistest.Options{TLS: true}, "--tls-auth-clients", "yes")
	theirs, ours := server.Certs, redistest.NewCerts(t)
	set(t, server.Client, "k")
	sh := newShell(t).with("REDSWEEP_UPSTREAM="+server.URL(), "REDSWEEP_UPSTREAM_TLS_CA="+theirs.CA,
		"REDSWEEP_UPSTREAM_TLS_CERT="+theirs.ClientCert, "REDSWEEP_UPSTREAM_TLS_KEY="+theirs.ClientKey)
	sh.with("REDSWEEP_UPSTREAM_TLS_CA="+ours.CA).run("exec RATE.INCR n 1m", exitFailed, "certificate")
	sh.with("REDSWEEP_UPSTREAM_TLS_CERT=", "REDSWEEP_UPSTREAM_TLS_KEY=").run("exec RATE.INCR n 1m", exitFailed)

	sh.write("c.yaml", "listen_tls: {ca: %q, cert: %q, key: %q}", ours.CA, ours.ServerCert, ours.ServerKey)
	_, addr := sh.serve("--config c.yaml")
	for _, stranger := range []*tls.Config{nil, {RootCAs: ours.Client.RootCAs}, {RootCAs: ours.Client.RootCAs, Certificates: theirs.Client.Certificates}} {
		connect(t, redis.Options{Addr: addr, TLSConfig: stranger}).expect("CLEAN.RUN MATCH k DEL", "error: ")
	}
	holds(t, server.Client, "k")
	connect(t, redis.Options{Addr: addr, TLSConfig: ours.Client}).expect("CLEAN.RUN MATCH k DEL", "changed:1")
	holds(t, server.Client)
}

func TestSkippingTLSVerification(t *testing.T) {
	t.Parallel()
	sh, server := newShell(t), redistest.StartWith(t, redistest.Options{TLS: true})
	set(t, server.Client, "k")
	sh.write("rules.yaml", "- {redis_addr: %q, tls_insecure_skip_verify: true, default_ttl: 1h}", server.Addr)
	sh.run("run", exitDone, "missing_ttl=1")
}

func TestUnixSockets(t *testing.T) {
	t.Parallel()
	sh, server := newShell(t), redistest.StartWith(t, redistest.Options{Unix: true})
	set(t, server.Client, "k")
	p, addr := sh.serve("--listen unix://r.sock --upstream " + server.URL())
	connect(t, redis.Options{Network: "unix", Addr: filepath.Join(sh.dir, addr)}).expect("CLEAN.RUN MATCH k DEL", "changed:1")
	p.signal(syscall.SIGTERM).ends(exitDone)
	if left, _ := filepath.Glob(filepath.Join(sh.dir, "*")); left != nil {
		t.Errorf("left behind: %q", left)
	}
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	service := redistest.StartSentinel(t)
	set(t, service.Primary.Client, "a", "b")
	newShell(t).run("exec --upstream "+service.URL()+" CLEAN.RUN MATCH a DEL", exitDone, "changed 1")
	holds(t, service.Primary.Client, "b")
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func TestNoPasswordAnywhere(t *testing.T) {
	t.Parallel()
	const secret = "s3cretXq"
	server := redistest.StartWith(t, redistest.Options{Password: secret})
	set(t, server.Client, "k:1", "k:2")
	url, wrong := server.URL(), "redis://nobody:"+secret+"@"+server.Addr
	sh := newShell(t).with("REDSWEEP_UPSTREAM="+url, "PW="+secret)
	const own = "upstream_password: %s\nusers: [{name: ops, password: '${PW}', allow: [all]}]\n" + ownRules
	sh.write("own.yaml", own, secret)
	sh.write("torn.yaml", "upstream_password: [%s", secret)
	sh.write("joined.yaml", "users: [{name: ops, password:%s, allow: [all]}]", secret)
	sh.write("old.yaml", "- {redis_addr: %q, redis_password: %s, default_ttl: 1h, dry_run: true}", server.Addr, secret)
	sh.write("url.yaml", "- {redis_addr: %q, default_ttl: 1h}", url)

	var seen []string
	for line, status := range map[string]exitStatus{
		"check own.yaml": exitDone, "check old.yaml": exitDone, "run own.yaml --json": exitDone, "run old.yaml": exitDone, "exec --help": exitDone,
		"check torn.yaml": exitUsage, "check joined.yaml": exitUsage, "check url.yaml": exitUsage,
		"exec --upstream " + url + " CLEAN.REPORT":                    exitDone,
		"exec --upstream " + url + " CLEAN.RUN MATCH k:1 DEL BACKUP":  exitDone,
		"exec --upstream " + wrong + " CLEAN.DRY MATCH k DEL":         exitFailed,
		"exec --upstream " + url + "/x PING":                          exitUsage,
		"exec --upstream redis://:" + secret + "%zz@localhost:x PING": exitUsage,
		url: exitUsage, "run " + url: exitUsage, "serve " + url: exitUsage, "serve --listen " + url: exitUsage,
		"exec -a" + secret: exitUsage, "exec --password=" + secret: exitUsage, "exec ---upstream=" + url: exitUsage, "exec --json=" + secret: exitUsage,
		"exec " + secret: exitUsage, "exec --json CLEAN.DRY MATCH k DEL " + url: exitUsage,
	} {
		seen = append(seen, sh.run(line, status).all())
	}
	seen = append(seen, sh.with("REDSWEEP_PASSWORD="+secret).run("exec PING", exitUsage).all())

	p, addr := sh.serve("--config own.yaml --metrics 127.0.0.1:0")
	ops := connect(t, redis.Options{Addr: addr, Username: "ops", Password: secret})
	sh.write("own.yaml", "upstream_password: [%s", secret)
	for _, line := range []string{"CLEAN.RUN RULE *", "CLEAN.JOBS", "CLEAN.RULES", "CLEAN.RELOAD", "INFO", "AUTH " + secret + " x", secret} {
		seen = append(seen, ops.send(line))
	}
	for _, path := range []string{"/metrics", "/readyz"} {
		status, body := get(t, "http://"+p.logs(`serving metrics" address=(\S+)`)+path)
		equal(t, path, status, http.StatusOK)
		seen = append(seen, body)
	}
	for _, text := range append(seen, p.signal(syscall.SIGTERM).ends(exitDone, "job ended").all()) {
		if strings.Contains(text, secret) {
			t.Errorf("the password is in:\n%s", text)
		}
	}
}
