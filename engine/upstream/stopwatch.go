package upstream

import (
	"net"
	"time"
)

// stopwatch times a round trip at the socket, which leaves out most of our own encoding and decoding.
type stopwatch struct {
	net.Conn
	firstWrite, lastRead time.Time
}

func (s *stopwatch) Write(p []byte) (int, error) {
	if s.firstWrite.IsZero() {
		s.firstWrite = time.Now()
	}
	return s.Conn.Write(p)
}

func (s *stopwatch) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.lastRead = time.Now()
	return n, err
}

// Took is how long the last round trip took, or 0 if nothing was sent or read.
func (c *Conn) Took() time.Duration {
	if c.watch.firstWrite.IsZero() {
		return 0
	}
	return max(0, c.watch.lastRead.Sub(c.watch.firstWrite))
}
