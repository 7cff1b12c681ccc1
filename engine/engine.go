// Package engine runs sweeps as jobs: it names them, ties them to the clients that wait for them,
// remembers how they ended, and starts those that have a schedule.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/journal"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/engine/upstream"
)

// The limits on jobs, and the defaults of Config.
const (
	// MaxRunning bounds the jobs that clients have under way. Scheduled jobs are bounded by their
	// rules instead, so that no client can crowd them out.
	MaxRunning = 1000
	// MaxBulky bounds those among them that each hold a table or a file of their own: reports, backups, undos and long samples.
	MaxBulky = 16
	// MaxHistory is for each of three kinds: jobs with an ID, those without, and the scheduler's.
	MaxHistory = 1000

	DefaultTakeover    = 15 * time.Second
	DefaultBackupKeep  = 7 * 24 * time.Hour
	DefaultIndexMemory = 1e9
)

// Config is what an engine works with. Only Upstream is required.
type Config struct {
	Upstream   *upstream.Upstream
	StateDir   string // where backups go; without one, BACKUP and undo are refused
	BackupKeep time.Duration
	Log        *slog.Logger
	Rules      Ruleset
	// Load reads the rules again. It is nil where they came from no file.
	Load func() (Ruleset, error)
	// Changed hears of every changed key. One job never calls it concurrently.
	Changed  func(name string)
	Review   Review
	Observer Observer
	// Patience is how long a fault of the upstream is waited out.
	Patience time.Duration
	// Takeover is how long a job with an ID, or one that is not repeatable, waits for a client that has gone.
	Takeover time.Duration
}

// Observer hears what jobs do, from many goroutines. It must not block or call the engine.
type Observer interface {
	JobStarted()
	JobEnded(Status)
	// Waited and PassedOver take their reasons from small fixed sets.
	Waited(reason string, d time.Duration)
	PassedOver(rule, reason string)
}

type nobody struct{}

func (nobody) JobStarted()                  {}
func (nobody) JobEnded(Status)              {}
func (nobody) Waited(string, time.Duration) {}
func (nobody) PassedOver(string, string)    {}

// Engine holds the jobs of one process on one upstream.
type Engine struct {
	config  Config
	target  *sweep.Target
	store   *journal.Store
	jobLog  *jobLog
	ctx     context.Context // ends with Close
	stop    context.CancelCauseFunc
	working sync.WaitGroup

	rules     atomic.Pointer[ruleset]
	following atomic.Pointer[following]
	reloading sync.Mutex
	serving   bool // guarded by reloading
	reloaded  chan struct{}

	mu      sync.Mutex // guards what follows, and every job and call
	runs    map[string]RuleRun
	jobs    map[string]*job
	running []*job
	history history
	calls   []*call       // with no ID, that may bear on later ones
	moved   chan struct{} // closed and replaced when a job ends or a call changes
}

// New checks the rules. It does not contact the upstream.
func New(config Config) (*Engine, error) {
	set, err := config.Rules.compile()
	if err != nil {
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	config.Observer = cmp.Or[Observer](config.Observer, nobody{})
	config.Takeover = cmp.Or(config.Takeover, DefaultTakeover)
	config.BackupKeep = cmp.Or(config.BackupKeep, DefaultBackupKeep)
	e := &Engine{
		config: config, target: sweep.NewTarget(config.Upstream), jobLog: newJobLog(config.Log),
		runs: map[string]RuleRun{}, jobs: map[string]*job{},
		reloaded: make(chan struct{}, 1), moved: make(chan struct{}),
	}
	e.rules.Store(set)
	e.following.Store(&following{})
	e.target.Patience = cmp.Or(config.Patience, e.target.Patience)
	if config.StateDir != "" {
		e.store = journal.NewStore(config.StateDir)
	}
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	return e, nil
}

// Close refuses new jobs, stops the others between steps and waits for them.
// Their clients get the cancelled status.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock() // so that nothing joins e.working from here on
	e.stop(cancelled("redsweep is shutting down"))
	e.mu.Unlock()
	done := make(chan struct{})
	go func() {
		e.working.Wait()
		e.jobLog.sumUp()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("some jobs have not stopped: %w", ctx.Err())
	}
}

// awaitUnlocked is upstream.Await for a caller that holds e.mu, and lets go of it meanwhile.
func (e *Engine) awaitUnlocked(ctx context.Context, ready <-chan struct{}, d time.Duration) bool {
	e.mu.Unlock()
	upstream.Await(ctx, ready, d)
	e.mu.Lock()
	return ctx.Err() == nil
}

// announce wakes the senders that wait their turn.
func (e *Engine) announce() {
	close(e.moved)
	e.moved = make(chan struct{})
}
