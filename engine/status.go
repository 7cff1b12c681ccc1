package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
)

// State is how far a job has come.
type State string

// The states.
const (
	Running   State = "running"
	Paused    State = "paused" // by CLEAN.PAUSE, or because its client has gone
	Done      State = "done"
	Partial   State = "partial" // finished, but some keys were skipped
	Limited   State = "limited"
	Cancelled State = "cancelled"
	Failed    State = "failed"
)

// Ended reports whether the state is a final one.
func (s State) Ended() bool { return s != Running && s != Paused }

func (s State) cutShort() bool { return s == Cancelled || s == Failed }

// Status is a job at one moment. Its slices are shared and must not be changed.
type Status struct {
	ID      string
	State   State
	Form    rules.Form
	Dry     bool
	Named   bool // it runs named rules
	Command string
	User    string
	Started time.Time
	Elapsed time.Duration
	Err     error // why it failed
	// BackupMade is, for an undo, when the job that it takes back started.
	BackupMade time.Time
	// Resumed and Replayed are set by Submit, where an earlier command started the job: it was unfinished, or had ended.
	Resumed, Replayed bool
	// Undoable is set by History.
	Undoable bool
	sweep.Status
}

// Failure names a failed job, how much it changed and the cause. For any other job it is nil.
func (s *Status) Failure() error {
	switch {
	case s.State != Failed:
		return nil
	case s.Dry || s.Changed == 0:
		return fmt.Errorf("job %s failed with 0 keys changed: %w", s.ID, s.Err)
	}
	return fmt.Errorf("job %s failed with %d of %d matched keys changed: %w", s.ID, s.Changed, s.Matched, s.Err)
}

func (s *Status) warn(sentence string) { s.Warnings = append(slices.Clip(s.Warnings), sentence) }

// remedies go by the words of the server and of Go's libraries, most of which have no error type.
var remedies = [][2]string{
	{"NOAUTH", "put the password in REDSWEEP_UPSTREAM_PASSWORD, or a Sentinel's in the URL's sentinel_password"},
	{"unknown authority", "name the CA's file in REDSWEEP_UPSTREAM_TLS_CA"},
	{"certificate required", "name a client certificate in REDSWEEP_UPSTREAM_TLS_CERT and REDSWEEP_UPSTREAM_TLS_KEY"},
	{"x509: cannot validate certificate for", "put the certificate's name in REDSWEEP_UPSTREAM_TLS_SERVER_NAME"},
	{"x509: certificate is valid for", "put the certificate's name in REDSWEEP_UPSTREAM_TLS_SERVER_NAME"},
	{"connection refused", "start the server, or name another with --upstream"},
	{"connection reset", "if the server uses TLS, write rediss://"},
	{"deadline exceeded", "check the address, and that only a TLS server has rediss:// or upstream_tls"},
}

var hungUp = regexp.MustCompile(`\bEOF\b|connection reset|broken pipe`)

// advise adds what to do about a failure to reach the upstream, or to be let in.
func advise(err error, s *Status) error {
	text := err.Error()
	if strings.Contains(text, "NOPERM") {
		return fmt.Errorf("%w; docs/acl.md lists what to grant", err)
	}
	// A proxy hangs up on the first command that it lacks, which is seldom SCAN itself.
	if hungUp.MatchString(text) && s.Scans == 0 && s.Form != rules.Undo {
		return fmt.Errorf("%w; the upstream hung up, and SCAN was not answered. A proxy such as twemproxy may be the cause: "+
			"name a server behind it with --upstream. If the server uses TLS, write rediss://", err)
	}
	for _, r := range remedies {
		if strings.HasPrefix(text, "upstream ") && strings.Contains(text, r[0]) {
			return fmt.Errorf("%w; %s", err, r[1])
		}
	}
	return err
}
