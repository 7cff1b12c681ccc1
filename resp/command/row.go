package command

import (
	"context"

	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/engine/budget"
)

// Row declares a command, once, for dispatch, access, help and documentation.
type Row struct {
	Name     string    // in upper case
	Summary  string    // one sentence
	Args     []Arg     // for the syntax line and redis-cli's hints; the handler parses for itself
	Help     string    // paragraphs of plain text, separated by blank lines
	Keywords []Keyword // explained after Help
	Examples []string  // command lines as typed into redis-cli

	// Arity counts words as Redis does: with the name, and -n for at least n.
	// Zero leaves the counting to the handler.
	Arity int
	// MaxArity, if not zero, is the most words that a negative Arity admits.
	MaxArity int
	// Access lists the words of which one is enough. None admits every user.
	Access  []Access
	Mode    Mode
	Handler func(*Call) Reply

	public bool // runs before AUTH
}

// Keyword explains a part of a command's syntax.
type Keyword struct {
	Syntax  string // such as "LIMIT n"
	Meaning string
}

// Mode tells the wire how a handler spends its time.
type Mode uint8

const (
	// Immediate handlers answer at once, after every earlier command has ended.
	Immediate Mode = iota
	// Blocking handlers may take long. Earlier replies are sent first, and the
	// call's context ends as soon as the client goes.
	Blocking
	// Pipelined handlers start their work and return Pending. A client's
	// consecutive Pipelined commands are all started, in order, before the first
	// is waited for, so the work itself must keep that order where it matters.
	Pipelined
)

// Call is one use of a command. A handler may keep it.
type Call struct {
	Session *Session
	Context context.Context // ends when the client goes
	Args    []string        // without the command's name
}

// Session is what a client has set on its connection. Only the connection
// commands change that, and never while another command is under way.
type Session struct {
	User       *User // nil until the client has authenticated
	ID         int64
	Addr       string
	ClientName string
	DB         int
	Selected   bool // SELECT was sent, so DB is the client's own choice
	Protocol   int  // 2 or 3
	Quit       bool // the client asked for the connection to be closed
	OneShot    bool // the process ends with this command, so no job can outlive it
	// Room is the memory for the reply being built. A handler that is not Pipelined
	// may take it beforehand, and then marks its reply as Counted.
	Room *budget.Share

	inTransaction bool           // between MULTI and its EXEC or DISCARD
	asets         *aset.Pipeline // its ASET commands that are under way, or nil
}

// LocalSession is the session of a command given to the program itself, by
// someone who already holds its settings and so may do everything.
func LocalSession(db int) *Session {
	user := &User{Name: "local", Allow: []Access{AccessAll}}
	return &Session{User: user, Addr: "local", DB: db, Selected: true, Protocol: 3}
}
