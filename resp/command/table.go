// Package command is the one table of redsweep's commands. Dispatch, access,
// help, COMMAND DOCS and the reference page all read its rows. A handler
// returns a reply tree and knows no socket, so the table also works without a
// server.
package command

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Outcome is how a command ended.
type Outcome string

// The outcomes.
const (
	OutcomeOK     Outcome = "ok"
	OutcomeUsage  Outcome = "usage"
	OutcomeDenied Outcome = "denied"
	OutcomeError  Outcome = "error"
)

// Table holds the commands and who may use them. Set its fields before the
// first command; it is safe for concurrent use from then on.
type Table struct {
	Version string       // of the program, for HELLO and INFO
	Log     *slog.Logger // gets the panics of handlers
	// Observe, if set, hears of every command. The name is a row's or "unknown".
	Observe func(name string, outcome Outcome, took time.Duration)

	rows     []*Row
	byName   map[string]*Row // in upper and in lower case
	accounts accounts
	sessions atomic.Int64
}

// NewTable joins groups of rows and adds CLEAN.HELP and the connection
// commands. With no users, everyone may do everything.
func NewTable(users []User, groups ...[]Row) (*Table, error) {
	all, err := newAccounts(users)
	if err != nil {
		return nil, err
	}
	t := &Table{Version: "dev", Log: slog.Default(), byName: map[string]*Row{}, accounts: all}
	for _, row := range slices.Concat(slices.Concat(groups...), t.helpRows(), t.connectionRows()) {
		if t.byName[row.Name] != nil {
			return nil, fmt.Errorf("command %s is declared twice", row.Name)
		}
		t.rows = append(t.rows, &row)
		t.byName[row.Name], t.byName[strings.ToLower(row.Name)] = &row, &row
	}
	return t, nil
}

// Rows lists the commands in the order of their declaration.
func (t *Table) Rows() []*Row { return t.rows }

// Find returns the row of a command, in any case, or nil.
func (t *Table) Find(name string) *Row {
	if row := t.byName[name]; row != nil {
		return row
	}
	return t.byName[strings.ToUpper(name)]
}

// Protected reports whether every user has a password.
func (t *Table) Protected() bool {
	for _, a := range t.accounts {
		if a.open {
			return false
		}
	}
	return true
}

// NewSession starts the session of a client that has just connected.
func (t *Table) NewSession(addr string) *Session {
	s := &Session{ID: t.sessions.Add(1), Addr: addr, Protocol: 2}
	if a := t.accounts[defaultUser]; a.open {
		s.User = a.user
	}
	return s
}

// Do runs a command to its end. The first word is its name.
func (t *Table) Do(ctx context.Context, s *Session, words ...string) Reply {
	if len(words) == 0 {
		return Usagef("no command given; CLEAN.HELP lists them")
	}
	started := t.Start(ctx, s, words)
	return started.Wait()
}

// Started is a command whose handler has returned, though its reply may be pending.
type Started struct {
	table *Table
	row   *Row
	began time.Time
	reply Reply
}

// Start is the first half of Do, for at least one word. The caller must Wait, once.
func (t *Table) Start(ctx context.Context, s *Session, words []string) (started Started) {
	row := t.Find(words[0])
	started = Started{table: t, row: row}
	if t.Observe != nil {
		started.began = time.Now()
	}
	defer started.survive()
	switch {
	case s.User == nil && (row == nil || !row.public):
		started.reply = coded("NOAUTH", "Authentication required.")
	case s.inTransaction && (row == nil || !row.public), row == nil && strings.EqualFold(words[0], "MULTI"):
		started.reply = refuseTransaction(s, words[0])
	case row == nil:
		started.reply = t.unknownCommand(words[0])
	case len(row.Access) > 0 && !slices.ContainsFunc(row.Access, s.User.Can):
		started.reply = Deniedf("user %s may not run %s, which needs %s in allow", s.User.Name, row.Name, row.needs())
	case row.Arity > 0 && len(words) != row.Arity, len(words) < -row.Arity, row.MaxArity > 0 && len(words) > row.MaxArity:
		started.reply = row.misused()
	default:
		started.reply = row.Handler(&Call{s, ctx, words[1:]})
	}
	return started
}

// Wait returns the command's reply.
func (s *Started) Wait() Reply {
	s.resolve()
	if observe := s.table.Observe; observe != nil {
		observe(s.name(), s.reply.outcome(), time.Since(s.began))
	}
	return s.reply
}

func (s *Started) resolve() {
	defer s.survive()
	for s.reply.Kind == kindPending {
		s.reply = s.reply.wait()
	}
}

// survive, deferred, turns a panic into an error reply. It logs no arguments,
// since they may hold a password.
func (s *Started) survive() {
	if cause := recover(); cause != nil {
		s.table.Log.Error("command panicked", "command", s.name(), "panic", cause, "stack", string(debug.Stack()))
		s.reply = Failf("internal error in %s; redsweep's log has the details", s.name())
	}
}

func (s *Started) name() string {
	if s.row == nil {
		return "unknown"
	}
	return s.row.Name
}

func (r *Reply) outcome() Outcome {
	switch {
	case r.Kind != KindError:
		return OutcomeOK
	case r.Usage:
		return OutcomeUsage
	case strings.HasPrefix(r.Text, "ERR "):
		return OutcomeError
	}
	return OutcomeDenied
}

func (r *Row) needs() string { return strings.Join(accessNames(r.Access), " or ") }

func (r *Row) misused() Reply {
	return Usagef("wrong number of arguments; the syntax is %s", r.Syntax())
}
