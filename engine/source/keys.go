package source

import (
	"context"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// Keys goes straight to names that are known, with no scan.
type Keys struct {
	lane *pace.Lane
	wire *pace.Wire
	db   int
	kind string
	left []string
}

// NewKeys takes those of the pass's names that the lane's node owns.
func NewKeys(lane *pace.Lane, db int, pass *rules.Pass, topology *upstream.Topology) (*Keys, error) {
	k := &Keys{lane: lane, wire: lane.Wire(db), db: db, kind: pass.Type}
	for _, name := range pass.Names {
		owned, err := owns(topology, lane.Node, name)
		if err != nil {
			return nil, err
		}
		if owned {
			k.left = append(k.left, name)
		}
	}
	return k, nil
}

// Close keeps the names that are left.
func (k *Keys) Close() { k.wire.Disconnect() }

// Next asks for the types of some names, which also shows those that are absent.
func (k *Keys) Next(ctx context.Context) (Page, error) {
	if _, err := k.wire.Enter(ctx); err != nil {
		return Page{}, explain(err, "TYPE", k.lane.Node, k.db)
	}
	defer k.wire.Leave()
	names := k.left[:min(len(k.left), warmNames)]
	for _, name := range names {
		k.wire.Put("type", name)
	}
	page := Page{Kind: k.kind, Last: len(names) == len(k.left)}
	for i, reply := range k.wire.Send(0) {
		switch {
		case upstream.Passing(reply.Err) || upstream.Absent(reply.Err):
			return Page{}, explain(reply.Err, "TYPE", k.lane.Node, k.db)
		case reply.Text == "none":
			page.Work.Absent++
		// The pipeline deals with a key that has moved, or that our user may not touch.
		case reply.Err != nil || k.kind == "" || reply.Text == k.kind:
			page.Names = append(page.Names, names[i])
			page.Typed = append(page.Typed, reply.Err == nil)
		}
	}
	k.left = k.left[len(names):]
	page.Seen = time.Now()
	page.Work.Found, page.Work.Visited = len(page.Names), len(names)
	return page, nil
}
