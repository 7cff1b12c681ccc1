package resp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/resp/command"
)

// longAgo is a deadline that interrupts a read at once.
var longAgo = time.Unix(1, 0)

// client runs one connection's commands, on one goroutine. It is the Reader and
// the Writer under its own buffers.
type client struct {
	server  *Server
	conn    net.Conn
	session *command.Session
	ctx     context.Context
	gone    context.CancelCauseFunc
	out     *bufio.Writer
	pending []command.Started
	ahead   []byte // read while a command blocked
}

// serveCommands returns when the client goes, quits or is refused, or the server closes.
func (s *Server) serveCommands(conn net.Conn) {
	c := &client{server: s, conn: conn, session: s.table.NewSession(conn.RemoteAddr().String())}
	c.ctx, c.gone = context.WithCancelCause(s.ctx)
	defer c.gone(nil)
	c.out = bufio.NewWriterSize(c, BufferBytes)
	err := c.loop()
	c.collect()
	if refused, ok := errors.AsType[refusal](err); ok {
		_, _ = c.out.Write(redcon.AppendError(nil, string(refused)))
	}
	_ = c.out.Flush() // the connection closes either way
	c.gone(err)       // a reset tells the engine that the last reply was not read
}

func (c *client) loop() error {
	commands := framer{in: bufio.NewReaderSize(c, BufferBytes)}
	limit := &loginBounds
	for {
		if limit == &loginBounds && c.session.User != nil {
			limit = &commandBounds
			_ = c.conn.SetReadDeadline(time.Time{})
		}
		// Shutdown ends draining and then sets a read deadline, so this check has to
		// lie between any clearing of that deadline and the next read.
		if c.session.Quit || c.server.draining.Err() != nil || c.ctx.Err() != nil {
			return nil
		}
		words, err := commands.next(limit)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && c.session.User == nil && c.server.draining.Err() == nil:
			return refusal("NOAUTH Authentication required within " + c.server.options.AuthTimeout.String())
		case err != nil:
			return err
		case len(words) == 0:
		case strings.EqualFold(words[0], "POST") || strings.EqualFold(words[0], "Host:"):
			// A web page can make a browser send commands as the body of a request.
			c.server.warn("closed a connection that spoke HTTP", "client", c.session.Addr)
			return nil
		default:
			c.run(words)
		}
	}
}

func (c *client) run(words []string) {
	table, mode := c.server.table, command.Immediate
	if row := table.Find(words[0]); row != nil && c.session.User != nil {
		mode = row.Mode
	}
	if mode != command.Pipelined || len(c.pending) == MaxPending {
		c.collect()
	}
	if mode == command.Blocking {
		if c.out.Flush() != nil {
			return
		}
		defer c.watch()()
	}
	c.pending = append(c.pending, table.Start(c.ctx, c.session, words))
	if mode != command.Pipelined {
		c.collect()
	}
}

// collect waits for the commands under way and buffers their replies in order.
func (c *client) collect() {
	for i := range c.pending {
		reply := c.pending[i].Wait()
		encode(c.out, &reply, c.session.Protocol == 3)
	}
	clear(c.pending)
	c.pending = c.pending[:0]
}

// watch ends the client's context if it disconnects before stop is called. The
// only way to see that is to read, so what arrives meanwhile is kept for later.
func (c *client) watch() (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ahead := bytes.NewBuffer(c.ahead)
		_, err := io.CopyN(ahead, c.conn, int64(MaxReadAhead-ahead.Len()))
		if c.ahead = ahead.Bytes(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.gone(err)
		}
	}()
	return func() {
		_ = c.conn.SetReadDeadline(longAgo)
		<-done
		_ = c.conn.SetReadDeadline(time.Time{})
	}
}

// Read is reached when the buffered commands have run out. Sending the replies
// here answers a whole pipeline in one write, and never keeps a client waiting
// for a reply while we wait for its next command.
func (c *client) Read(p []byte) (int, error) {
	c.collect()
	if err := c.out.Flush(); err != nil {
		return 0, err
	}
	if len(c.ahead) == 0 {
		c.ahead = nil
		return c.conn.Read(p)
	}
	n := copy(p, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

// Write drops a client that does not take its replies.
func (c *client) Write(p []byte) (int, error) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.server.options.WriteTimeout))
	n, err := c.conn.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.server.warn("dropped a client that does not read its replies", "client", c.session.Addr)
	}
	if err != nil {
		c.gone(err)
	}
	return n, err
}
