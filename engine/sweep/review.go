package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
)

// Review ties a sweep to a plan file that is being made or applied. Either function may be nil.
type Review struct {
	// Begin is called before the first write, once no server has refused the sweep. Its error ends the sweep.
	Begin func(context.Context, Identity) error
	// Changed hears, from many goroutines, of each key that a dry run would change, when all rules are done with it.
	Changed func(Change)
}

// Identity is what an upstream is known by.
type Identity struct {
	Addresses []string
	// IDs are those of a cluster's nodes, or that of a server's line of replication, if INFO gives it.
	IDs []string
	// FormerIDs are those of the lines that it descends from, by a failover or as a copy.
	FormerIDs []string
}

// Change is what would happen to a key.
type Change struct {
	Name    string
	Effects []Effect
}

// Effect is one rule's part in a change.
type Effect struct {
	Rule string // its name, if it has one
	Op   action.Op
	TTL  time.Duration // the new one
	// Of a trim: how many elements go, whether they are the last, and the first few as text to show.
	Removed  int64
	Empties  bool
	Elements []string
}

// note adds an edit that has been rehearsed to its key's effects.
func (r Review) note(it *item) {
	if r.Changed == nil || it.rule.DryRun {
		return
	}
	if len(it.effects) == 0 || it.effects[len(it.effects)-1].Rule != it.rule.Name {
		it.effects = append(it.effects, Effect{Rule: it.rule.Name})
	}
	effect, edit := &it.effects[len(it.effects)-1], &it.Edit
	effect.Op, effect.Empties = edit.Op, edit.Empties
	effect.Removed += edit.Elements
	effect.Elements = append(effect.Elements, it.Removed...)
	millis := edit.Millis
	if edit.Op == action.OpExpireAt {
		millis -= it.Clock
	}
	effect.TTL = time.Duration(millis) * time.Millisecond
}

func (r Review) report(change Change) {
	if len(change.Effects) > 0 {
		r.Changed(change)
	}
}

// introduce tells a review which upstream the sweep has reached.
func (s *Sweep) introduce(ctx context.Context, topology *upstream.Topology) error {
	begin := s.job.config.Review.Begin
	if begin == nil {
		return nil
	}
	known := Identity{Addresses: []string{s.job.upstream.String()}}
	if topology.Cluster {
		known.IDs = topology.Names
		return begin(ctx, known)
	}
	known.Addresses = slices.Compact(append(known.Addresses, topology.Names...))
	// Unlike a shard, a review cannot begin with a server that has not answered.
	sh := s.shards[0]
	if sh.server == nil {
		err := s.job.retry(ctx, func() (bool, error) {
			sh.witness.close()
			err := sh.connect(ctx)
			return sh.mayRecover(ctx, err), err
		})
		if err != nil {
			return err
		}
	}
	history := sh.server.info.History
	if len(history) > 0 {
		known.IDs, known.FormerIDs = history[:1], history[1:]
	}
	return begin(ctx, known)
}

// listSource gives the names of the plan's list.
func (p *pass) listSource() source.Source {
	list := p.job.plan.List
	if list.Len() == 0 {
		p.job.ledger.explain("no key is listed, so there was nothing to do")
	}
	// The shard has reckoned on a scan of the database.
	p.progress.total.Add(list.Len() - p.server.info.Keyspace[p.db].Keys)
	return p.gathered(source.NewKeys(p.lane, p.db, list, p.rules.Type, p.server.topology))
}

// Overlap reports whether two lists of an upstream's names have one in common.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}
