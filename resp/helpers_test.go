package resp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/redcon"
	"go.uber.org/goleak"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/resp/command"
)

// patience bounds every wait. A passing test never uses it up.
const patience = 20 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var withPassword = command.UpstreamUsers("", "secret")

// fixture is a server whose stand-in commands tell the test what happened.
type fixture struct {
	*Server
	t *testing.T

	client atomic.Value // the context of the last T.MARK

	marks, started, waited, mostPending atomic.Int64
	blocked, cancelled, release         chan struct{}
}

func (f *fixture) rows() []command.Row {
	return []command.Row{
		{Name: "T.MARK", Handler: func(c *command.Call) command.Reply {
			f.client.Store(c.Context)
			return command.Int(f.marks.Add(1))
		}},
		{Name: "T.WORDS", Handler: func(c *command.Call) command.Reply { return command.Strings(c.Args) }},
		{Name: "T.BIG", Handler: big},
		{Name: "T.BIGJOB", Mode: command.Blocking, Handler: big},
		{Name: "T.PANIC", Handler: func(*command.Call) command.Reply { panic("boom") }},
		{Name: "T.WAITED", Handler: func(*command.Call) command.Reply { return command.Int(f.waited.Load()) }},
		{Name: "T.TREE", Handler: func(*command.Call) command.Reply {
			return command.Map(
				command.Field{Name: "z", Value: command.Array(command.Int(-7), command.Null(), command.Bulk("\xff\r\n"))},
				command.Field{Name: "a", Value: command.Array(command.Double(1.5), command.Double(math.Inf(-1)), command.Simple("x\r\ny"))},
			)
		}},
		{Name: "T.BLOCK", Mode: command.Blocking, Handler: func(c *command.Call) command.Reply {
			f.blocked <- struct{}{}
			select {
			case <-f.release:
				return command.Simple("released")
			case <-c.Context.Done():
				f.cancelled <- struct{}{}
				return command.Fail(c.Context.Err())
			}
		}},
		// T.LATER replies with its argument and how many had started when it was waited for.
		{Name: "T.LATER", Arity: 2, Mode: command.Pipelined, Handler: func(c *command.Call) command.Reply {
			f.mostPending.Store(max(f.mostPending.Load(), f.started.Add(1)-f.waited.Load()))
			return command.Pending(func() command.Reply {
				f.waited.Add(1)
				if c.Args[0] == "panic" {
					panic("boom")
				}
				return command.Array(command.Simple(c.Args[0]), command.Int(f.started.Load()))
			})
		}},
	}
}

// big replies with as many megabytes as it has arguments.
func big(c *command.Call) command.Reply {
	return command.Strings(slices.Repeat([]string{megabyte}, len(c.Args)))
}

var megabyte = strings.Repeat("x", 1<<20)

func tryServe(t *testing.T, address string, users []command.User, options Options) (*fixture, error) {
	t.Helper()
	f := &fixture{t: t, blocked: make(chan struct{}, 8), cancelled: make(chan struct{}, 8), release: make(chan struct{}, 8)}
	table, err := command.NewTable(users, f.rows())
	check(t, err)
	table.Log = slog.New(slog.DiscardHandler)
	if f.Server, err = Listen(address, table, options); err == nil {
		t.Cleanup(func() {
			check(t, f.shutdown())
			for _, pool := range []*budget.Pool{f.commands, f.ahead, f.replies} {
				if used, waiting := pool.Usage(); used != 0 || waiting != 0 {
					t.Errorf("with no client left, %d bytes are held and %d wait", used, waiting)
				}
			}
		})
	}
	return f, err
}

func serve(t *testing.T, users []command.User, options Options) *fixture {
	t.Helper()
	f, err := tryServe(t, "127.0.0.1:0", users, options)
	check(t, err)
	return f
}

func (f *fixture) shutdown() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return f.Shutdown(ctx)
}

func (f *fixture) await(event chan struct{}) {
	f.t.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		f.t.Fatal("the handler did not get there")
	}
}

func (f *fixture) awaitClients(n int) {
	f.t.Helper()
	redistest.Eventually(f.t, fmt.Sprint(n, " clients are connected"), func() bool { return int(f.clients.Load()) == n })
}

func (f *fixture) wantNoMarks() {
	f.t.Helper()
	if got := f.marks.Load(); got != 0 {
		f.t.Fatalf("T.MARK ran %d times", got)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// peer is a client that sends and expects exact bytes.
type peer struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (f *fixture) dial() *peer {
	f.t.Helper()
	conn, err := net.Dial(f.Addr().Network(), f.Addr().String())
	check(f.t, err)
	return f.peer(conn)
}

func (f *fixture) peer(conn net.Conn) *peer {
	f.t.Cleanup(func() { conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(patience)))
	return &peer{conn, f.t, bufio.NewReader(conn)}
}

func (p *peer) send(text string) *peer {
	p.t.Helper()
	_, err := io.WriteString(p.Conn, text)
	check(p.t, err)
	return p
}

// pour sends in the background, for a server that may stop reading.
func (p *peer) pour(text string) *peer {
	go func() { _, _ = io.WriteString(p.Conn, text) }()
	return p
}

func (p *peer) want(text string) *peer {
	p.t.Helper()
	got := make([]byte, len(text))
	if n, err := io.ReadFull(p.in, got); err != nil || string(got) != text {
		p.t.Fatalf("got %.200q (%v), want %.200q", got[:n], err, text)
	}
	return p
}

// wantLine reads a line that starts with prefix.
func (p *peer) wantLine(prefix string) *peer {
	p.t.Helper()
	if line, err := p.in.ReadString('\n'); err != nil || !strings.HasPrefix(line, prefix) {
		p.t.Fatalf("got %.200q (%v), want a line that starts %q", line, err, prefix)
	}
	return p
}

func (p *peer) wantClosed() {
	p.t.Helper()
	rest, err := io.ReadAll(p.in)
	if timeout, ok := errors.AsType[net.Error](err); len(rest) > 0 || ok && timeout.Timeout() {
		p.t.Fatalf("got %.200q (%v), want the connection closed", rest, err)
	}
	p.Close()
}

func frame(words ...string) string {
	b := redcon.AppendArray(nil, len(words))
	for _, word := range words {
		b = redcon.AppendBulkString(b, word)
	}
	return string(b)
}
