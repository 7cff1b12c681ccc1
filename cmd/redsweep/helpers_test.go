package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/rules/text"
)

var (
	binary string
	bg     = context.Background()
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "redsweep")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "redsweep")
	if out, err := exec.Command("go", "build", "-ldflags=-X main.version=1.2.3", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(string(out))
	}
	m.Run()
}

// shell is a user's home folder and variables. The upstream is always one of the test's own.
type shell struct {
	*testing.T
	dir string
	env []string
}

// setUp starts a server, and a shell whose REDSWEEP_UPSTREAM names it.
func setUp(t *testing.T) (shell, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t)
	return newShell(t).with("REDSWEEP_UPSTREAM=" + server.URL()), server
}

func newShell(t *testing.T) shell {
	dir := t.TempDir()
	return shell{t, dir, []string{"HOME=" + dir, "PATH=" + filepath.Dir(binary)}}
}

func (sh shell) with(env ...string) shell {
	sh.env = slices.Concat(sh.env, env)
	return sh
}

func (sh shell) write(name, format string, args ...any) {
	sh.Helper()
	if err := os.WriteFile(filepath.Join(sh.dir, name), fmt.Appendf(nil, format, args...), 0o600); err != nil {
		sh.Fatal(err)
	}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	*testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         <-chan struct{}
}

func (sh shell) spawn(program string, args ...string) *process {
	sh.Helper()
	p := &process{T: sh.T, cmd: exec.Command(program, args...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = sh.dir, sh.env, &p.stdout, &p.stderr
	exited, stop, err := redistest.Spawn(p.cmd)
	if err != nil {
		sh.Fatal(err)
	}
	sh.Cleanup(stop)
	p.exited = exited
	return p
}

// start runs redsweep with the words of a line, quoted as for redis-cli.
func (sh shell) start(line string) *process {
	sh.Helper()
	return sh.spawn(binary, split(sh.T, line)...)
}

// run checks the exit status, and that the output has each of the texts.
func (sh shell) run(line string, status exitStatus, texts ...string) *process {
	sh.Helper()
	return sh.start(line).ends(status, texts...)
}

// paste gives the last line of a process's output to bash.
func (sh shell) paste(p *process) *process {
	lines := strings.Split(strings.TrimSpace(p.stdout.String()), "\n")
	return sh.spawn("bash", "-c", lines[len(lines)-1])
}

func (p *process) all() string { return p.stdout.String() + p.stderr.String() }

func (p *process) ends(status exitStatus, texts ...string) *process {
	p.Helper()
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		p.Fatalf("%q does not end:\n%s", p.cmd.Args[1:], p.all())
	}
	if got := p.cmd.ProcessState.ExitCode(); got != int(status) {
		p.Fatalf("%q exits with %d, want %d:\n%s", p.cmd.Args[1:], got, status, p.all())
	}
	contains(p.T, p.all(), texts...)
	return p
}

func (p *process) signal(s os.Signal) *process {
	p.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.Fatalf("%v:\n%s", err, p.all())
	}
	return p
}

// logs waits for standard error to match, and returns the last group.
func (p *process) logs(pattern string) string {
	p.Helper()
	var found []string
	redistest.Eventually(p.T, "a log line like "+pattern, func() bool {
		select {
		case <-p.exited:
			p.Fatalf("it has exited:\n%s", p.all())
		default:
		}
		found = regexp.MustCompile(pattern).FindStringSubmatch(p.stderr.String())
		return found != nil
	})
	return found[len(found)-1]
}

// serve starts a sidecar on a free port.
func (sh shell) serve(flags string) (p *process, addr string) {
	sh.Helper()
	p = sh.with("REDSWEEP_LISTEN=127.0.0.1:0").start("serve " + flags)
	return p, p.logs(`msg=listening address=(\S+)`)
}

type client struct {
	*testing.T
	*redis.Client
}

func connect(t *testing.T, options redis.Options) client {
	options.MaxRetries, options.ReadTimeout = -1, time.Minute
	c := client{t, redis.NewClient(&options)}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// send returns the reply or the error as text. A map reads map[name:value ...].
func (c client) send(line string) string {
	var args []any
	for _, word := range split(c.T, line) {
		args = append(args, word)
	}
	reply, err := c.Do(bg, args...).Result()
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprint(reply)
}

func (c client) expect(line string, texts ...string) {
	c.Helper()
	contains(c.T, c.send(line), texts...)
}

func split(t *testing.T, line string) []string {
	words, err := text.Split(line)
	if err != nil {
		t.Errorf("%s: %v", line, err)
	}
	return words
}

// contains ignores how much space is between words.
func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(text), " ")+" ", want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func set(t *testing.T, c *redis.Client, keys ...string) {
	redistest.FillWith(t, c, len(keys), func(p redis.Pipeliner, i int) { p.Set(bg, keys[i], "v", 0) })
}

// holds checks every name in a database.
func holds(t *testing.T, c *redis.Client, want ...string) {
	t.Helper()
	got, err := c.Keys(bg, "*").Result()
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("the keys are %q (%v), want %q", got, err, want)
	}
}

func expiresIn(t *testing.T, c *redis.Client, key string, want time.Duration) {
	t.Helper()
	if got := c.PTTL(bg, key).Val(); got > want || got < want-time.Minute {
		t.Errorf("%s expires in %v, want %v", key, got, want)
	}
}
