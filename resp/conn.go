package resp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/resp/command"
)

// standIn takes the place, in redcon's loop, of a command that its reader must not
// see: one that it would split wrongly, or for which it would grow a buffer for good.
const standIn = "*1\r\n$0\r\n\r\n"

const lingerTime = 250 * time.Millisecond

// longAgo is a deadline that interrupts a read at once.
var longAgo = time.Unix(1, 0)

// conn is what redcon has for a socket. redcon trusts every length, has no deadlines and
// sees no disconnect during a command, so conn passes on only whole commands within
// bounds, drops a client that stalls, and ends ctx, with the cause, when the client goes.
type conn struct {
	net.Conn
	server  *Server
	session *command.Session
	ctx     context.Context // its cause is why no more commands are run
	end     context.CancelCauseFunc
	release func()    // closes the socket and frees its place
	loginBy time.Time // for the TLS handshake and AUTH

	input    framer
	withheld []string      // the words behind a standIn, or nil
	idle     func()        // called when every command that has arrived has been handled
	room     *budget.Share // for a command that runs alone, from when it outgrows the buffer
	sendBy   time.Time     // for the rest of that command

	ahead     net.Buffers // read while a command blocked
	aheadRoom *budget.Share
	written   int // bytes under the present write deadline
}

func (c *conn) bounds() *bounds {
	if c.session.User == nil {
		return &loginBounds
	}
	return &commandBounds
}

// Read puts one whole command in p. redcon handles that before it reads again, so
// an AUTH lifts the bounds for the very next.
func (c *conn) Read(p []byte) (n int, err error) {
	defer c.survive()
	if secure, ok := c.Conn.(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			if !errors.Is(err, io.EOF) { // a bare connect is a health check
				c.server.warn("TLS handshake failed", "client", c.session.Addr, "error", err)
			}
			c.end(err)
		}
	}
	for c.ctx.Err() == nil {
		n, err = c.pass(p[:min(len(p), chunkBytes)])
		if n > 0 {
			return n, nil
		}
		if err == nil {
			c.idle()
			err = c.receive()
		}
		if err != nil {
			c.end(err) // a reset tells the engine that the last reply was not read
		}
	}
	return 0, io.EOF
}

// pass moves the next command into p, if it has arrived.
func (c *conn) pass(p []byte) (int, error) {
	frame, err := c.input.peek(c.bounds())
	if frame == nil {
		return 0, err
	}
	defer c.input.discard()
	if c.input.words > 0 && len(frame) <= len(p) {
		return copy(p, frame), nil
	}
	c.withheld, err = split(frame, c.bounds())
	if err != nil {
		return 0, err
	}
	return copy(p, standIn), nil
}

// receive waits for more input. A command that outgrows the buffer first gets
// room for the most that it can come to, and so never waits while holding a part.
func (c *conn) receive() error {
	options := &c.server.options
	if c.input.large() && !c.room.Borrowed() {
		size := c.input.end
		if c.input.left > 0 {
			size = maxCommandBytes
		}
		if err := c.reserve(commandCost(size, c.input.words)); err != nil {
			return err
		}
		c.sendBy = time.Now().Add(options.sendTimeout)
	}
	// Long reads let more of a pipeline start together, but a crowd cannot all have a long buffer.
	most := chunkBytes
	if c.room.Borrowed() || !c.server.crowded() {
		most = bufferBytes
	}
	if len(c.ahead) > 0 {
		defer func() { c.aheadRoom.Try(len(c.ahead) * chunkBytes) }()
		return c.input.fill(&c.ahead, most)
	}
	var deadline time.Time
	switch {
	case c.session.User == nil:
		deadline = c.loginBy
	case c.room.Borrowed():
		deadline = c.sendBy
	}
	_ = c.SetReadDeadline(deadline)
	// Shutdown ends draining and then sets a deadline, so this check must follow ours.
	err := cmp.Or(c.server.draining.Err(), c.ctx.Err())
	if err == nil {
		err = c.input.fill(c.Conn, most)
	}
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded) || c.server.draining.Err() != nil:
		return err
	case c.session.User == nil:
		return refusal("NOAUTH Authentication required within " + options.authTimeout.String())
	}
	return refusal("ERR Protocol error: a large command must arrive within " + options.sendTimeout.String())
}

// reserve waits for room for one command.
func (c *conn) reserve(cost int) error {
	if err := c.room.Wait(c.server.draining, cost); err != nil {
		c.server.warn("refused a large command: too many are under way", "client", c.session.Addr)
		return refusal("ERR the command was not run: " + err.Error())
	}
	return nil
}

// watch ends ctx if the client disconnects before stop is called. The only way
// to see that is to read, so what arrives meanwhile is kept for later.
func (c *conn) watch() (stop func()) {
	done := make(chan struct{})
	_ = c.SetReadDeadline(time.Time{})
	go func() {
		defer close(done)
		var err error
		for err == nil && len(c.ahead)*chunkBytes < maxReadAhead && c.aheadRoom.Try((len(c.ahead)+1)*chunkBytes) {
			chunk := make([]byte, chunkBytes)
			var n int
			n, err = io.ReadFull(c.Conn, chunk)
			if n > 0 {
				c.ahead = append(c.ahead, chunk[:n])
			}
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.end(err)
		}
	}()
	return func() {
		_ = c.SetReadDeadline(longAgo)
		<-done
	}
}

// Write drops a client that does not take its replies. A large reply has one
// deadline for each megabyte, so that a trickle cannot keep its room for days.
func (c *conn) Write(p []byte) (int, error) {
	if len(p) == 0 { // redcon flushes its own, empty buffer after each command
		return 0, nil
	}
	if c.written == 0 || c.written >= 1<<20 {
		c.written = 0
		_ = c.SetWriteDeadline(time.Now().Add(c.server.options.writeTimeout))
	}
	n, err := c.Conn.Write(p)
	c.written += n
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.server.warn("dropped a client that does not read its replies", "client", c.session.Addr)
	}
	if err != nil {
		c.end(err)
	}
	return n, err
}

// renewDeadline gives the next write its full time.
func (c *conn) renewDeadline() { c.written = 0 }

// Close does nothing, because redcon calls it on every client as soon as the
// listener closes, and commands under way are still owed their replies.
func (c *conn) Close() error { return nil }

// hangUp lets the last reply arrive: closing a socket that has unread input
// resets the connection, and the client may lose what it has not yet read.
func (c *conn) hangUp() {
	defer c.release()
	c.end(io.EOF)
	c.input, c.ahead, c.withheld = framer{}, nil, nil
	c.room.Release()
	c.aheadRoom.Release()
	half, ok := c.Conn.(interface{ CloseWrite() error })
	if ok && half.CloseWrite() == nil {
		_ = c.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.Conn)
	}
}

// survive, deferred, lets a panic end this client and not the process.
func (c *conn) survive() {
	if cause := recover(); cause != nil {
		c.server.table.Log.Error("connection panicked", "panic", cause, "stack", string(debug.Stack()))
		c.end(errors.New("internal error"))
	}
}
