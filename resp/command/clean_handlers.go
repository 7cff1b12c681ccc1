package command

import (
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// cleaner holds the handlers of CleanRows.
type cleaner struct{ engine *engine.Engine }

func (h cleaner) sweep(form rules.Form, dry bool) func(*Call) Reply {
	return func(c *Call) Reply { return h.submit(c, engine.Command{Form: form, Dry: dry, Words: c.Args}) }
}

func (h cleaner) undo(c *Call) Reply {
	return h.submit(c, engine.Command{Form: rules.Undo, Undo: c.Args[0], Words: c.Args[1:]})
}

func (h cleaner) submit(c *Call, command engine.Command) Reply {
	s, user := c.Session, c.Session.User
	order, err := h.engine.Parse(engine.Sender{User: user.Name, Client: s.Addr, DB: s.DB, Selected: s.Selected}, command)
	if err != nil {
		return jobRefusal(err)
	}
	switch {
	case user.Can(AccessSweep):
	case user.Can(AccessRead) && (order.Dry || order.Form == rules.Report):
	case user.Can(AccessRules) && order.AsWritten():
		order.OnlyRules = user.onlyRules
	case user.Can(AccessRules):
		return Deniedf("user %s may run only named rules, adding nothing but ARG, DRY, ASYNC, ID and SAMPLE; this needs sweep in allow", user.Name)
	default:
		return Deniedf("user %s may make only dry runs; add DRY, or put sweep in allow", user.Name)
	}
	if order.Async && s.OneShot {
		return Usagef("ASYNC needs redsweep serve: a job cannot outlive exec")
	}
	status, err := h.engine.Submit(c.Context, order)
	if err != nil {
		return jobRefusal(err)
	}
	return jobResult(status)
}

// jobOwner is whose jobs the caller may reach: anyone's ("") with the access word, and otherwise its own.
func jobOwner(c *Call, word Access) string {
	if c.Session.User.Can(word) {
		return ""
	}
	return c.Session.User.Name
}

// onJob makes the handler of a command whose first word is a job's id.
func (h cleaner) onJob(word Access, do func(*Call, engine.Handle) Reply) func(*Call) Reply {
	return func(c *Call) Reply {
		job, err := h.engine.Find(c.Args[0], jobOwner(c, AccessRead))
		if err != nil {
			return Fail(err)
		}
		owner := jobOwner(c, word)
		if owner != "" && owner != job.Status().User {
			return Deniedf("user %s may control only its own jobs; another's needs %s in allow", owner, word)
		}
		return do(c, job)
	}
}

func showJob(_ *Call, job engine.Handle) Reply { return jobStatus(job.Status()) }

func pauseJob(_ *Call, job engine.Handle) Reply { return jobStatus(job.Pause()) }

func cancelJob(c *Call, job engine.Handle) Reply {
	return jobStatus(job.Cancel(c.Context, c.Session.User.Name))
}

func waitForJob(c *Call, job engine.Handle) Reply {
	var most time.Duration
	if len(c.Args) == 2 {
		var err error
		most, err = text.ParseDuration(c.Args[1])
		if err != nil {
			return Usage(err)
		}
	}
	return jobResult(job.Wait(c.Context, most))
}

func resumeJob(c *Call, job engine.Handle) Reply {
	tuning, err := rules.Parse(rules.Resume, c.Args[1:], rules.Env{})
	if err != nil {
		return Usage(err)
	}
	if len(c.Args) > 1 && !c.Session.User.Can(AccessSweep) {
		return Deniedf("user %s may not change a job's RATE or LOAD, which needs sweep in allow", c.Session.User.Name)
	}
	return jobStatus(job.Resume(tuning.Rate, tuning.Load))
}

func (h cleaner) jobs(c *Call) Reply {
	history, err := h.engine.History()
	if err != nil {
		return Fail(err)
	}
	owner := jobOwner(c, AccessRead)
	history = slices.DeleteFunc(history, func(s engine.Status) bool { return owner != "" && owner != s.User })
	return ArrayOf(history, listedJob)
}

func (h cleaner) rules(c *Call) Reply {
	named, user := h.engine.Rules(), c.Session.User
	if user.onlyRules != nil && !user.Can(AccessRead) {
		named = slices.DeleteFunc(named, func(r engine.RuleStatus) bool { return !user.onlyRules.Match(r.Name) })
	}
	return ArrayOf(named, listedRule)
}

func (h cleaner) reload(*Call) Reply { return replyOr(h.engine.Reload(), OK()) }
