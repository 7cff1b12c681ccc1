package command_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/resp"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// cleanSidecar is an engine behind a real listener.
type cleanSidecar struct {
	t      *testing.T
	engine *engine.Engine
	table  *command.Table
	server *resp.Server
}

func startCleanSidecar(t *testing.T, url string, config engine.Config, users ...command.User) *cleanSidecar {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s := &cleanSidecar{t: t}
	var err error
	config.Log = slog.New(slog.DiscardHandler)
	config.Upstream, err = upstream.Open(upstream.Config{URL: url})
	check(err)
	s.engine, err = engine.New(config)
	check(err)
	s.table, err = command.NewTable(users, command.CleanRows(s.engine))
	check(err)
	s.server, err = resp.Listen("127.0.0.1:0", s.table, resp.Options{})
	check(err)
	t.Cleanup(func() {
		check(s.engine.Close(context.Background()))
		check(s.server.Shutdown(context.Background()))
		config.Upstream.Close()
	})
	return s
}

// sendUnread sends a command on a connection of its own, which nobody reads.
func (s *cleanSidecar) sendUnread(line string) net.Conn {
	conn, err := net.Dial("tcp", s.server.Addr().String())
	if err != nil {
		s.t.Fatal(err)
	}
	fmt.Fprint(conn, line+"\r\n")
	return conn
}

type cleanClient struct {
	t *testing.T
	*redis.Client
}

// cleanStatus is a map reply as go-redis reads it.
type cleanStatus = map[any]any

func (s *cleanSidecar) connect(options redis.Options) cleanClient {
	options.Addr = s.server.Addr().String()
	client := redis.NewClient(&options)
	s.t.Cleanup(func() { client.Close() })
	return cleanClient{s.t, client}
}

func (c cleanClient) send(line string) (any, error) {
	words, err := text.Split(line)
	var args []any
	for _, word := range words {
		args = append(args, word)
	}
	if err != nil {
		return nil, err
	}
	return c.Do(context.Background(), args...).Result()
}

// expect sends a line, and looks in the reply or the error for each of parts.
func (c cleanClient) expect(line string, parts ...string) any {
	c.t.Helper()
	reply, err := c.send(line)
	text := fmt.Sprint(reply, err)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Fatalf("%s\n gave %s\n want %s", line, text, part)
		}
	}
	return reply
}

func (s *cleanSidecar) awaitState(state engine.State) engine.Status {
	s.t.Helper()
	redistest.Eventually(s.t, "a job that is "+string(state), func() bool {
		jobs := s.engine.Jobs()
		return len(jobs) > 0 && jobs[0].State == state
	})
	return s.engine.Jobs()[0]
}

var cleanRules = engine.Ruleset{Named: []rules.Named{
	{Name: "erase", Form: rules.Clean, Words: []string{"PREFIX", "k:<id>", "DEL"}, Args: []string{"id"}},
	{Name: "slow", Form: rules.Clean, Words: []string{"PREFIX", "k:", "EXPIRE", "1h", "RATE", "1"}, Schedule: "@yearly"},
	{Name: "trial", Form: rules.Clean, Words: []string{"PREFIX", "k:", "DEL"}, DryRun: true},
}}

