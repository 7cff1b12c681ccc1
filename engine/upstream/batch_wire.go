package upstream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxIdle = 16
	// No reply of ours comes near these.
	maxBulk, maxItems, maxDepth = 16 << 20, 1 << 16, 3
)

var errProtocol = errors.New("the reply is not what a Redis server sends")

// Value is one RESP2 reply.
type Value struct {
	Null  bool
	kind  byte
	Int   int64
	Text  string
	Items []Value
}

// refusal is an error that the server sent. Code knows it by its RedisError method.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

func (v *Value) err() error {
	if v.kind != '-' {
		return nil
	}
	return refusal(strings.TrimPrefix(v.Text, "EXECABORT Transaction discarded because of: "))
}

func firstError(replies []Value) error {
	for i := range replies {
		if err := replies[i].err(); err != nil {
			return err
		}
	}
	return nil
}

// wire is one of the batcher's connections. It is not go-redis's, which allocates for
// every word and does not tell a request that was never sent from one whose reply was lost.
type wire struct {
	conn  net.Conn
	in    *bufio.Reader
	out   []byte
	err   error // the first failure, after which nothing is read
	alive context.Context
	close context.CancelFunc
}

func (b *Batcher) connect(to target, deadline time.Time) (*wire, error) {
	b.mu.Lock()
	idle := slices.DeleteFunc(b.idle[to], func(w *wire) bool { return w.alive.Err() != nil })
	if n := len(idle) - 1; n >= 0 {
		defer b.mu.Unlock()
		b.idle[to] = idle[:n]
		return idle[n], nil
	}
	delete(b.idle, to)
	b.mu.Unlock()

	ctx, cancel := context.WithDeadline(b.ctx, deadline)
	defer cancel()
	options := to.node.Client(0).Options()
	conn, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, err
	}
	// Always reading is how a connection that closes while idle is noticed before a write is risked on it.
	replies, pump := io.Pipe()
	w := &wire{conn: conn, in: bufio.NewReaderSize(replies, 32<<10)}
	w.alive, w.close = context.WithCancel(b.ctx)
	context.AfterFunc(w.alive, func() { _, _ = conn.Close(), pump.Close() })
	go func() {
		_, err := io.Copy(pump, conn)
		pump.CloseWithError(err)
		w.close()
	}()

	greet := func(words ...string) error {
		w.out = appendCommand(w.out, words...)
		w.flush(deadline)
		reply := w.read()
		return cmp.Or(w.err, reply.err())
	}
	if options.Username != "" {
		err = greet("AUTH", options.Username, options.Password)
	} else if options.Password != "" {
		err = greet("AUTH", options.Password)
	}
	if Code(err) != "" {
		// The server's own words may quote the password.
		err = fmt.Errorf("AUTH was refused with %s; check the user and the password", Code(err))
	}
	if err == nil && to.db != 0 {
		err = greet("SELECT", strconv.Itoa(to.db))
	}
	if err == nil {
		// The name may be refused. Any answer shows that the server is not frozen.
		_ = greet("CLIENT", "SETNAME", b.up.name)
	}
	if err = cmp.Or(err, w.err); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (b *Batcher) release(to target, w *wire) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w.err != nil || len(b.idle[to]) == maxIdle || w.conn.SetDeadline(time.Time{}) != nil {
		w.close()
		return
	}
	b.idle[to] = append(b.idle[to], w)
}

func (b *Batcher) dropIdle(to target) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.idle[to] {
		w.close()
	}
}

func (g group) commands() (n int) {
	for _, r := range g {
		n += r.commands
	}
	return n
}

func (w *wire) put(g group) {
	if g[0].route.asking {
		w.out = appendCommand(w.out, "ASKING") // it lasts until EXEC
	}
	if g.commands() == 1 {
		w.out = append(w.out, g[0].text...)
		return
	}
	w.out = appendCommand(w.out, "MULTI")
	for _, r := range g {
		w.out = append(w.out, r.text...)
	}
	w.out = appendCommand(w.out, "EXEC")
}

// flush sends what was put. The deadline holds for the replies too.
func (w *wire) flush(deadline time.Time) {
	if w.err = cmp.Or(w.err, w.conn.SetDeadline(deadline)); w.err == nil {
		_, w.err = w.conn.Write(w.out)
	}
	w.out = w.out[:0]
}

// get reads the answer to put. An error that is not Broken means that nothing ran.
func (w *wire) get(g group) ([]Value, error) {
	var asking Value
	if g[0].route.asking {
		asking = w.read()
	}
	first, n := w.read(), g.commands()
	refused := first.err()
	if n == 1 && refused == nil {
		return []Value{first}, w.err
	}
	if n > 1 {
		var ran bool
		for range n {
			queued := w.read()
			refused, ran = cmp.Or(refused, queued.err()), ran || first.kind == '-' && queued.kind != '-'
		}
		exec := w.read()
		if refused = cmp.Or(refused, exec.err()); ran && w.err == nil {
			return nil, errors.New("the commands ran outside a transaction: " + first.Text)
		}
		if len(exec.Items) == n && refused == nil {
			return exec.Items, w.err
		}
		if exec.kind != '-' {
			w.err = cmp.Or(w.err, errProtocol)
		}
	}
	return nil, cmp.Or(w.err, asking.err(), refused)
}

func (w *wire) read() (v Value) {
	if w.err == nil {
		w.err = readValue(w.in, &v, maxDepth)
	}
	return v
}

func readValue(in *bufio.Reader, v *Value, depth int) error {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return err
	}
	if len(line) < 3 {
		return errProtocol
	}
	v.kind, line = line[0], line[1:len(line)-2]
	switch v.kind {
	case '+':
		return nil // no caller reads OK or QUEUED
	case '-':
		v.Text = string(line)
		return nil
	}
	n, err := strconv.ParseInt(string(line), 10, 64)
	switch {
	case err != nil:
		return errProtocol
	case v.kind == ':':
		v.Int = n
	case n == -1:
		v.Null = true
	case v.kind == '$' && n >= 0 && n <= maxBulk:
		text := make([]byte, n+2)
		_, err = io.ReadFull(in, text)
		v.Text = string(text[:n])
	case v.kind == '*' && n >= 0 && n <= maxItems && depth > 0:
		v.Items = make([]Value, n)
		for i := 0; i < len(v.Items) && err == nil; i++ {
			err = readValue(in, &v.Items[i], depth-1)
		}
	default:
		return errProtocol
	}
	return err
}
