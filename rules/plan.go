package rules

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules/text"
)

// Request is a parsed command: a rule or the names of some, and how to deliver the result.
type Request struct {
	Form       Form
	Dry, Async bool
	ID         string
	Options

	rule    *Rule
	names   Globs
	args    map[string]string
	said    []Keyword
	written []string // its words, less DRY
}

// Written is the request as the user wrote it, less DRY, with the named rules that it refers to.
func (q *Request) Written(named []Named) (command Named, referred []Named) {
	for _, n := range named {
		if q.names.Match(n.Name) {
			referred = append(referred, n)
		}
	}
	return Named{Form: q.Form, Words: q.written}, referred
}

// AsWritten reports whether the request runs named rules and adds nothing that changes their effect.
func (q *Request) AsWritten() bool {
	return len(q.names) > 0 && !slices.ContainsFunc(q.said, func(k Keyword) bool { return k.Group != Delivery && k.Name != "SAMPLE" })
}

// Site is what a plan takes from the settings and the session.
type Site struct {
	Named     []Named
	DB        int  // the upstream URL's database, for named rules
	SessionDB int  // for a rule given in the command; -1 if the client must say DB
	List      List // if not nil, the only names that the job may meet
	Reviewed  bool // the list is that of a plan, so it may well have nothing but orphans
	// Anywhere means that the URL names no database, and Selected that the client has chosen one.
	Anywhere, Selected bool
}

// List is names, each given once, that may be too many for memory. It is safe for concurrent use.
type List interface {
	Len() int64
	Pages() int
	// Page returns a few hundred names at most, which must not be changed.
	Page(number int) ([]string, error)
}

// Plan is the rules of one job, in order, with the options of the job as a whole.
type Plan struct {
	Form     Form
	Rules    []*Rule
	Named    bool
	Dry      bool
	Now      time.Time // from which its cut-offs were worked out
	List     List      // if not nil, the only names that it may meet
	Reviewed bool
	Options
}

// Plan resolves the request's rules and databases.
func (q *Request) Plan(site Site, env Env) (*Plan, error) {
	p := &Plan{Form: q.Form, Rules: []*Rule{q.rule}, Named: len(q.names) > 0, Now: env.Now, List: site.List, Reviewed: site.Reviewed, Options: q.Options}
	db := site.SessionDB
	if p.Named {
		var err error
		env.Force |= q.Force
		env.Spare |= q.Spare
		p.Rules, err = q.choose(site.Named, env)
		if err != nil {
			return nil, err
		}
		db = site.DB
		if p.Rules[0].form == Report {
			p.Form = Report
		}
	}
	p.Dry = q.Dry || !slices.ContainsFunc(p.Rules, func(r *Rule) bool { return r.Writes() && !r.DryRun })
	sampleSaid := slices.ContainsFunc(q.said, func(k Keyword) bool { return k.Name == "SAMPLE" })
	everywhere := p.Form == Report && site.Anywhere && (p.Named || !site.Selected) && site.List == nil
	for i, r := range p.Rules {
		if !r.DBs.Chosen() && everywhere {
			r.DBs = Databases{All: true, Implied: true}
		}
		if !r.DBs.Chosen() && q.Form != Undo {
			if db < 0 {
				return nil, errors.New("say which database with DB: the upstream URL names one other than 0, and this connection never sent SELECT")
			}
			r.DBs.List = []int{db}
		}
		if q.Load == 0 && r.Load > 0 && (p.Load == 0 || r.Load < p.Load) {
			p.Load = r.Load
		}
		if !sampleSaid && (i == 0 || r.Sample > p.Sample) {
			p.Sample = r.Sample
		}
		p.Backup = p.Backup || r.Backup
	}
	markOnce(p.Rules)
	surround(p.Rules)
	return p, nil
}

// UsesNow reports whether the plan depends on Env.Now.
func (p *Plan) UsesNow() bool {
	return slices.ContainsFunc(p.Rules, func(r *Rule) bool { return r.usesNow })
}

// Protected reports whether the key is redsweep's own, or matches the protect setting.
func Protected(name string, protect Globs) bool {
	return strings.HasPrefix(name, OwnPrefix) || protect.Match(name)
}

// Command is the plan as understood. Several rules are joined by semicolons.
func (p *Plan) Command() string {
	lines := make([]string, len(p.Rules))
	for i, r := range p.Rules {
		lines[i] = commandLine(r.form, p.Dry || r.DryRun, r.words)
	}
	return strings.Join(lines, "; ")
}

func commandLine(form Form, dry bool, words []string) string {
	return text.Join(commandWords(form, dry, words))
}

func commandWords(form Form, dry bool, words []string) []string {
	name := map[Form]string{Clean: "CLEAN.RUN", Enforce: "ENFORCE.TTL", Report: "CLEAN.REPORT", Undo: "CLEAN.UNDO"}[form]
	line := append([]string{name}, words...)
	if dry && form == Clean {
		line[0] = "CLEAN.DRY"
	} else if dry && form != Report {
		line = append(line, "DRY")
	}
	return line
}

// Databases is every database that some rule names.
func (p *Plan) Databases() (d Databases) {
	for _, r := range p.Rules {
		d.All, d.List = d.All || r.DBs.All, append(d.List, r.DBs.List...)
	}
	slices.Sort(d.List)
	d.List = slices.Compact(d.List)
	return d
}

// Trial returns a dry plan of the rules whose units or lookups must be checked first, or nil.
func (p *Plan) Trial() *Plan {
	trial := &Plan{Form: p.Form, Dry: true, List: p.List, Reviewed: p.Reviewed, Options: Options{Load: p.Load}}
	for _, r := range p.Rules {
		if r.DoubtsUnits() || p.DoubtsLookups(r) {
			trial.Rules = append(trial.Rules, r)
			trial.Backup = trial.Backup || r.Backup
		}
	}
	if trial.Rules == nil {
		return nil
	}
	return trial
}