func TestCleanReplies(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 10)
	server.Client.RPush(t.Context(), "queue:default", "job")
	s := startCleanSidecar(t, server.URL(), engine.Config{Rules: cleanRules})
	c := s.connect(redis.Options{})

	c.expect("CLEAN.DRY PREFIX k: DEL SAMPLE 0", "dry:1", "state:done", "changed:10", "progress:100", "sample:[]", "command:CLEAN.DRY PREFIX k: DEL")
	c.expect("CLEAN.REPORT PREFIX k:", "pattern:k:*", "keys:10", "no_ttl:10", "types:map[string:10]", "biggest:k:", "queue:<nil>")
	c.expect("CLEAN.REPORT TOP 1", "pattern:<nil>")
	c.expect("CLEAN.RUN RULE trial", "dry:1", "name:trial")
	c.expect("CLEAN.RUN RULE erase ARG id 3 ID three", "job:three", "sample:[k:3]", "name:erase")
	c.expect("CLEAN.RULES", "last_job:three", "last_state:done", "args:[id]", "schedule:@yearly", "-01-01T00:00:00Z", "command:CLEAN.DRY PREFIX k: DEL")
	c.expect("CLEAN.RUN PREFIX k: DEL LIMIT 2", "state:limited", "changed:2")
	c.expect("ENFORCE.TTL MATCH * DEFAULT 1d", "state:partial", "changed:7", "skipped:1", "Sidekiq")
	c.expect("CLEAN.RUN PREFIX k: DLE", "ERR unknown keyword DLE; did you mean DEL?")
	c.expect("CLEAN.RUN PREFIX k: DEL BACKUP", "--state-dir")
	c.expect("CLEAN.RELOAD", "ERR the old rules stay")
	c.expect("CLEAN.STATUS nothing", "ERR no job nothing")

	c.expect("CLEAN.RUN RULE slow ASYNC ID s", "state:running")
	c.expect("CLEAN.PAUSE s", "state:paused", "CLEAN.RESUME")
	c.expect("CLEAN.WAIT s 10ms", "state:paused")
	c.expect("CLEAN.WAIT s 0", "ERR")
	c.expect("CLEAN.RESUME s RATE 100000", "state:running")
	c.expect("CLEAN.WAIT s", "state:done", "changed:7")
	c.expect("CLEAN.CANCEL s", "state:done")
	c.expect("CLEAN.PAUSE s", "state:done")

	s.connect(redis.Options{Protocol: 2}).expect("CLEAN.STATUS three", "[job three dry 0 state done command ")
}

func TestCleanFailure(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 3)
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "UNLINK" {
			return redistest.Reply("-READONLY You can't write against a read only replica.\r\n")
		}
		return redistest.Pass
	})
	s := startCleanSidecar(t, proxy.URL(), engine.Config{Patience: 100 * time.Millisecond})
	c := s.connect(redis.Options{})
	c.expect("CLEAN.RUN PREFIX k: DEL ID f", "ERR job f failed with 0 keys changed", "READONLY")
	c.expect("CLEAN.STATUS f", "state:failed", "READONLY")
	if r := s.table.Do(t.Context(), command.LocalSession(0), "CLEAN.WAIT", "f"); r.Usage || r.Detail == nil || r.Detail.Get("state").Text != "failed" {
		t.Errorf("got %+v", r)
	}
	proxy.Intercept(nil)
	c.expect("CLEAN.RUN PREFIX k: DEL ID f", "state:done", "changed:3")
}

func TestCleanDatabases(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for db := range 3 {
		redistest.Fill(t, server.DB(db), "k:", db+1)
	}
	s := startCleanSidecar(t, "redis://"+server.Addr+"/2", engine.Config{Rules: cleanRules})
	silent, one := s.connect(redis.Options{}), s.connect(redis.Options{DB: 1})
	silent.expect("CLEAN.DRY PREFIX k: DEL", "say which database")
	silent.expect("CLEAN.DRY PREFIX k: DEL DB 0", "changed:1")
	one.expect("CLEAN.DRY PREFIX k: DEL", "changed:2")
	one.expect("CLEAN.DRY RULE trial", "changed:3")
}

