package upstream

import (
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/tidwall/redcon"
)

// Conn is one connection for pipelines of commands on keys. It never reconnects, so a cursor or
// a WATCH cannot pass to another connection unseen. It is not go-redis's, which takes several times
// the processor time for each command, and does not tell one never sent from one whose reply was lost.
type Conn struct {
	// NoTouch means that its reads leave idle times alone.
	NoTouch bool

	node    *Node
	pool    pool
	socket  net.Conn
	replies *reader
	out     []byte
	owed    int
	err     error // the first failure, after which nothing is sent or read
}

// Put queues a command.
func (c *Conn) Put(words ...string) {
	c.out = appendCommand(c.out, words...)
	c.owed++
}

func appendCommand(text []byte, words ...string) []byte {
	text = redcon.AppendArray(text, len(words))
	for _, word := range words {
		text = redcon.AppendBulkString(text, word)
	}
	return text
}

// Begin queues a command of n words, which Words and Number then give.
func (c *Conn) Begin(n int) *Conn {
	c.out = redcon.AppendArray(c.out, n)
	c.owed++
	return c
}

// Words continues a command.
func (c *Conn) Words(words ...string) *Conn {
	for _, word := range words {
		c.out = redcon.AppendBulkString(c.out, word)
	}
	return c
}

// Number continues a command.
func (c *Conn) Number(n int64) *Conn {
	var digits [20]byte
	c.out = redcon.AppendBulk(c.out, strconv.AppendInt(digits[:0], n, 10))
	return c
}

// Owed is how many commands have been queued and not yet answered.
func (c *Conn) Owed() int { return c.owed }

// Queued is how many bytes wait for Flush.
func (c *Conn) Queued() int { return len(c.out) }

// Received is how many bytes of text all replies have held.
func (c *Conn) Received() int64 { return c.replies.received }

// Flush sends what is queued. The upstream's timeout then runs for the replies.
func (c *Conn) Flush() { c.flush(time.Now().Add(c.node.options.ReadTimeout)) }

func (c *Conn) flush(deadline time.Time) {
	if c.err == nil {
		c.err = c.socket.SetDeadline(deadline)
	}
	if c.err == nil {
		_, c.err = c.socket.Write(c.out)
	}
	if c.out = c.out[:0]; cap(c.out) > 1<<20 {
		c.out = nil
	}
}

// Read puts the next reply in v, whose Items it reuses. Once the connection has failed, that is every reply's Err.
func (c *Conn) Read(v *Value) {
	if c.owed--; c.err == nil {
		c.err = c.replies.read(v, maxDepth)
	}
	if c.err != nil {
		*v = Value{Err: c.err}
	}
}

func (c *Conn) next() (v Value) {
	c.Read(&v)
	return v
}

// Do makes a round trip for one command.
func (c *Conn) Do(words ...string) Value {
	c.Put(words...)
	c.Flush()
	return c.next()
}

// Exchange sends what is queued, and fills replies, which must have a place for each command.
func (c *Conn) Exchange(replies []Value) {
	c.Flush()
	for i := range replies {
		c.Read(&replies[i])
	}
}

// Close may be called from any goroutine.
func (c *Conn) Close() { _ = c.socket.Close() }

// HungUp looks, without waiting, whether the server has closed an idle connection or sent anything on it.
// That is how a restart is noticed before a write is risked.
func (c *Conn) HungUp() bool {
	socket := c.socket
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { _, _, err = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) })
	}
	return !errors.Is(err, syscall.EAGAIN)
}
