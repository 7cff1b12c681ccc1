package source

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
)

// namesPerCount share one EXISTS. If only some of them exist, each costs a TYPE too.
const namesPerCount = 25

// Given is the list of the names that a command has in full.
type Given []string

func (g Given) Len() int64 { return int64(len(g)) }
func (g Given) Pages() int { return (len(g) + warmNames - 1) / warmNames }

func (g Given) Page(number int) ([]string, error) {
	rest := g[number*warmNames:]
	return rest[:min(len(rest), warmNames)], nil
}

// Keys goes straight to names that are known, with no scan.
type Keys struct {
	lane     *pace.Lane
	wire     *pace.Wire
	db       int
	kind     string
	topology *upstream.Topology
	list     rules.List
	next     int  // of the list's pages
	counts   bool // EXISTS may stand in for TYPE
}

// NewKeys takes those of the list's names that the lane's node owns. If kind is not "", only keys of that type are wanted.
func NewKeys(lane *pace.Lane, db int, list rules.List, kind string, topology *upstream.Topology) *Keys {
	return &Keys{lane: lane, wire: lane.Wire(db), db: db, kind: kind, topology: topology, list: list, counts: kind == "" && !topology.Cluster}
}

// Close keeps the place in the list.
func (k *Keys) Close() { k.wire.Disconnect() }

// Next gives those of the next names that exist.
func (k *Keys) Next(ctx context.Context) (Page, error) {
	page := Page{Kind: k.kind}
	names, next, err := k.read(&page.Work)
	if err != nil {
		return Page{}, err
	}
	if _, err := k.wire.Enter(ctx); err != nil {
		return Page{}, explain(err, "TYPE", k.lane.Node, k.db)
	}
	defer k.wire.Leave()
	page.Names, page.Typed = make([]string, 0, len(names)), make([]bool, 0, len(names))
	if k.counts {
		names = k.count(names, &page)
	}
	if err := k.askTypes(names, &page); err != nil {
		return Page{}, explain(err, "TYPE", k.lane.Node, k.db)
	}
	k.next = next
	page.Seen, page.Last, page.Work.Found = time.Now(), next == k.list.Pages(), len(page.Names)
	return page, nil
}

// read returns enough names for a round trip, and the number of the list's page that follows them.
func (k *Keys) read(work *Work) (names []string, next int, err error) {
	enough := warmNames / 2
	if !k.lane.Nearby() {
		enough = max(1, maxCount/k.lane.Crowding())
	}
	bytes := 0
	for next = k.next; next < k.list.Pages() && len(names) < enough && bytes < pageBytes; next++ {
		listed, err := k.list.Page(next)
		if err != nil {
			return nil, 0, upstream.Finalf("%w", err)
		}
		work.Visited += len(listed)
		names = slices.Grow(names, len(listed))
		for _, name := range listed {
			owned, err := owns(k.topology, k.lane.Node, name)
			if err != nil {
				return nil, 0, err
			}
			if !owned {
				continue
			}
			if k.topology.Cluster {
				name = strings.Clone(name) // or it would keep its whole page in memory, other nodes' names too
			}
			names = append(names, name)
			bytes += len(name)
		}
	}
	return names, next, nil
}

// count settles the groups of names of which all exist, or none. It returns the other names.
func (k *Keys) count(names []string, page *Page) (unsure []string) {
	grouped := len(names) - len(names)%namesPerCount
	for group := range slices.Chunk(names[:grouped], namesPerCount) {
		k.wire.Begin(1 + len(group)).Words("exists").Words(group...)
	}
	// Like SCAN, this is sent as no page of keys, so that the server has it to do while a worker reads its replies.
	for i, reply := range k.wire.Send(0) {
		group := names[i*namesPerCount:][:namesPerCount]
		switch {
		case reply.Kind == ':' && reply.Int == 0:
			page.Work.Absent += len(group)
		case reply.Kind == ':' && reply.Int == namesPerCount:
			for _, name := range group {
				page.add(name, false)
			}
		default:
			unsure = append(unsure, group...)
		}
		// It may be denied, or the server a cluster that does not say so. TYPE finds any other fault.
		if reply.Err != nil && !upstream.Passing(reply.Err) {
			k.counts = false
		}
	}
	return append(unsure, names[grouped:]...)
}

// askTypes also shows the names that are absent.
func (k *Keys) askTypes(names []string, page *Page) error {
	for _, name := range names {
		k.wire.Put("type", name)
	}
	for i, reply := range k.wire.Send(0) {
		switch {
		case upstream.Passing(reply.Err) || upstream.Absent(reply.Err):
			return reply.Err
		case reply.Text == "none":
			page.Work.Absent++
		// The pipeline deals with a key that has moved, or that our user may not touch.
		case reply.Err != nil || k.kind == "" || reply.Text == k.kind:
			page.add(names[i], reply.Err == nil)
		}
	}
	return nil
}

func (p *Page) add(name string, typed bool) {
	p.Names = append(p.Names, name)
	p.Typed = append(p.Typed, typed)
}
