package sweep

import (
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
)

// typeLife is how long after a source has given a key's type it need not be read again.
const typeLife = 5 * time.Millisecond

// epoch starts the one clock of all judges and rests, as a key may pass from one to another.
var epoch = time.Now()

// judge is the rules' judge, kept up to date with one database of one server.
type judge struct {
	rules.Judge
	db             int
	server         *server
	protects       func(name string) bool
	writeFirst     bool
	testsType      bool // some edit rests on it. A trim does not: it fails by itself on another type
	holds          bool // some action may keep elements from one step to the next
	neighboursRead time.Time
}

func newJudge(job *job, server *server, db int) *judge {
	plan := job.plan
	j := &judge{db: db, server: server, protects: job.config.Protects}
	j.Judge = rules.Judge{
		Can: server.can, Dry: plan.Dry, Trial: job.trial != nil, BackupKeep: job.config.BackupKeep,
		MayTouch: !plan.Dry && !uses(plan, fact.Idle),
		Preview:  job.config.Review.Changed != nil,
	}
	j.holds = anyRule(plan, (*rules.Rule).Trims)
	j.Clock = func() time.Duration { return time.Since(epoch) }
	j.testsType = anyRule(plan, func(r *rules.Rule) bool { return (r.Type != "" || r.Uses(fact.Type)) && r.Writes() && !r.Trims() })
	if plan.Form == rules.Report {
		j.protects = func(string) bool { return false }
	}
	return j
}

// prepare starts a turn.
func (j *judge) prepare(info upstream.Info, guarded, writeFirst bool) {
	j.Guarded, j.writeFirst = guarded, writeFirst
	j.Can.FieldTTLs = info.Keyspace[j.db].WithFieldTTLs > 0 || j.server.features.Has(upstream.FieldTTLs)
	if time.Since(j.neighboursRead) > time.Second {
		j.ForgetNeighbours()
		j.neighboursRead = time.Now()
	}
}

// decide lets a live rule write without reading only at the key's last look, which the write's condition then makes.
func (j *judge) decide(it *item) rules.Verdict {
	j.WriteFirst = j.writeFirst
	if it.rule.Live {
		j.WriteFirst = it.state.isRipe() && !j.Dry && j.MayTouch
	}
	return j.Decide(it.rule.Rule, &it.Key)
}

// dropOldTypes has a type read again if it is old or predates the WATCH.
func (j *judge) dropOldTypes(batch []*item) {
	if !j.testsType {
		return
	}
	oldest := time.Now().Add(-typeLife)
	for _, it := range batch {
		if j.Guarded || it.seen.Before(oldest) {
			it.Forget(false)
		}
	}
}
