package pace

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// Wire is one connection on a lane. Its user takes turns, and each of its round trips is timed and counted for the pacer.
type Wire struct {
	*upstream.Conn

	lane    *Lane
	db      int
	replies []upstream.Value
	turn    turn
	// Since the last Resize: the server's time in the longest round trip, and the bytes moved.
	longest time.Duration
	moved   int64
	heavy   bool // the last step was
}

// turn is leave to take one step.
type turn struct {
	clock *clock // nil at full speed
	share int64
	alone bool // on the server
	start time.Time
	spent time.Duration // of the server's time
	heavy bool
	fills bool
}

// Wire returns one that has a connection during its turns. Where the server has no run id it keeps
// that between them, because only that it still stands shows the process to be the same.
func (l *Lane) Wire(db int) *Wire { return &Wire{lane: l, db: db} }

func (w *Wire) open(ctx context.Context) (err error) {
	if w.Conn == nil {
		w.Conn, err = w.lane.Node.Lease(ctx, w.db)
	} else if w.HungUp() {
		err = io.EOF // as in a long pause. Found out by a write, it would leave that write's outcome unknown
	}
	switch {
	case err != nil:
	case w.lane.runID != "" && w.RunID != w.lane.runID:
		err = upstream.ErrOtherProcess
	case w.lane.noTouch && !w.NoTouch:
		err = errors.New("a connection was refused CLIENT NO-TOUCH, which the sweep counts on")
	}
	if err != nil && w.Conn != nil {
		w.Close()
		w.Conn = nil
	}
	return err
}

// Enter waits for a turn, and returns the node's last INFO. It must not be called under a WATCH.
func (w *Wire) Enter(ctx context.Context) (upstream.Info, error) {
	for {
		node, err := w.lane.awaitNode(ctx)
		if err != nil {
			return upstream.Info{}, err
		}
		clock, share := w.lane.share(node.busy)
		if clock != nil {
			if err := clock.take(ctx, w.lane.manners.Gate); err != nil {
				return upstream.Info{}, err
			}
		}
		if err := w.begin(ctx); err != nil {
			clock.give(time.Time{}, 0)
			return upstream.Info{}, err
		}
		w.turn.clock, w.turn.share, w.turn.alone = clock, share, node.alone
		if !w.Held() {
			return node.info, nil
		}
		w.Leave()
	}
}

func (w *Wire) begin(ctx context.Context) error {
	p := w.lane.pacer
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := w.open(ctx); err != nil {
		<-p.turns
		return err
	}
	p.steps.RLock()
	if w.heavy {
		w.lane.nodes.heavy <- struct{}{}
	}
	w.turn = turn{share: 100, start: time.Now(), heavy: w.heavy}
	return nil
}

// Leave ends the turn.
func (w *Wire) Leave() {
	t, p := &w.turn, w.lane.pacer
	if t.fills {
		p.filling.Unlock()
	}
	if t.heavy {
		<-w.lane.nodes.heavy
	}
	if w.lane.runID != "" {
		w.Disconnect()
	}
	p.steps.RUnlock()
	<-p.turns
	t.clock.give(t.start, t.spent*100/time.Duration(t.share))
}

// Held reports whether the turn should end, because the gate has closed.
func (w *Wire) Held() bool { return w.lane.manners.Gate.held() != nil }

// Heavy reports whether the step has moved so many bytes that it should be the turn's last.
func (w *Wire) Heavy() bool { return w.moved > heavyBytes }

// BeginFilling keeps other turns from filling the server's memory until this one ends, and returns a fresh INFO.
func (w *Wire) BeginFilling() (upstream.Info, error) {
	w.lane.pacer.filling.Lock()
	w.turn.fills = true
	return upstream.ReadInfo(w.Conn)
}

// Send makes the round trip for that many keys, and returns a reply for each command. They are good until the next.
// A step that has begun is finished even if the job is cancelled, so that its outcome is known.
func (w *Wire) Send(keys int) []upstream.Value {
	commands, sent := w.Owed(), int64(w.Queued())
	if commands == 0 {
		return nil
	}
	// A nearby server gets pages of commands one at a time, so that they alternate with SCAN. Sent together they
	// are answered together, and it idles while we read. Longer pipelines overlap by themselves.
	const page, serverReads = 200, 16 << 10
	if max(commands, keys) >= page && sent < serverReads*5/4 && w.lane.Nearby() {
		w.lane.pages.Lock()
		defer w.lane.pages.Unlock()
	}
	w.replies = slices.Grow(w.replies[:0], commands)[:commands]
	received := w.Received()
	w.Exchange(w.replies)
	cost := w.lane.observe(w.Took())
	w.turn.spent += cost
	w.longest = max(w.longest, cost)
	w.moved += max(sent, w.Received()-received)
	w.lane.pacer.sentBytes.Add(sent)
	return w.replies
}

// AskOther sends a few reads to another node, within this turn.
func (w *Wire) AskOther(node *upstream.Node, commands [][]string) ([]upstream.Value, error) {
	conn, err := node.Lease(context.Background(), w.db)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	for _, command := range commands {
		conn.Put(command...)
	}
	replies := make([]upstream.Value, len(commands))
	conn.Exchange(replies)
	if err := replies[len(replies)-1].Err; upstream.Broken(err) {
		return nil, err
	}
	return replies, nil
}

// budget is the time that a step may take. At full speed that includes queueing
// behind our other connections. A longer delay has more jitter to allow for.
func (t *turn) budget(delay time.Duration) time.Duration {
	const fullSpeed = 2 * time.Millisecond
	switch {
	case t.clock != nil:
		return 700*time.Microsecond + delay/8
	case t.alone:
		// Each page of SCAN waits a round trip for the last, and here a longer page keeps nobody waiting.
		const mostExtra = 5 * time.Millisecond
		return fullSpeed + max(delay/4, min(delay, mostExtra))
	}
	return fullSpeed + delay/4
}

// Resize tells a sizer what a step of that many keys took.
func (w *Wire) Resize(z *Sizer, keys int) {
	z.learnTime(keys, w.longest, w.turn.budget(w.lane.delay()))
	z.learnBytes(keys, w.moved, w.lane.Crowding())
	w.heavy, w.longest, w.moved = w.Heavy(), 0, 0
}

// Disconnect gives the connection back. The next turn takes another.
func (w *Wire) Disconnect() {
	if w.Conn != nil {
		w.Release()
		w.Conn = nil
	}
}
