package upstream

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redsweep/redsweep/engine/redistest"
)

// listen returns the names as they are heard, and then why the tracker ended.
func listen(t *testing.T, url string) (tracker *Tracker, heard chan []string, ended chan error) {
	tracker, err := openNode(t, Config{URL: url}).Track(t.Context(), []string{""})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tracker.Close)
	heard, ended = make(chan []string, 10), make(chan error, 1)
	go func() { ended <- tracker.Listen(func(names []string) { heard <- names }) }()
	return tracker, heard, ended
}

// The proxy does what a server with io-threads does now and then.
func TestTheBarrierAllowsForAPongAheadOfAMessage(t *testing.T) {
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	tracker, heard, _ := listen(t, proxy.URL())
	const pong = "*2\r\n$4\r\npong\r\n$0\r\n\r\n"
	const message = "*3\r\n$7\r\nmessage\r\n$20\r\n" + invalidations + "\r\n*1\r\n$4\r\nlate\r\n"
	var pings atomic.Int64
	proxy.Intercept(func([]string) redistest.Verdict {
		if pings.Add(1) == 1 {
			return redistest.Reply(pong)
		}
		return redistest.Reply(message + pong)
	})
	if err := tracker.Barrier(); err != nil {
		t.Fatal(err)
	}
	if len(heard) == 0 || !slices.Equal(<-heard, []string{"late"}) {
		t.Fatal("the barrier was passed before the write was heard")
	}
}

// go-redis tells of the null only in the words of an error.
func TestAFlushEndsATracker(t *testing.T) {
	server := redistest.Start(t)
	tracker, _, ended := listen(t, server.URL())
	server.DB(1).FlushDB(t.Context())
	if err := tracker.Barrier(); !errors.Is(err, ErrFlushed) {
		t.Fatalf("the barrier gave %v", err)
	}
	if err := <-ended; !errors.Is(err, ErrFlushed) {
		t.Fatal(err)
	}
}
