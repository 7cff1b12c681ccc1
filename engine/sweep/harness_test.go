package sweep_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

var ctx = context.Background()

// tb is what testing.T and rapid.T share.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig runs command lines against one upstream.
type rig struct {
	t       tb
	target  *sweep.Target
	site    rules.Site
	protect atomic.Pointer[rules.Globs]
	store   *journal.Store
	job     string   // the name of its backups
	waits   sync.Map // by reason
	dir     string
	review  sweep.Review
}

func open(t *testing.T, url string) *rig {
	t.Helper()
	up, err := upstream.Open(upstream.Config{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(up.Close)
	dir := t.TempDir()
	return &rig{t: t, target: sweep.NewTarget(up), store: journal.NewStore(dir), dir: dir, job: "job"}
}

func start(t *testing.T) (*rig, *redis.Client) {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t)
	return open(t, server.URL()), server.Client
}

func startBehindProxy(t *testing.T) (*rig, *redis.Client, *redistest.Proxy) {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	return open(t, proxy.URL()), server.Client, proxy
}

var forms = map[string]rules.Form{
	"CLEAN.RUN": rules.Clean, "CLEAN.DRY": rules.Clean, "ENFORCE.TTL": rules.Enforce, "CLEAN.REPORT": rules.Report, "CLEAN.UNDO": rules.Undo,
}

func (r *rig) words(line string) []string {
	r.t.Helper()
	words, err := text.Split(line)
	if err != nil {
		r.t.Fatalf("%s: %v", line, err)
	}
	return words
}

func (r *rig) name(name, line string) {
	words := r.words(line)
	r.site.Named = append(r.site.Named, rules.Named{Name: name, Form: forms[words[0]], Words: words[1:], DryRun: words[0] == "CLEAN.DRY"})
}

func (r *rig) setProtect(pattern string) {
	glob, _ := rules.ParseGlob(pattern)
	r.protect.Store(&rules.Globs{glob})
}

func (r *rig) protects(name string) bool {
	return rules.Protected(name, *cmp.Or(r.protect.Load(), new(rules.Globs)))
}

// prepare returns the sweep of a command line, and what to call when it has ended.
func (r *rig) prepare(line string) (*sweep.Sweep, func()) {
	r.t.Helper()
	words, env := r.words(line), rules.Env{Now: time.Now()}
	request, err := rules.Parse(forms[words[0]], words[1:], env)
	if err != nil {
		r.t.Fatalf("%s: %v", line, err)
	}
	request.Dry = request.Dry || words[0] == "CLEAN.DRY"
	plan, err := request.Plan(r.site, env)
	if err != nil {
		r.t.Fatalf("%s: %v", line, err)
	}
	config := sweep.Config{Protects: r.protects, BackupKeep: 7 * 24 * time.Hour, Backup: func(names []string) (*journal.Writer, error) {
		return r.store.Create(journal.Header{Job: r.job, Created: time.Now(), Upstream: names})
	}}
	config.Review = r.review
	config.Waited = func(reason string, _ time.Duration) { r.waits.Store(reason, true) }
	if plan.Form != rules.Undo {
		return r.target.New(plan, config), func() {}
	}
	if config.Undo, err = r.store.Open(r.job); err != nil {
		r.t.Fatalf("%v", err)
	}
	return r.target.New(plan, config), func() { _ = config.Undo.Close() }
}

func (r *rig) waited(reason string) bool {
	_, has := r.waits.Load(reason)
	return has
}

func mentions(t tb, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(err), text) {
			t.Fatalf("got the error %v, want one naming %q", err, text)
		}
	}
}

// noise is a value that does not compress.
func noise(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	return value
}

func (r *rig) try(line string) (sweep.Status, error) {
	r.t.Helper()
	s, done := r.prepare(line)
	defer done()
	err := s.Run(ctx)
	return s.Status(), err
}

func (r *rig) run(line string) sweep.Status {
	r.t.Helper()
	status, err := r.try(line)
	if err != nil {
		r.t.Fatalf("%s: %v\n%+v", line, err, status)
	}
	return status
}

func (r *rig) fails(line, naming string) sweep.Status {
	r.t.Helper()
	status, err := r.try(line)
	if err == nil || !strings.Contains(err.Error(), naming) {
		r.t.Fatalf("%s: got the error %v, want one naming %q\n%+v", line, err, naming, status)
	}
	return status
}

// both makes the dry run and then the real one, and requires the same counts of them.
func (r *rig) both(line string) sweep.Status {
	r.t.Helper()
	dry, status := r.run(line+" DRY"), r.run(line)
	if a, b := outcome(dry.Counts), outcome(status.Counts); a != b || dry.Limited != status.Limited {
		r.t.Fatalf("%s:\n dry %+v\nreal %+v", line, a, b)
	}
	return status
}

// outcome leaves out the counts that depend on page sizes.
func outcome(c sweep.Counts) sweep.Counts {
	c.Scanned, c.Scans = 0, 0
	return c
}

// during runs a command, calls fault once some keys are changed, and returns how the sweep ended.
func (r *rig) during(line string, fault func()) (sweep.Status, error) {
	r.t.Helper()
	s, done := r.prepare(line)
	defer done()
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	for s.Status().Changed < 20 && len(ended) == 0 {
		time.Sleep(time.Millisecond)
	}
	s.Retune(1, 0)
	if len(ended) > 0 {
		r.t.Fatalf("%s ended before the fault: %v", line, <-ended)
	}
	fault()
	s.Retune(1e9, 0)
	err := <-ended
	return s.Status(), err
}

func equal[T comparable](t tb, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func counts(t tb, status sweep.Status, want sweep.Counts) {
	t.Helper()
	if got := outcome(status.Counts); got != want {
		t.Fatalf("got %+v\nwant %+v\n%q", got, want, status.Warnings)
	}
}

func warns(t tb, status sweep.Status, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(status.Warnings, "\n"), text) {
		t.Fatalf("no warning names %q: %q", text, status.Warnings)
	}
}

// do sends command lines straight to the server.
func do(t tb, c redis.UniversalClient, lines ...string) {
	t.Helper()
	for _, line := range lines {
		words, _ := text.Split(line)
		args := make([]any, len(words))
		for i, word := range words {
			args[i] = word
		}
		if err := c.Do(ctx, args...).Err(); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}
}

func left(t tb, c *redis.Client, want ...string) {
	t.Helper()
	got := c.Keys(ctx, "*").Val()
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("keys left: got %q, want %q", got, want)
	}
}

func oldKeys(servers ...*redistest.Server) (n int) {
	for _, s := range servers {
		n += len(s.Client.Keys(ctx, "old:*").Val())
	}
	return n
}

// once intercepts the first command of that name, and passes the rest.
func once(proxy *redistest.Proxy, names string, hook func(args []string) redistest.Verdict) {
	var first sync.Once
	proxy.Intercept(func(args []string) redistest.Verdict {
		verdict := redistest.Pass
		if slices.Contains(strings.Fields(names), args[0]) {
			first.Do(func() { verdict = hook(args) })
		}
		return verdict
	})
}

func hasNoTouch(c *redis.Client) bool {
	conn := c.Conn()
	defer func() { _ = conn.Close() }()
	return conn.Do(ctx, "client", "no-touch", "off").Err() == nil
}

// repeat calls write over and over until the returned function is called.
func repeat(write func(i int)) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for i := 0; ; i++ {
			select {
			case <-quit:
				return
			default:
				write(i)
			}
		}
	}()
	return func() { close(quit); <-done }
}
