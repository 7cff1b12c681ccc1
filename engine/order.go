package engine

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules"
)

// Sender is who sends a command, and from where.
type Sender struct {
	User   string
	Client string // its address, for the log
	// DB is the database that it chose, if Selected.
	DB       int
	Selected bool
}

// Command is a command that starts a job.
type Command struct {
	Form  rules.Form
	Dry   bool     // whatever Words say
	Undo  string   // the job to take back
	Words []string // what follows the command's name, and Undo
}

// Order is a command that has been parsed, and not yet run.
type Order struct {
	*rules.Request
	Sender

	command Command
	site    rules.Site
	env     rules.Env
	print   fingerprint
}

// fingerprint is equal for the same command from the same user and database.
type fingerprint [sha256.Size]byte

// UsageError is a fault in how a command was written.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Parse reads a command against the rules of this moment.
func (e *Engine) Parse(from Sender, c Command) (*Order, error) {
	return e.parse(e.ruleset().Ruleset, from, c)
}

func (e *Engine) parse(set Ruleset, from Sender, c Command) (*Order, error) {
	o := &Order{
		Sender: from, command: c, env: rules.Env{Now: time.Now(), Location: set.Location},
		site: rules.Site{Named: set.Named, DB: e.config.Upstream.DB()},
	}
	if from.Selected {
		o.site.SessionDB = from.DB
	} else if o.site.DB != 0 {
		o.site.SessionDB = -1
	}
	var err error
	if o.Request, err = rules.Parse(c.Form, c.Words, o.env); err != nil {
		return nil, UsageError{err}
	}
	o.Dry = o.Dry || c.Dry
	o.print = sha256.Sum256(fmt.Appendf(nil, "%q %d %d %t %q %q", from.User, o.site.SessionDB, c.Form, o.Dry, c.Undo, clauses(c.Words)))
	return o, nil
}

func (o *Order) plan() (*rules.Plan, error) {
	plan, err := o.Plan(o.site, o.env)
	if err != nil {
		return nil, UsageError{err}
	}
	return plan, nil
}

// prepare parses and plans a command in one go.
func (e *Engine) prepare(set Ruleset, from Sender, c Command) (*Order, *rules.Plan, error) {
	o, err := e.parse(set, from, c)
	if err != nil {
		return nil, nil, err
	}
	plan, err := o.plan()
	return o, plan, err
}

// clauses reduces words that parse to what they ask for, whatever their case and order.
// The command as understood will not do, because its cut-offs move with the clock.
func clauses(words []string) []string {
	var all []string
	for len(words) > 0 {
		k := rules.Keywords[slices.IndexFunc(rules.Keywords, func(k rules.Keyword) bool { return strings.EqualFold(k.Name, words[0]) })]
		if k.Name != "ASYNC" && k.Name != "DRY" {
			all = append(all, k.Name+" "+rules.Join(words[1:1+len(k.Args)]))
		}
		words = words[1+len(k.Args):]
	}
	slices.Sort(all)
	return all
}
