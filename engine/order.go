package engine

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// Sender is who sends a command, and from where.
type Sender struct {
	User   string
	Client string // its address, for the log
	// DB is the database that it chose, if Selected.
	DB       int
	Selected bool
	// OnlyRules, unless it is nil, are the named rules that it may run.
	OnlyRules rules.Globs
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
	rules   *ruleset
	site    rules.Site
	env     rules.Env
	drafts  bool // its changes go into a plan file
	// fingerprint is equal for the same command from the same user and database.
	fingerprint digest

	// own means that no client sent it. A live rule's also has what sweep.Config says of these.
	own     bool
	written []string
	heat    func(name string) sweep.Heat

	// These are set by resolve.
	plan *rules.Plan
	// definition differs where a reload has changed what the command means.
	definition digest
}

type digest [sha256.Size]byte

// UsageError is a fault in how a command was written.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// DeniedError refuses a rule that is not among the sender's OnlyRules.
type DeniedError struct{ error }

// Parse reads a command against the rules of this moment.
func (e *Engine) Parse(from Sender, c Command) (*Order, error) {
	return e.parse(e.ruleset(), from, c, time.Now())
}

func (e *Engine) parse(set *ruleset, from Sender, c Command, now time.Time) (*Order, error) {
	env := rules.Env{Now: now, Location: set.Location}
	site := rules.Site{Named: set.Named, DB: e.config.Upstream.DB(), Anywhere: !e.config.Upstream.NamesDB(), Selected: from.Selected}
	if from.Selected {
		site.SessionDB = from.DB
	} else if site.DB != 0 {
		site.SessionDB = -1
	}
	e.config.Review.adjust(&site, &env)
	request, err := rules.Parse(c.Form, c.Words, env)
	if err != nil {
		return nil, UsageError{err}
	}
	request.Dry = request.Dry || c.Dry
	o := &Order{Request: request, Sender: from, command: c, rules: set, site: site, env: env, drafts: e.config.Review.Draft != nil}
	oneDB := c.Form == rules.Report && from.Selected
	o.fingerprint = sha256.Sum256(fmt.Appendf(nil, "%q %d %t %d %t %q %q", from.User, o.site.SessionDB, oneDB, c.Form, o.Dry, c.Undo, clauses(c.Words)))
	return o, nil
}

// resolve chooses the order's rules and databases.
func (o *Order) resolve() (err error) {
	o.plan, err = o.Plan(o.site, o.env)
	if err == nil && o.drafts {
		err = o.checkDraft()
	}
	if err != nil {
		return UsageError{err}
	}
	chosen := map[string]bool{}
	for _, r := range o.plan.Rules {
		// It is checked here, because a reload may give a glob other rules while the order waits its turn.
		if o.OnlyRules != nil && !o.OnlyRules.Match(r.Name) {
			return DeniedError{fmt.Errorf("user %s may not run the rule %s, which no rules: word in its allow matches", o.User, text.Brief(r.Name))}
		}
		chosen[r.Name] = true
	}
	text := []byte(o.rules.Location.String())
	for _, n := range o.rules.Named {
		if chosen[n.Name] {
			text = fmt.Appendf(text, " %q %q", n.Name, n.Command())
		}
	}
	o.definition = sha256.Sum256(text)
	return nil
}

// prepare parses and resolves a command in one go.
func (e *Engine) prepare(set *ruleset, from Sender, c Command, now time.Time) (*Order, error) {
	o, err := e.parse(set, from, c, now)
	if err != nil {
		return nil, err
	}
	return o, o.resolve()
}

// follow prepares an order again if a reload has replaced its rules.
func (e *Engine) follow(o *Order) error {
	if o.rules == e.ruleset() {
		return nil
	}
	fresh, err := e.prepare(e.ruleset(), o.Sender, o.command, time.Now())
	if err == nil {
		*o = *fresh
	}
	return err
}

// understood is the command as its plan has it, with cut-offs worked out.
func (o *Order) understood() string {
	if o.Form == rules.Undo {
		return strings.Replace(o.plan.Command(), "CLEAN.UNDO", "CLEAN.UNDO "+text.Quote(o.command.Undo), 1)
	}
	return o.plan.Command()
}

// clauses reduces words that parse to what they ask for, whatever their case and order.
// The command as understood will not do, because its cut-offs move with the clock.
func clauses(words []string) []string {
	var all []string
	for len(words) > 0 {
		k := rules.Keywords[slices.IndexFunc(rules.Keywords, func(k rules.Keyword) bool { return strings.EqualFold(k.Name, words[0]) })]
		if k.Name != "ASYNC" && k.Name != "DRY" {
			all = append(all, k.Name+" "+text.Join(words[1:1+len(k.Args)]))
		}
		words = words[1+len(k.Args):]
	}
	slices.Sort(all)
	return all
}
