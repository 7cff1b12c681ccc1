package engine

import (
	"context"
	"errors"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

const ownClock = "the upstream would not tell its time, so now is by redsweep's own clock; grant +time"

// planByServerClock plans a job again with the upstream's now, and shows the new cut-offs in its status.
func (e *Engine) planByServerClock(ctx context.Context, j *job, o *Order) (*rules.Plan, error) {
	now, err := e.config.Upstream.Now(ctx, e.target.Patience)
	var warnings []string
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, upstream.ErrNoClock):
		now, warnings = time.Now(), []string{ownClock}
	case err != nil:
		return nil, err
	}
	o, err = e.prepare(o.rules, o.Sender, o.command, now)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	j.status.Command = o.understood()
	j.warnings = warnings
	return o.plan, nil
}
