package resp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/resp/command"
)

// client is the handler of one connection's commands.
type client struct {
	conn    *conn
	table   *command.Table
	session *command.Session
	out     *bufio.Writer

	pending     []command.Started
	pendingCost int
	pendingRoom *budget.Share
}

func newClient(conn *conn) *client {
	conn.session.Room = conn.server.replies.Share(ownBytes)
	c := &client{
		conn:        conn,
		table:       conn.server.table,
		session:     conn.session,
		out:         bufio.NewWriterSize(conn, chunkBytes),
		pendingRoom: conn.server.ahead.Share(chunkBytes),
	}
	conn.idle = c.flush
	return c
}

// handle is called for each command.
func (c *client) handle(cmd redcon.Command) {
	defer c.conn.survive()
	words := c.conn.withheld
	c.conn.withheld = nil
	if words == nil {
		words = texts(cmd.Args)
	}
	switch {
	case c.conn.server.draining.Err() != nil:
		c.conn.end(io.EOF)
	case len(words) == 0:
	case strings.EqualFold(words[0], "POST") || strings.EqualFold(words[0], "Host:"):
		// A web page can make a browser send commands as the body of a request.
		c.conn.server.warn("closed a connection that spoke HTTP", "client", c.session.Addr)
		c.conn.end(io.EOF)
	default:
		c.run(words)
	}
	if c.session.Quit {
		c.conn.end(io.EOF)
	}
}

// flush sends every reply that is owed.
func (c *client) flush() {
	c.collect()
	_ = c.out.Flush() // a failure ends the connection
}

func (c *client) run(words []string) {
	mode, cost := command.Immediate, 0
	if c.session.User != nil {
		cost = wordsCost(words)
		if row := c.table.Find(words[0]); row != nil {
			mode = row.Mode
		}
	}
	if mode == command.Pipelined && !c.conn.room.Borrowed() && c.join(cost) {
		c.pending = append(c.pending, c.table.Start(c.conn.ctx, c.session, words))
		return
	}

	c.collect()
	if err := c.conn.reserve(cost); err != nil {
		c.conn.end(err)
		return
	}
	defer c.conn.room.Release()
	if mode == command.Blocking {
		if c.out.Flush() != nil {
			return
		}
		defer c.conn.watch()()
	}
	started := c.table.Start(c.conn.ctx, c.session, words)
	c.answer(started.Wait(), mode)
}

// join finds a command a place among those under way, if need be by finishing them.
func (c *client) join(cost int) bool {
	if len(c.pending) < maxPending && c.charge(cost) {
		return true
	}
	c.collect()
	return c.charge(cost)
}

// charge takes room in whole chunks, which spares most commands the pool's lock.
func (c *client) charge(cost int) bool {
	chunks := (c.pendingCost + cost + chunkBytes - 1) / chunkBytes
	if !c.pendingRoom.Try(chunks * chunkBytes) {
		return false
	}
	c.pendingCost += cost
	return true
}

// collect waits for the commands under way and buffers their replies in order.
func (c *client) collect() {
	pending := c.pending
	c.pending, c.pendingCost = nil, 0
	for i := range pending {
		c.answer(pending[i].Wait(), command.Pipelined)
	}
	if !c.conn.server.crowded() {
		clear(pending)
		c.pending = pending[:0]
	}
	c.pendingRoom.Release()
}

// answer writes a reply, which holds room until the client has taken it. While a reply waits for
// room it is uncounted, so only a job's does: its sample is in memory anyway, and asking again would run it again.
func (c *client) answer(reply command.Reply, mode command.Mode) {
	room := c.session.Room
	defer room.Release()
	if !reply.Counted {
		size := reply.Size()
		if !room.Try(size) && (mode != command.Blocking || room.Wait(c.conn.ctx, size) != nil) {
			reply = command.Failf("the command ran, but other clients hold the memory for large replies; CLEAN.STATUS can show a job later")
		}
	}
	c.conn.renewDeadline()
	encode(c.out, reply, c.session.Protocol == 3)
	c.conn.renewDeadline() // the tail may be sent much later, after the next slow command
}

// finish follows the end of redcon's loop.
func (c *client) finish() {
	defer c.conn.hangUp()
	defer c.conn.survive()
	c.collect()
	if refused, ok := errors.AsType[refusal](context.Cause(c.conn.ctx)); ok {
		c.answer(command.Reply{Kind: command.KindError, Text: string(refused)}, command.Immediate)
	}
	c.flush()
}
