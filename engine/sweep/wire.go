package sweep

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// wire is one leased connection and the commands of its next round trip.
// Commands are reused, and take pointers for arguments, so that a key costs no allocation.
type wire struct {
	pass   *pass
	leased *redis.Conn
	calls  []*call
	used   int
	queued []redis.Cmder
	// spent and longest are the server's time in this turn: in all, and in one round trip.
	spent, longest time.Duration
}

// call is a reusable command. It reads its reply as whichever of the three Cmder is.
type call struct {
	redis.Cmder
	integer *redis.IntCmd
	text    *redis.StringCmd
	tree    *redis.Cmd
	args    []any
}

func (c *call) Args() []any { return c.args }

func (c *call) with(args ...any) { c.args = append(c.args, args...) }

func (c *call) withAll(args []string) *call {
	for i := range args {
		c.args = append(c.args, &args[i])
	}
	return c
}

func (w *wire) next() *call {
	if w.used == len(w.calls) {
		w.calls = append(w.calls, &call{})
	}
	w.used++
	return w.calls[w.used-1]
}

func (w *wire) start(c *call, cmd redis.Cmder, args []any) *call {
	cmd.SetErr(nil)
	clear(c.args)
	c.Cmder, c.args = cmd, append(c.args[:0], args...)
	w.queue(c)
	return c
}

// number queues a command whose reply is an integer.
func (w *wire) number(args ...any) *call {
	c := w.next()
	if c.integer == nil {
		c.integer = redis.NewIntCmd(context.Background())
	}
	return w.start(c, c.integer, args)
}

// word queues a command whose reply is a string.
func (w *wire) word(args ...any) *call {
	c := w.next()
	if c.text == nil {
		c.text = redis.NewStringCmd(context.Background())
	}
	return w.start(c, c.text, args)
}

// nested queues a command with any reply.
func (w *wire) nested(args ...any) *call {
	c := w.next()
	if c.tree == nil {
		c.tree = redis.NewCmd(context.Background())
	}
	return w.start(c, c.tree, args)
}

func (w *wire) queue(cmd redis.Cmder) { w.queued = append(w.queued, cmd) }

func (w *wire) conn() *redis.Conn {
	if w.leased == nil {
		w.leased = w.pass.node.Lease(w.pass.db)
	}
	return w.leased
}

// send makes the round trip. Each command holds its own reply or error until the next is queued.
// A step that has begun is finished even if the job is cancelled, so that its outcome is known.
func (w *wire) send(ctx context.Context) {
	if len(w.queued) == 0 {
		return
	}
	ctx = context.WithoutCancel(ctx)
	pipe := w.conn().Pipeline()
	_ = pipe.BatchProcess(ctx, w.queued...)
	start := time.Now()
	_, _ = pipe.Exec(ctx)
	cost := w.pass.observe(time.Since(start))
	w.spent, w.longest = w.spent+cost, max(w.longest, cost)
	w.pass.pacer.sent.Add(int64(len(w.queued)))
	w.queued, w.used = w.queued[:0], 0
}

func (w *wire) close() {
	if w.leased != nil {
		_ = w.leased.Close()
		w.leased = nil
	}
	w.queued, w.used = w.queued[:0], 0
}
