package sweep

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// wire is one leased connection, whose round trips are timed and counted for the pacer.
type wire struct {
	*upstream.Conn
	pass    *pass
	replies []upstream.Value
	// spent is the server's time in this turn, and longest the most in one round trip.
	spent, longest time.Duration
	moved          int64 // bytes, since its user last reset it
}

func (w *wire) open(ctx context.Context) (err error) {
	if w.Conn == nil {
		w.Conn, err = w.pass.node.Lease(ctx, w.pass.db)
	} else if w.HungUp() {
		// As in a long pause. Found out by a write, it would leave that write's outcome unknown.
		w.Close()
		return io.EOF
	}
	if err == nil && w.pass.can.NoTouch && !w.NoTouch {
		return errors.New("a connection was refused CLIENT NO-TOUCH, which the sweep counts on")
	}
	return err
}

// send makes the round trip, and returns a reply for each command. They are good until the next.
// A step that has begun is finished even if the job is cancelled, so that its outcome is known.
func (w *wire) send() []upstream.Value {
	n := w.Owed()
	if n == 0 {
		return nil
	}
	w.replies = slices.Grow(w.replies[:0], n)[:n]
	sent, received, start := int64(w.Queued()), w.Received(), time.Now()
	w.Exchange(w.replies)
	w.moved += max(sent, w.Received()-received)
	w.pass.pacer.sentBytes.Add(sent)
	cost := w.pass.observe(time.Since(start))
	w.spent, w.longest = w.spent+cost, max(w.longest, cost)
	w.pass.pacer.sent.Add(int64(n))
	return w.replies
}

func (w *wire) close() {
	if w.Conn != nil {
		w.Release()
		w.Conn = nil
	}
}
