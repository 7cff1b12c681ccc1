package resp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestRepliesInBothProtocols(t *testing.T) {
	t.Parallel()
	const two = "*4\r\n$1\r\nz\r\n*3\r\n:-7\r\n$-1\r\n$3\r\n\xff\r\n\r\n$1\r\na\r\n*3\r\n$3\r\n1.5\r\n$4\r\n-inf\r\n+x  y\r\n"
	const three = "%2\r\n$1\r\nz\r\n*3\r\n:-7\r\n_\r\n$3\r\n\xff\r\n\r\n$1\r\na\r\n*3\r\n,1.5\r\n,-inf\r\n+x  y\r\n"
	const hello = "%7\r\n$6\r\nserver\r\n$8\r\nredsweep\r\n$7\r\nversion\r\n$5\r\n7.0.0\r\n$5\r\nproto\r\n:3\r\n$2\r\nid\r\n:1\r\n" +
		"$4\r\nmode\r\n$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n$7\r\nmodules\r\n*0\r\n"
	serve(t, nil, Options{}).dial().send("T.TREE\r\nHELLO 3\r\nT.TREE\r\n").want(two + hello + three)
}

func TestGoRedisConnects(t *testing.T) {
	t.Parallel()
	f := serve(t, withPassword, Options{})
	for _, protocol := range []int{2, 3} {
		client := redis.NewClient(&redis.Options{
			Addr: f.Addr().String(), Password: "secret", DB: 3, ClientName: "app", Protocol: protocol, ReadTimeout: patience,
		})
		defer client.Close()
		if name, err := client.ClientGetName(t.Context()).Result(); name != "app" {
			t.Fatalf("RESP%d: name %q, %v", protocol, name, err)
		}
		commands, err := client.Command(t.Context()).Result()
		if err != nil || commands["t.later"].Arity != 2 {
			t.Fatalf("RESP%d: COMMAND gave %v, %v", protocol, commands, err)
		}
	}
}

func TestInlineCommandsReadAsInRedisCLI(t *testing.T) {
	t.Parallel()
	serve(t, nil, Options{}).dial().send("\r\n*0\r\n" + `t.words 'a\*' "b\x00 c" ''` + "\n").want(frame(`a\*`, "b\x00 c", ""))
}

func TestBadFramingEndsOnlyThatClient(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	const malformed, large = "-ERR Protocol error: expected", "-ERR Protocol error: a command may have up to"
	for input, want := range map[string]string{
		"*1\r\n$9223372036854775807\r\n":              large,
		"*9223372036854775807\r\n":                    large,
		fmt.Sprintf("*%d\r\n", maxCommandWords+1):     large,
		fmt.Sprintf("*1\r\n$%d\r\n", maxCommandBytes): large,
		"*1\r\n$99999999999999999999\r\n":             malformed,
		"*1\r\n$-5\r\n":                               malformed,
		"*-1\r\n":                                     malformed,
		"*1\n":                                        malformed,
		"*1\r\n\n":                                    malformed,
		"*1\r\n:4\r\n":                                malformed,
		"*1\r\n$4\r\nPINGxx":                          malformed,
		"ECHO 'open\r\n":                              "-ERR Protocol error: unbalanced",
		strings.Repeat("x", bufferBytes):              "-ERR Protocol error: an inline",
		frame("ECHO", strings.Repeat("x", 2<<20)):     large,
		frame(slices.Repeat([]string{strings.Repeat("x", 1000)}, 1100)...): large,
	} {
		f.dial().pour("PING\r\n" + input + "T.MARK\r\n").want("+PONG\r\n").wantLine(want).wantClosed()
	}
	f.wantNoMarks()
}

func TestCommandsRightAtTheLimits(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	text := strings.Repeat("x", maxCommandBytes-len("*2\r\n$6\r\nT.MARK\r\n$1234567\r\n\r\n"))
	words := slices.Repeat([]string{"T.MARK"}, maxCommandWords)
	f.dial().send(frame("T.MARK", text) + frame(words...)).want(":1\r\n:2\r\n").
		pour(frame("T.MARK", text+"x")).wantLine("-ERR Protocol error").wantClosed()
}