func TestCleanAccess(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 100)
	var users []command.User
	for _, word := range []command.Access{command.AccessRead, command.AccessRules, command.AccessSweep} {
		users = append(users, command.User{Name: string(word), Password: "secret", Allow: []command.Access{word}})
	}
	s := startCleanSidecar(t, server.URL(), engine.Config{Rules: cleanRules, StateDir: t.TempDir()}, users...)
	as := func(name string) cleanClient { return s.connect(redis.Options{Username: name, Password: "secret"}) }
	reader, app, ops := as("read"), as("rules"), as("sweep")

	for _, line := range []string{"CLEAN.DRY PREFIX k: DEL", "CLEAN.RUN PREFIX k: DEL DRY", "ENFORCE.TTL PREFIX k: DEFAULT 1h DRY", "CLEAN.REPORT", "CLEAN.DRY RULE trial LIMIT 500"} {
		reader.expect(line, "dry:1")
		app.expect(line, "NOPERM")
	}
	for _, line := range []string{
		"CLEAN.RUN PREFIX k: DEL", "ENFORCE.TTL PREFIX k: DEFAULT 1h", "CLEAN.RUN RULE slow RATE 1000",
		"CLEAN.RUN RULE erase ARG id 1 FORCE ALL", "CLEAN.UNDO x", "CLEAN.RELOAD",
	} {
		reader.expect(line, "NOPERM")
		app.expect(line, "NOPERM")
	}
	reader.expect("CLEAN.RUN RULE erase ARG id 99", "NOPERM")
	app.expect("CLEAN.RUN RULE erase ARG id 99 SAMPLE 1", "changed:1")

	ops.expect("CLEAN.RUN PREFIX k:98 DEL BACKUP", "changed:1")
	ops.expect("CLEAN.RUN RULE slow ASYNC ID theirs", "state:running")
	app.expect("CLEAN.RUN RULE slow ASYNC ID theirs", "belongs to another")
	app.expect("CLEAN.RUN RULE slow ASYNC ID mine", "state:running")
	for _, verb := range []string{"STATUS", "WAIT", "PAUSE", "RESUME", "CANCEL"} {
		app.expect("CLEAN."+verb+" theirs", "ERR no job")
	}
	for _, verb := range []string{"PAUSE", "RESUME", "CANCEL"} {
		reader.expect("CLEAN."+verb+" theirs", "NOPERM")
	}
	reader.expect("CLEAN.STATUS theirs", "state:running")
	if jobs := app.expect("CLEAN.JOBS", "job:mine").([]any); len(jobs) != 2 {
		t.Errorf("the application sees %v", jobs)
	}
	app.expect("CLEAN.PAUSE mine", "state:paused")
	app.expect("CLEAN.RESUME mine RATE 1000", "NOPERM")
	app.expect("CLEAN.RESUME mine", "state:running")
	ops.expect("CLEAN.CANCEL mine", "state:cancelled", "CLEAN.CANCEL by sweep")
	if n := server.Client.DBSize(t.Context()).Val(); n != 98 {
		t.Errorf("%d keys are left", n)
	}
}

func TestCleanUndoAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 5)
	config := engine.Config{StateDir: t.TempDir()}
	before := startCleanSidecar(t, server.URL(), config).connect(redis.Options{})
	id := before.expect("CLEAN.RUN PREFIX k: DEL BACKUP", "changed:5").(cleanStatus)["job"].(string)
	if jobs := before.expect("CLEAN.JOBS", "state:done", "undo:1").([]any); len(jobs) != 1 {
		t.Errorf("got %v", jobs)
	}
	server.Client.Set(t.Context(), "k:0", "newer", 0)

	c := startCleanSidecar(t, server.URL(), config).connect(redis.Options{})
	c.expect("CLEAN.JOBS", "job:"+id, "state:done", "changed:5", "undo:1", "PREFIX k: DEL BACKUP")
	c.expect("CLEAN.UNDO nothing", "ERR", "no backup")
	c.expect("CLEAN.UNDO "+id+" DRY", "dry:1", "changed:4", "command:CLEAN.UNDO "+id+" DRY")
	c.expect("CLEAN.UNDO "+id, "state:partial", "changed:4", "skipped:1")
	c.expect("CLEAN.UNDO "+id, "state:partial", "changed:0", "skipped:1")
	before.expect("CLEAN.JOBS", "undo:1")
	server.Client.Del(t.Context(), "k:0")
	c.expect("CLEAN.UNDO "+id, "state:done", "changed:1")
	c.expect("CLEAN.UNDO "+id, "changed:0", "undone already")
	before.expect("CLEAN.JOBS", "undo:0")
	if n := server.Client.DBSize(t.Context()).Val(); n != 5 {
		t.Errorf("%d keys are there", n)
	}
}

func TestCleanResendAfterAnUnreadAnswer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Client.RPush(t.Context(), "l", "a", "b", "c")
	s := startCleanSidecar(t, server.URL(), engine.Config{})
	const line = "CLEAN.RUN MATCH l LTRIM 1 -1"
	conn := s.sendUnread(line)
	first := s.awaitState(engine.Done)
	time.Sleep(100 * time.Millisecond) // the answer lies unread in the socket
	conn.Close()
	c := s.connect(redis.Options{})
	c.expect(line, "ERR not run", first.ID, "1 of 1", "an ID")
	c.expect(line+" ID again", "changed:1", "replayed:0")
	c.expect(line+" ID again", "changed:1", "replayed:1", "resumed:0")
	c.expect("CLEAN.STATUS again", "replayed:0", "resumed:0")
	if n := server.Client.LLen(t.Context(), "l").Val(); n != 1 {
		t.Fatalf("%d items are left", n)
	}
}

