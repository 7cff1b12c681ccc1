package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// framingBytes is about what RESP adds to a word.
	framingBytes = 7
	// maxKeptWords bounds the buffers that a connection keeps between round trips.
	maxKeptWords = 16 << 10
)

// Conn is one sticky go-redis connection, for pipelines of commands on keys. It never
// reconnects, so a cursor or a WATCH cannot pass to another connection unseen.
type Conn struct {
	// NoTouch means that its reads leave idle times alone.
	NoTouch bool
	// RunID is that of the process at its other end, if that tells. Only a sweep's connection asks.
	RunID string

	node     *Node
	kind     kind
	socket   net.Conn
	watch    *stopwatch
	client   *redis.Client
	pipeline redis.Pipeliner
	trip     roundTrip
	received int64
	err      error // the first failure, after which nothing is sent or read
}

// roundTrip is the commands under way. Its slices are reused, and args
// points into words and numbers, so that a command allocates nothing.
type roundTrip struct {
	words    []string
	numbers  []int64
	args     []any
	lengths  []int // of each command, in args
	commands []command
	cmders   []redis.Cmder
	bytes    int
	read     int // replies
}

// reset lets go of every name and value.
func (t *roundTrip) reset() {
	if cap(t.args) > maxKeptWords {
		*t = roundTrip{}
	}
	clear(t.words)
	clear(t.args)
	clear(t.commands)
	*t = roundTrip{words: t.words[:0], numbers: t.numbers[:0], args: t.args[:0], lengths: t.lengths[:0], commands: t.commands[:0], cmders: t.cmders[:0]}
}

// Put queues a command.
func (c *Conn) Put(words ...string) { c.Begin(len(words)).Words(words...) }

// Begin queues a command of n words, which Words and Number then give.
func (c *Conn) Begin(n int) *Conn {
	c.trip.lengths = append(c.trip.lengths, n)
	c.trip.bytes += len("*1\r\n")
	return c
}

// Words continues a command.
func (c *Conn) Words(words ...string) *Conn {
	t := &c.trip
	for _, word := range words {
		t.words = append(t.words, word)
		t.args = append(t.args, &t.words[len(t.words)-1])
		t.bytes += len(word) + framingBytes
	}
	return c
}

// Number continues a command.
func (c *Conn) Number(n int64) *Conn {
	t := &c.trip
	t.numbers = append(t.numbers, n)
	t.args = append(t.args, &t.numbers[len(t.numbers)-1])
	t.bytes += 2 * framingBytes
	return c
}

// Owed is how many commands have been queued and not yet answered.
func (c *Conn) Owed() int { return len(c.trip.lengths) - c.trip.read }

// Queued is about how many bytes wait to be sent.
func (c *Conn) Queued() int { return c.trip.bytes }

// Received is how many bytes of text all replies have held.
func (c *Conn) Received() int64 { return c.received }

// send makes the round trip for what is queued, whose replies must then all be read.
// Its error is the connection's or the login's, and is also that of each command left unanswered.
func (c *Conn) send(timeout time.Duration) (err error) {
	c.watch.firstWrite = time.Time{}
	if c.err != nil {
		return c.err
	}
	ctx, t := context.Background(), &c.trip
	if c.kind.sweep {
		c.node.sent.Add(int64(len(t.lengths)))
	}
	t.commands = slices.Grow(t.commands, len(t.lengths))[:len(t.lengths)]
	args := t.args
	for i, n := range t.lengths {
		t.commands[i].Cmd = *redis.NewCmd(ctx, args[:n]...)
		t.cmders = append(t.cmders, &t.commands[i])
		args = args[n:]
	}
	defer func() {
		// go-redis allocates whatever length a reply claims.
		if recover() != nil {
			err = errProtocol
			for _, cmd := range t.cmders {
				cmd.SetErr(err)
			}
		}
	}()
	_ = c.socket.SetDeadline(time.Now().Add(timeout)) // if it is closed, the write says so
	_ = c.pipeline.BatchProcess(ctx, t.cmders...)
	_, err = c.pipeline.Exec(ctx)
	return err
}

// read puts the next reply in v, whose Items it reuses. Once the connection has failed, that is every reply's Err.
func (c *Conn) read(v *Value) {
	if c.err != nil {
		*v = Value{Err: c.err}
	} else {
		c.received += int64(convert(v, c.trip.commands[c.trip.read].reply()))
	}
	if Broken(v.Err) {
		c.err = v.Err
	}
	c.trip.read++
	if c.Owed() == 0 {
		c.trip.reset()
	}
}

func (c *Conn) next() (v Value) {
	c.read(&v)
	return v
}

// Do makes a round trip for one command.
func (c *Conn) Do(words ...string) Value {
	c.Put(words...)
	_ = c.send(c.node.options.ReadTimeout)
	return c.next()
}

// Exchange sends what is queued, and fills replies, which must have a place for each command.
func (c *Conn) Exchange(replies []Value) {
	_ = c.send(c.node.options.ReadTimeout)
	for i := range replies {
		c.read(&replies[i])
	}
}

// Close may be called from any goroutine.
func (c *Conn) Close() {
	_ = c.socket.Close()
	_ = c.client.Close()
}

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
