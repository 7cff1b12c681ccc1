package command_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/redistest"
)

func TestCleanResendAfterAnUnreadAnswer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	redistest.Fill(t, server.Client, "k:", 10)
	s := startCleanSidecar(t, server.URL(), engine.Config{})
	conn, err := net.Dial("tcp", s.server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	const line = "CLEAN.RUN PREFIX k: DEL LIMIT 3"
	fmt.Fprint(conn, line+"\r\n")
	first := s.awaitState(engine.Limited)
	time.Sleep(100 * time.Millisecond) // the answer lies unread in the socket
	conn.Close()
	s.connect(redis.Options{}).expect(line, "job:"+first.ID)
	if n := server.Client.DBSize(t.Context()).Val(); n != 7 {
		t.Fatalf("%d keys are left", n)
	}
}
