package aset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/text"
)

const maxLayouts = 8 // that one command chases

// Member is a member and its score.
type Member struct {
	Name  string
	Score float64
	Text  string // the score as the server writes it; empty where there is none
}

// size is about the memory that a kept member takes.
func (m Member) size() int { return memberBytes + len(m.Name) + len(m.Text) }

// keep returns a copy that shares no memory with the upstream's replies.
func (m Member) keep() Member {
	both := m.Name + m.Text
	return Member{both[:len(m.Name)], m.Score, both[len(m.Name):]}
}

// Op is a command on named members. Its results are ready after its pipeline's Finish.
type Op struct {
	Count int64  // added or removed
	Found Member // by Score
	Err   error

	command  string
	members  []Member
	requests []*upstream.Request
}

// Pipeline is the commands that one client has under way. They are sent at once, by a cached
// layout that is checked afterwards. All of a set's commands use the same one, so if it
// proves old, none of them has touched the present set and they are sent again in order.
type Pipeline struct {
	sets *Sets
	runs []run
}

// run is a pipeline's commands on one set.
type run struct {
	name   Name
	layout *Layout
	err    error
	ops    []*Op
	check  *upstream.Request
}

// Pipeline starts an empty pipeline, for use by one goroutine.
func (s *Sets) Pipeline() *Pipeline { return &Pipeline{sets: s} }

// Add starts a ZADD.
func (p *Pipeline) Add(n Name, members []Member) *Op { return p.start(n, "ZADD", members) }

// Remove starts a ZREM.
func (p *Pipeline) Remove(n Name, members []Member) *Op { return p.start(n, "ZREM", members) }

// Score starts a ZSCORE.
func (p *Pipeline) Score(n Name, member string) *Op {
	return p.start(n, "ZSCORE", []Member{{Name: member}})
}

func (p *Pipeline) start(n Name, command string, members []Member) *Op {
	at := slices.IndexFunc(p.runs, func(r run) bool { return r.name == n })
	if at < 0 {
		at = len(p.runs)
		p.runs = append(p.runs, run{name: n, layout: p.sets.recall(n)})
	}
	op := &Op{command: command, members: members}
	p.sets.send(&p.runs[at], op)
	return op
}

func (s *Sets) send(r *run, op *Op) {
	if r.layout == nil && r.err == nil {
		r.layout, r.err = s.load(r.name)
		if r.layout == nil && r.err == nil && op.command == "ZADD" {
			r.layout, r.err = s.establish(r.name, DefaultPieces, 1)
		}
	}
	l := r.layout
	*op = Op{command: op.command, members: op.members, Err: r.err}
	if l == nil {
		return
	}
	l.split(op.members, func(piece int, members []Member) {
		if op.command == "ZSCORE" {
			op.requests = append(op.requests, l.read(piece).Add(op.command, l.Keys[piece], members[0].Name))
			return
		}
		if op.command == "ZADD" {
			l.expect(members)
		}
		w := addCommand(l.write(piece, len(members)), op.command, members)
		if l.Copies > 1 {
			// WAIT covers only what its connection changed. Without a change here, repeating
			// an unconfirmed write would be confirmed by a replica that never had it.
			w.Add("PEXPIRE", w.Key, "3000000000000").Add("PERSIST", w.Key)
		}
		op.requests = append(op.requests, w)
	})
	s.batcher.Send(op.requests...)
	r.ops = append(r.ops, op)
}

// split hands out members by piece, in their order, a step at a time.
func (l *Layout) split(members []Member, use func(piece int, members []Member)) {
	if len(members) == 1 {
		use(l.pieceOf(members[0].Name), members)
		return
	}
	pieces := make([][]Member, len(l.Keys))
	for _, m := range members {
		piece := l.pieceOf(m.Name)
		pieces[piece] = append(pieces[piece], m)
	}
	for piece, members := range pieces {
		for some := range slices.Chunk(members, step) {
			use(piece, some)
		}
	}
}

func addCommand(r *upstream.Request, command string, members []Member) *upstream.Request {
	words := append(make([]string, 0, 16), command, r.Key)
	for _, m := range members {
		if command == "ZADD" {
			words = append(words, FormatScore(m.Score))
		}
		words = append(words, m.Name)
	}
	return r.Add(words...)
}

// FormatScore is a score as it stands in a reply, where infinity has no plus.
func FormatScore(score float64) string { return strings.TrimPrefix(text.Score(score), "+") }

// Finish waits for every command.
func (p *Pipeline) Finish() {
	for i := range p.runs {
		p.sets.check(&p.runs[i])
	}
	for i := range p.runs {
		r := &p.runs[i]
		for tries := 1; len(r.ops) > 0; tries++ {
			p.sets.settle(r, tries == maxLayouts)
		}
	}
}

// check asks for the layout as it is after the writes. If it still stands then, any DROP
// is yet to remove them. One server keeps that order itself; in a cluster it takes waiting.
func (s *Sets) check(r *run) {
	if len(r.ops) == 0 {
		return
	}
	if s.batcher.Shard(r.layout.Keys[0]) != nil {
		for _, op := range r.ops {
			op.collect()
		}
	}
	r.check = (&upstream.Request{DB: r.name.DB, Key: r.layout.key}).Add("GET", r.layout.key)
	s.batcher.Send(r.check)
}

func (s *Sets) settle(r *run, last bool) {
	ops, used := r.ops, r.layout
	now, err := s.layout(r.name, r.check, used)
	r.ops = nil
	if err == nil && (now == nil || now.text != used.text) {
		_ = s.unlink(used) // nothing reads these keys, so a failure only wastes their room
		if !last {
			r.layout = now
			for _, op := range ops {
				s.send(r, op)
			}
			s.check(r)
			return
		}
		err = errors.New("the set keeps being dropped")
	}
	for _, op := range ops {
		op.collect()
		if op.Err == nil && err != nil {
			op.Err = fmt.Errorf("%w, because the set's layout could not be checked: %w", upstream.ErrUnknown, err)
		}
	}
}

func (op *Op) collect() {
	var ran bool
	op.Count = 0
	failed, unconfirmed := waitAll(op.requests, func(_ int, replies []upstream.Value) {
		ran = true
		op.Count += replies[0].Int
		if op.command == "ZSCORE" {
			op.Found = scored(op.members[0].Name, replies[0])
		}
	})
	if failed != nil && ran {
		failed = fmt.Errorf("only some pieces were written: %w", failed)
	}
	op.Err = cmp.Or(failed, unconfirmed)
}

// waitAll hands over the replies of each request that ran. Among failures, an unknown outcome matters most.
func waitAll(requests []*upstream.Request, use func(i int, replies []upstream.Value)) (failed, unconfirmed error) {
	for i, r := range requests {
		replies, err := r.Wait()
		switch {
		case err == nil || errors.Is(err, upstream.ErrUnconfirmed):
			unconfirmed = cmp.Or(unconfirmed, err)
			use(i, replies)
		case failed == nil || errors.Is(err, upstream.ErrUnknown):
			failed = err
		}
	}
	return failed, unconfirmed
}

func scored(name string, score upstream.Value) Member {
	n, _ := strconv.ParseFloat(score.Text, 64) // a null has no text
	return Member{name, n, score.Text}
}
