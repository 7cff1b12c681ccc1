package source

import (
	"context"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
)

// Presence is what a server says of a name.
type Presence uint8

// The answers.
const (
	Absent Presence = iota
	Present
	Untold // its slot is elsewhere, or our user may not read it
)

// Exist takes a turn to ask which of the names exist. One command does for all if they share an answer.
func Exist(ctx context.Context, wire *pace.Wire, names []string, oneSlot bool) ([]Presence, error) {
	if _, err := wire.Enter(ctx); err != nil {
		return nil, err
	}
	defer wire.Leave()
	answers := make([]Presence, len(names))
	if !oneSlot && len(names) > 1 {
		wire.Begin(1 + len(names)).Words("exists").Words(names...)
		all := wire.Send(len(names))[0]
		if all.Err == nil && all.Int%int64(len(names)) == 0 {
			for i := range answers {
				answers[i] = Presence(min(all.Int, 1))
			}
			return answers, nil
		}
	}
	for _, name := range names {
		wire.Put("exists", name)
	}
	for i, reply := range wire.Send(0) {
		switch {
		case upstream.Passing(reply.Err) || upstream.Absent(reply.Err):
			return nil, reply.Err
		case reply.Err != nil:
			answers[i] = Untold
		case reply.Int > 0:
			answers[i] = Present
		}
	}
	return answers, nil
}