func TestLimitsBeforeAuth(t *testing.T) {
	t.Parallel()
	f := serve(t, withPassword, Options{})
	large := frame("T.MARK", strings.Repeat("x", maxLoginBytes))
	const tight = "-NOAUTH Authentication required. Until then"
	f.dial().send("T.MARK\r\n").want("-NOAUTH Authentication required.\r\n").pour(large).wantLine(tight).wantClosed()
	f.dial().send(strings.Repeat("a ", maxLoginWords+1) + "\r\n").wantLine(tight).wantClosed()
	f.dial().pour("AUTH wrong\r\n" + large).wantLine("-WRONGPASS").wantLine(tight).wantClosed()
	f.dial().send("AUTH secret\r\n" + large).want("+OK\r\n:1\r\n")
}

func TestDeadlineToAuthenticate(t *testing.T) {
	t.Parallel()
	f := serve(t, withPassword, Options{authTimeout: 2 * time.Second})
	known := f.dial().send("AUTH secret\r\n").want("+OK\r\n")
	// A refused blocking command must not clear the deadline.
	f.dial().send("T.BLOCK\r\n").wantLine("-NOAUTH").wantLine("-NOAUTH Authentication required within 2s").wantClosed()
	known.send("PING\r\n").want("+PONG\r\n")
}

func TestNothingRunsAfterQuitOrHTTP(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	f.dial().send("QUIT\r\nT.MARK\r\n").want("+OK\r\n").wantClosed()
	f.dial().send("POST / HTTP/1.1\r\n\r\nT.MARK\r\n").wantClosed()
	f.dial().send("PUT / HTTP/1.1\r\nhost: example\r\n\r\nT.MARK\r\n").wantLine("-ERR unknown command").wantClosed()
	f.awaitClients(0)
	f.wantNoMarks()
}

func TestNothingRunsInATransaction(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	const refused = "redsweep has no transactions"
	f.dial().send("multi\r\nT.MARK\r\nT.BLOCK\r\nT.LATER a\r\nEXEC\r\nPING\r\nMULTI\r\nT.MARK\r\nDISCARD\r\nPING\r\nMULTI\r\nQUIT\r\n").
		want("+OK\r\n").wantLine("-ERR " + refused).wantLine("-ERR " + refused).wantLine("-ERR " + refused).
		wantLine("-EXECABORT " + refused).want("+PONG\r\n").
		want("+OK\r\n").wantLine("-ERR " + refused).want("+OK\r\n+PONG\r\n+OK\r\n+OK\r\n").wantClosed()
	client := redis.NewClient(&redis.Options{Addr: f.Addr().String(), ReadTimeout: patience})
	defer client.Close()
	_, err := client.TxPipelined(t.Context(), func(p redis.Pipeliner) error { return p.Do(t.Context(), "T.MARK").Err() })
	if err == nil || !strings.Contains(err.Error(), refused) {
		t.Errorf("go-redis got %v", err)
	}
	f.wantNoMarks()
}

func TestAPanicCostsOneCommand(t *testing.T) {
	t.Parallel()
	serve(t, nil, Options{}).dial().send("T.PANIC\r\nT.LATER panic\r\nPING\r\n").
		wantLine("-ERR internal error in T.PANIC").wantLine("-ERR internal error in T.LATER").want("+PONG\r\n")
}

func TestPipelinedCommandsStartTogetherAndAnswerInOrder(t *testing.T) {
	t.Parallel()
	serve(t, nil, Options{}).dial().send("T.LATER a\r\nT.LATER\r\nT.LATER b\r\nT.WAITED\r\nT.LATER c\r\nQUIT\r\n").
		want("*2\r\n+a\r\n:2\r\n").wantLine("-ERR wrong number").want("*2\r\n+b\r\n:2\r\n").
		want(":2\r\n").want("*2\r\n+c\r\n:3\r\n").want("+OK\r\n")
}