func TestCleanDropAndResend(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 10)
	proxy := redistest.NewProxy(t, server.Addr)
	gate := make(chan struct{})
	proxy.Intercept(func([]string) redistest.Verdict { <-gate; return redistest.Pass })
	s := startCleanSidecar(t, proxy.URL(), engine.Config{})
	const line = "CLEAN.RUN PREFIX k: DEL LIMIT 3"
	conn := s.sendUnread(line)
	s.awaitState(engine.Running)
	conn.Close()
	first := s.awaitState(engine.Paused)
	close(gate)
	time.Sleep(100 * time.Millisecond)
	if n := server.Client.DBSize(t.Context()).Val(); n != 10 {
		t.Fatalf("%d keys are left while the job has no client", n)
	}
	s.connect(redis.Options{}).expect(line, "job:"+first.ID, "state:limited", "changed:3", "resumed:1")
	if n := server.Client.DBSize(t.Context()).Val(); n != 7 || len(s.engine.Jobs()) != 1 {
		t.Fatalf("%d keys are left after %d jobs", n, len(s.engine.Jobs()))
	}
}

func TestCleanOutlastsTheTimeoutOfGoRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := startCleanSidecar(t, server.URL(), engine.Config{})
	c := s.connect(redis.Options{})
	const rate = 20
	lists := int((c.Options().ReadTimeout + 2*time.Second).Seconds() * rate)
	redistest.FillWith(t, server.Client, lists, func(p redis.Pipeliner, i int) { p.RPush(t.Context(), fmt.Sprint("l:", i), "a", "b", "c") })
	c.expect(fmt.Sprint("CLEAN.RUN PREFIX l: LTRIM 1 -1 RATE ", rate), "state:done", fmt.Sprint("changed:", lists))
	if dials := c.PoolStats().Misses; dials < 2 || len(s.engine.Jobs()) != 1 {
		t.Errorf("%d jobs over %d connections; want one job that was sent again", len(s.engine.Jobs()), dials)
	}
	for i := range lists {
		if got := server.Client.LRange(t.Context(), fmt.Sprint("l:", i), 0, -1).Val(); fmt.Sprint(got) != "[b c]" {
			t.Fatalf("list %d is %v", i, got)
		}
	}
}

func TestCleanShutdownAnswersTheClient(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 100)
	s := startCleanSidecar(t, server.URL(), engine.Config{})
	c, answer := s.connect(redis.Options{}), make(chan string)
	go func() { answer <- fmt.Sprint(c.send("CLEAN.RUN PREFIX k: DEL RATE 5")) }()
	s.awaitState(engine.Running)
	if a, b := s.engine.Close(t.Context()), s.server.Shutdown(t.Context()); a != nil || b != nil {
		t.Fatal(a, b)
	}
	changed := fmt.Sprintf("changed:%d ", 100-server.Client.DBSize(t.Context()).Val())
	if got := <-answer; !strings.Contains(got, "state:cancelled") || !strings.Contains(got, changed) {
		t.Errorf("got %s, want cancelled and %s", got, changed)
	}
}

func TestCleanHelpFollowsTheGrammar(t *testing.T) {
	t.Parallel()
	table, err := command.NewTable(nil, command.CleanRows(nil))
	if err != nil {
		t.Fatal(err)
	}
	forms := map[string]rules.Form{
		"CLEAN.DRY": rules.Clean, "CLEAN.RUN": rules.Clean, "ENFORCE.TTL": rules.Enforce,
		"CLEAN.REPORT": rules.Report, "CLEAN.UNDO": rules.Undo, "CLEAN.RESUME": rules.Resume,
	}
	for name, form := range forms {
		row := table.Find(name)
		for _, k := range rules.Keywords {
			if k.Forms&form != 0 && !strings.Contains(row.Syntax(), k.Name) {
				t.Errorf("no %s in %s", k.Name, row.Syntax())
			}
		}
		for _, example := range row.Examples {
			words, err := text.Split(example)
			if form == rules.Undo || form == rules.Resume {
				words = words[1:] // the id
			}
			if _, parseErr := rules.Parse(form, words[1:], rules.Env{Now: time.Now()}); err != nil || parseErr != nil {
				t.Errorf("%s: %v %v", example, err, parseErr)
			}
		}
	}
}
