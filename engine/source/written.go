package source

import (
	"context"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
)

// Written gives the names of keys that have just been written, in this database or another, or deleted.
type Written struct {
	Names    []string // that are left
	Lane     *pace.Lane
	DB       int
	Topology *upstream.Topology
	// Confirm leaves out those that are absent. Only a rule that reads nothing of a key needs that.
	Confirm bool
}

// Close keeps the names that are left.
func (w *Written) Close() {}

// Next gives some of those that the lane's node owns.
func (w *Written) Next(ctx context.Context) (page Page, err error) {
	taken, bytes := 0, 0
	for _, name := range w.Names {
		if len(page.Names) == warmNames || bytes > pageBytes {
			break
		}
		taken++
		if w.Topology.Owner(name) == w.Lane.Node {
			page.Names = append(page.Names, name)
			bytes += len(name)
		}
	}
	if w.Confirm && len(page.Names) > 0 {
		page.Names, err = w.confirm(ctx, page.Names)
		if err != nil {
			return Page{}, explain(err, "EXISTS", w.Lane.Node, w.DB)
		}
	}
	w.Names = w.Names[taken:]
	page.Last = len(w.Names) == 0
	page.Work = Work{Found: len(page.Names), Visited: taken}
	return page, nil
}

func (w *Written) confirm(ctx context.Context, names []string) ([]string, error) {
	wire := w.Lane.Wire(w.DB)
	defer wire.Disconnect()
	answers, err := Exist(ctx, wire, names, w.Topology.Cluster)
	if err != nil {
		return nil, err
	}
	return leaveAbsent(names, answers), nil
}