func TestPendingRepliesAreBounded(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	var pipeline strings.Builder
	const n = 20 * maxPending
	for i := range n {
		fmt.Fprintf(&pipeline, "T.LATER %d\r\n", i)
	}
	p := f.dial().pour(pipeline.String())
	for i := range n {
		p.want(fmt.Sprintf("*2\r\n+%d\r\n", i)).wantLine(":")
	}
	if most := f.mostPending.Load(); most != maxPending {
		t.Fatalf("%d commands were under way at once, want %d", most, maxPending)
	}
}

func TestHalfACommandHoldsNoReplyBack(t *testing.T) {
	t.Parallel()
	serve(t, nil, Options{}).dial().send("T.LATER a\r\n*1\r\n$4\r\nPI").want("*2\r\n+a\r\n:1\r\n").send("NG\r\n").want("+PONG\r\n")
}

func TestBlockingFlushesEarlierRepliesAndKeepsLaterCommands(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	p := f.dial().send("T.LATER a\r\nT.BLOCK\r\nT.MARK\r\n").want("*2\r\n+a\r\n:1\r\n")
	f.await(f.blocked)
	half := frame("T.MARK", strings.Repeat("x", maxReadAhead*2/3))
	p.pour("T.BLOCK\r\n" + half + half + "T.MARK\r\n")
	f.wantNoMarks()
	f.release <- struct{}{}
	p.want("+released\r\n:1\r\n")
	f.release <- struct{}{}
	p.want("+released\r\n:2\r\n:3\r\n:4\r\n")
}

func TestDisconnectEndsABlockedCall(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	for _, behind := range []int{0, 1, 20_000} {
		p := f.dial().send("T.BLOCK\r\nT.MARK\r\n")
		f.await(f.blocked)
		p.send(strings.Repeat("T.MARK\r\n", behind)).Close()
		f.await(f.cancelled)
		f.awaitClients(0)
	}
	f.wantNoMarks()
}

func TestAClientThatOnlyStopsSendingGetsItsReplies(t *testing.T) {
	t.Parallel()
	p := serve(t, nil, Options{}).dial().send("PING\r\nT.LATER a\r\n")
	check(t, p.Conn.(*net.TCPConn).CloseWrite())
	p.want("+PONG\r\n*2\r\n+a\r\n:1\r\n").wantClosed()
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{writeTimeout: 100 * time.Millisecond})
	p, echo := f.dial(), frame("ECHO", strings.Repeat("x", 64<<10))
	var err error
	for err == nil {
		_, err = io.WriteString(p.Conn, echo)
	}
	if os.IsTimeout(err) {
		t.Fatal("the server kept the connection")
	}
	f.awaitClients(0)
}

func TestTheContextSaysHowTheClientWent(t *testing.T) {
	t.Parallel()
	f := serve(t, nil, Options{})
	for linger, want := range map[int]error{0: syscall.ECONNRESET, -1: io.EOF} {
		p := f.dial().send("T.MARK\r\n").wantLine(":")
		check(t, p.Conn.(*net.TCPConn).SetLinger(linger))
		p.Close()
		f.awaitClients(0)
		if cause := context.Cause(f.client.Load().(context.Context)); !errors.Is(cause, want) {
			t.Errorf("the cause is %v, want %v", cause, want)
		}
	}
}

func TestCommandsOfEverySizeKeepTheirOrder(t *testing.T) {
	t.Parallel()
	var sent, want strings.Builder
	for _, size := range []int{0, 1 << 10, chunkBytes, bufferBytes, 3 * bufferBytes} {
		for n := max(size-40, 0); n < size+5; n++ {
			text := strings.Repeat("x", n)
			sent.WriteString(frame("T.WORDS", text) + "\r\nT.WORDS inline\r\n" + frame("T.WORDS", "", "a"))
			want.WriteString(frame(text) + frame("inline") + frame("", "a"))
		}
	}
	serve(t, nil, Options{}).dial().pour(sent.String()).want(want.String()).send(standIn).wantLine("-ERR unknown command")
}

func TestARefusalArrivesAfterALongSilence(t *testing.T) {
	t.Parallel()
	const timeout = 500 * time.Millisecond
	p := serve(t, nil, Options{writeTimeout: timeout}).dial().send("PING\r\n").want("+PONG\r\n")
	time.Sleep(timeout)
	p.send("*-1\r\n").wantLine("-ERR Protocol error")
}
