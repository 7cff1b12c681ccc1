package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/keylist"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// markTTL is how long the upstream remembers that a plan has been applied.
const markTTL = 365 * 24 * time.Hour

var errApplied = errors.New("this plan is not safe to repeat, and has been applied before, in whole or in part; make a new plan for what is left")

// Review has the files of an engine that runs one command. The zero value has none.
type Review struct {
	// List has the only names that the job may meet.
	List rules.List
	// Draft collects the changes of a dry run.
	Draft *keylist.Draft
	// Apply is the head of the plan whose keys are in List. The command must be its own.
	Apply *keylist.Head
	// TrustAddress lets it be applied to a server that has only the address in common with its own.
	TrustAddress bool
}

// adjust gives a command its list. That of a plan is read as it was when the plan was made.
func (r *Review) adjust(site *rules.Site, env *rules.Env) {
	site.List, env.Listed = r.List, r.List != nil
	if head := r.Apply; head != nil {
		site.Named, site.DB, site.SessionDB = head.Rules, head.DB, head.DB
		site.Reviewed = true
		*env = head.Env()
	}
}

// checkDraft refuses a command of which no plan can be made.
func (o *Order) checkDraft() error {
	dbs := o.plan.Databases()
	switch {
	case !o.Dry:
		return errors.New("--plan needs a dry run: write CLEAN.DRY, or add DRY")
	case dbs.All || len(dbs.List) != 1:
		return errors.New("a plan is for one database, and this command is for several; make a plan for each")
	case !slices.ContainsFunc(o.plan.Rules, func(r *rules.Rule) bool { return !r.DryRun }):
		return errors.New("every rule has dry_run, so the plan would change nothing; take that out of the rule's file")
	}
	return nil
}

// review ties a job's sweep to the plan file that it makes or applies, if there is one.
func (e *Engine) review(j *job, o *Order, plan *rules.Plan) sweep.Review {
	r := &e.config.Review
	switch {
	case r.Draft != nil:
		head := keylist.Head{DB: plan.Databases().List[0], Now: plan.Now.In(o.env.Location), Listed: o.env.Listed}
		head.Command, head.Rules = o.Written(o.site.Named)
		return sweep.Review{Changed: r.Draft.Add, Begin: func(_ context.Context, known sweep.Identity) error {
			head.Upstream = known
			r.Draft.Head = head
			return nil
		}}
	case r.Apply != nil:
		return sweep.Review{Begin: func(ctx context.Context, known sweep.Identity) error {
			// LIMIT alone does no harm: a second pass reaches no further than the listed keys.
			if err := r.checkUpstream(known); err != nil || plan.Rerun() != rules.RewritesKeys {
				return err
			}
			return e.markApplied(ctx, j, r.Apply)
		}}
	}
	return sweep.Review{}
}

// checkUpstream asks more than an undo does. A plan travels, and staging and production often have one address.
func (r *Review) checkUpstream(known sweep.Identity) error {
	made := r.Apply.Upstream
	switch {
	case sweep.Overlap(made.IDs, known.IDs), sweep.Overlap(made.IDs, known.FormerIDs):
		return nil
	case !sweep.Overlap(made.Addresses, known.Addresses):
		return fmt.Errorf("the plan was made on another upstream, %s; apply it there", text.Brief(made.Addresses[0]))
	case len(made.IDs) > 0 && !r.TrustAddress:
		return errors.New("this upstream has the plan's address but does not show its id, so it is another upstream, or has been restarted; " +
			"if you know that it is the same, add --trust-address")
	}
	return nil
}

// markApplied fails if the plan has a mark. One is kept upstream, for every machine, and
// one in the state folder, because the upstream may refuse, evict or lose its own.
func (e *Engine) markApplied(ctx context.Context, j *job, head *keylist.Head) error {
	claims := newClaims(e.config.Upstream, e.target.Patience)
	defer claims.release()
	claims.db = head.DB
	there := claims.take(ctx, "plan:"+head.Seal(), markTTL)
	// Only a denied SET will do: a GET follows when the mark is there already.
	denied := (upstream.Code(there) == "NOPERM" || upstream.Absent(there)) && strings.HasPrefix(there.Error(), "SET")
	refused := denied || errors.Is(there, errFull)
	switch {
	case errors.Is(there, errTaken):
		return errApplied
	case there != nil && !refused:
		return fmt.Errorf("the plan could not be marked as applied: %w", there)
	}
	here := markInFolder(e.config.StateDir, head.Seal())
	switch {
	case errors.Is(here, errApplied):
		return here
	case refused && here != nil:
		return fmt.Errorf("the plan is not safe to repeat, and could be marked as applied neither upstream (%w) nor here (%w)", there, here)
	case refused:
		e.mu.Lock()
		defer e.mu.Unlock()
		j.warnings = append(j.warnings, fmt.Sprintf("only this state folder knows that the plan has been applied (%v)", there))
	}
	return nil
}

func markInFolder(dir, seal string) error {
	if dir == "" {
		return errors.New("there is no --state-dir")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	mark, err := os.OpenFile(filepath.Join(dir, "plan-"+seal+".applied"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return errApplied
	}
	if err != nil {
		return err
	}
	return errors.Join(mark.Sync(), mark.Close())
}
