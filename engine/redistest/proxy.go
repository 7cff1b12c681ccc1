package redistest

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Verdict is what a Proxy does with one command.
type Verdict struct {
	reply        string
	drop, hangUp bool
}

var (
	// Pass forwards the command and its reply.
	Pass = Verdict{}
	// LoseReply lets the server run the command, then hangs up without passing on the reply.
	LoseReply = Verdict{hangUp: true}
	// HangUp closes the connection without forwarding the command.
	HangUp = Verdict{drop: true, hangUp: true}
)

// Reply answers with raw RESP, such as "-ERR no\r\n", without forwarding the command.
func Reply(raw string) Verdict { return Verdict{reply: raw, drop: true} }

// Proxy stands between a client and a server, to delay, watch, script or break their talk.
type Proxy struct {
	Addr string

	delay atomic.Int64
	hook  atomic.Value // func([]string) Verdict

	mu      sync.Mutex
	target  string
	current context.Context // ends the connections to target
	dropAll context.CancelFunc
}

// NewProxy starts a proxy that passes everything to the server at addr.
func NewProxy(t T, addr string) *Proxy {
	t.Helper()
	l, err := net.Listen("tcp", host+":0")
	must(t, err)
	p := &Proxy{Addr: l.Addr().String(), dropAll: func() {}}
	p.SetTarget(addr)
	p.Intercept(nil)
	t.Cleanup(func() {
		_ = l.Close()
		p.SetTarget("")
	})
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// URL names the proxy.
func (p *Proxy) URL() string { return "redis://" + p.Addr }

// SetTarget drops every connection, and sends new ones to addr.
func (p *Proxy) SetTarget(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropAll()
	p.target = addr
	p.current, p.dropAll = context.WithCancel(ctx)
}

// SetDelay adds to every round trip. A pipeline pays it once.
func (p *Proxy) SetDelay(rtt time.Duration) { p.delay.Store(int64(rtt)) }

// Intercept shows each command to hook, with args[0] in upper case; nil removes
// the hook. By then the server has answered every earlier command of that
// connection. The hook may block or use the server, and runs concurrently for
// different connections.
func (p *Proxy) Intercept(hook func(args []string) Verdict) { p.hook.Store(hook) }

// link is one client's connection through the proxy.
type link struct {
	*Proxy
	alive    context.Context
	out      chan parcel
	answered atomic.Int64  // replies read from the server
	progress chan struct{} // signalled when answered grows
	mute     atomic.Bool
}

// parcel is bytes on their way to the client. With none, it means hang up.
type parcel struct {
	data []byte
	due  time.Time
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	alive, end := context.WithCancel(p.current)
	p.mu.Unlock()
	defer end()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	context.AfterFunc(alive, func() { _, _ = client.Close(), server.Close() })
	l := &link{Proxy: p, alive: alive, out: make(chan parcel, 4096), progress: make(chan struct{}, 1)}
	go func() { l.commands(client, server); l.send(nil) }()
	go func() { l.replies(server); l.send(nil) }()
	for {
		select {
		case <-alive.Done():
			return
		case next := <-l.out:
			time.Sleep(time.Until(next.due))
			if _, err := client.Write(next.data); err != nil || next.data == nil {
				return
			}
		}
	}
}

func (l *link) send(data []byte) {
	select {
	case l.out <- parcel{data, time.Now().Add(time.Duration(l.delay.Load()))}:
	case <-l.alive.Done():
	}
}

func (l *link) commands(client, server net.Conn) {
	r, w := bufio.NewReaderSize(client, 64<<10), bufio.NewWriterSize(server, 64<<10)
	var forwarded int64
	drain := func() bool {
		_ = w.Flush()
		for l.answered.Load() < forwarded && l.alive.Err() == nil {
			select {
			case <-l.progress:
			case <-l.alive.Done():
			}
		}
		return l.alive.Err() == nil
	}
	var raw []byte
	for {
		var err error
		if raw, err = appendValue(raw[:0], r); err != nil {
			_ = w.Flush()
			return
		}
		verdict := Pass
		if hook := l.hook.Load().(func([]string) Verdict); hook != nil {
			if !drain() {
				return
			}
			verdict = hook(arguments(raw))
		}
		l.mute.Store(verdict.hangUp)
		if !verdict.drop {
			_, _ = w.Write(raw)
			forwarded++
		} else if verdict.reply != "" {
			l.send([]byte(verdict.reply))
		}
		if verdict.hangUp {
			drain()
			return
		}
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

func (l *link) replies(server net.Conn) {
	r := bufio.NewReaderSize(server, 64<<10)
	var batch []byte
	for n := int64(1); ; n++ {
		var err error
		if batch, err = appendValue(batch, r); err != nil {
			return
		}
		if r.Buffered() > 0 && len(batch) < r.Size() {
			continue
		}
		if !l.mute.Load() {
			l.send(bytes.Clone(batch))
		}
		batch = batch[:0]
		l.answered.Store(n)
		select {
		case l.progress <- struct{}{}:
		default:
		}
	}
}

// appendValue copies one whole RESP value.
func appendValue(dst []byte, r *bufio.Reader) ([]byte, error) {
	for left := 1; left > 0; left-- {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		dst = append(dst, line...)
		switch line[0] {
		case '*', '~', '>':
			left += max(length(line), 0)
		case '%':
			left += 2 * length(line)
		case '$', '=', '!':
			if n, at := length(line), len(dst); n >= 0 {
				dst = slices.Grow(dst, n+2)[:at+n+2]
				if _, err := io.ReadFull(r, dst[at:]); err != nil {
					return nil, err
				}
			}
		}
	}
	return dst, nil
}

func length(header []byte) int {
	n, _ := strconv.Atoi(string(bytes.TrimSpace(header[1:])))
	return n
}

// arguments splits a command, which is an array of bulk strings.
func arguments(raw []byte) (args []string) {
	_, raw, _ = bytes.Cut(raw, []byte("\n"))
	for len(raw) > 0 {
		header, rest, _ := bytes.Cut(raw, []byte("\n"))
		n := length(header)
		args, raw = append(args, string(rest[:n])), rest[n+2:]
	}
	if args == nil {
		return []string{""}
	}
	args[0] = strings.ToUpper(args[0])
	return args
}
