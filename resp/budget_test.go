package resp

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/engine/budget"
	"github.com/redsweep/redsweep/engine/redistest"
)

func (f *fixture) awaitPool(pool *budget.Pool, ok func(used, waiting int) bool) {
	f.t.Helper()
	redistest.Eventually(f.t, "the pool is as wanted", func() bool { return ok(pool.Usage()) })
}

func held(used, _ int) bool      { return used > 0 }
func queued(_, waiting int) bool { return waiting > 0 }
func idle(used, waiting int) bool {
	return used == 0 && waiting == 0
}

// exhaust takes the whole of a pool, as other clients would.
func exhaust(pool *budget.Pool) (release func()) {
	var shares []*budget.Share
	for s := pool.Share(0); s.Try(chunkBytes); s = pool.Share(0) {
		shares = append(shares, s)
	}
	return func() {
		for _, s := range shares {
			s.Release()
		}
	}
}

var largeCommand = frame("T.MARK", strings.Repeat("x", maxCommandBytes-100))

func TestLargeCommandsWaitForRoomWhileSmallOnesFlow(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	release := exhaust(f.commands)
	defer exhaust(f.ahead)()
	defer exhaust(f.replies)()
	var peers []*peer
	manyWords := frame(strings.Fields("T.MARK" + strings.Repeat(" a", 400))...)
	for _, text := range []string{largeCommand, largeCommand, largeCommand, largeCommand, largeCommand, manyWords} {
		peers = append(peers, f.dial().pour(text))
	}
	f.awaitPool(f.commands, func(_, waiting int) bool { return waiting == len(peers) })
	f.dial().send("PING\r\nT.LATER a\r\n").want("+PONG\r\n*2\r\n+a\r\n:1\r\n")
	f.wantNoMarks()
	release()
	for _, p := range peers {
		p.wantLine(":")
	}
	f.awaitPool(f.commands, idle)
}

func TestAWaitForRoomEnds(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{roomTimeout: 20 * time.Millisecond})
	defer exhaust(f.commands)()
	f.dial().pour("PING\r\n" + largeCommand[:maxCommandBytes/2]).want("+PONG\r\n").wantLine("-ERR the command was not run").wantClosed()
	defer exhaust(f.replies)()
	f.dial().send("T.BIGJOB 1\r\nPING\r\n").wantLine("-ERR the command ran, but").want("+PONG\r\n")
}

func TestAStalledCommandLosesItsRoom(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{sendTimeout: 50 * time.Millisecond})
	small := f.dial().send("*1\r\n$4\r\nPI")
	f.dial().pour(largeCommand[:maxCommandBytes/2]).wantLine("-ERR Protocol error: a large command must arrive within 50ms").wantClosed()
	f.awaitPool(f.commands, idle)
	small.send("NG\r\n").want("+PONG\r\n")
}

func TestABlockedCommandAndWhatIsBehindItAreCounted(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	p := f.dial().pour(frame("T.BLOCK", megabyte[:100_000]) + largeCommand)
	f.await(f.blocked)
	f.awaitPool(f.commands, held)
	f.awaitPool(f.ahead, func(used, _ int) bool { return used > maxCommandBytes/2 })
	f.release <- struct{}{}
	p.want("+released\r\n:1\r\n")
	f.awaitPool(f.commands, idle)
	f.awaitPool(f.ahead, idle)

	defer exhaust(f.ahead)()
	p.send("T.BLOCK\r\n")
	f.await(f.blocked)
	p.send("PING\r\n").Close()
	f.await(f.cancelled)
}

func TestWithoutRoomAPipelineGoesAFewAtATime(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	defer exhaust(f.ahead)()
	p := f.dial().send(strings.Repeat("T.LATER a\r\n", 100))
	for range 100 {
		p.want("*2\r\n+a\r\n").wantLine(":")
	}
	if most := f.mostPending.Load(); most > 4 {
		t.Fatalf("%d commands were under way at once", most)
	}
}

// hog asks for more than the sockets hold, and does not read it.
func (f *fixture) hog() *peer {
	p := f.dial()
	check(f.t, p.Conn.(*net.TCPConn).SetReadBuffer(64<<10))
	p.send("T.BIG" + strings.Repeat(" 1", 64) + "\r\n")
	f.awaitPool(f.replies, held)
	return p
}

func TestAReplyHoldsRoomUntilItIsTaken(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	hog := f.hog()
	f.dial().send("T.BIG 1 2\r\nPING\r\n").wantLine("-ERR the command ran, but").want("+PONG\r\n")
	f.dial().send(frame("T.WORDS", megabyte[:100_000])).want(frame(megabyte[:100_000]))
	job := f.dial().send("T.BIGJOB 1 2\r\n")
	f.awaitPool(f.replies, queued)
	hog.Close()
	job.want(frame(megabyte, megabyte))
	f.awaitPool(f.replies, idle)
}

func TestATrickleDoesNotRenewTheWriteDeadline(t *testing.T) {
	t.Parallel()
	ours, theirs := net.Pipe()
	f := serve(t, nil, Options{writeTimeout: 200 * time.Millisecond})
	c := f.wrap(ours, &f.clients)
	defer c.release()
	go func() {
		for {
			if _, err := io.CopyN(io.Discard, theirs, 1); err != nil {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
	for range 100 {
		if _, err := c.Write([]byte("x")); err != nil {
			return
		}
	}
	t.Fatal("one reply was let take five times the time-out")
}

func TestASilentClientThatLeavesAShortReplyIsDropped(t *testing.T) {
	t.Parallel()
	ours, theirs := net.Pipe()
	f := serve(t, nil, Options{writeTimeout: 20 * time.Millisecond})
	c := newClient(f.wrap(ours, &f.clients))
	defer c.finish()
	defer theirs.Close()
	defer time.AfterFunc(patience, func() { t.Error("the server went on reading"); theirs.Close() }).Stop()
	c.run([]string{"PING"})
	if _, err := c.conn.Read(make([]byte, chunkBytes)); err == nil {
		t.Fatal("the connection was kept")
	}
}
