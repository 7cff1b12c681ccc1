package redistest

import (
	"cmp"
	"os"
	"strconv"
)

// StartKvrocks starts $KVROCKS, or else kvrocks on PATH: a server that speaks Redis's protocol, and differs in much else.
func StartKvrocks(t T) *Server {
	t.Helper()
	return (&Server{t: t, kvrocks: true}).start()
}

func (s *Server) command() (program string, args []string) {
	if s.kvrocks {
		return cmp.Or(os.Getenv("KVROCKS"), "kvrocks"), []string{"--bind", host, "--dir", s.dir, "--port", strconv.Itoa(s.port), "--workers", "2"}
	}
	return binary(), s.args()
}
