package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const floorName = "floor"

// floor is the least work that a sweep can give the servers: one SCAN pass on
// each, and one command a key. In command, "key" stands for the key's name.
// UNLINK takes a whole page where the server allows that.
func floor(match, command string) contender {
	return contender{name: floorName, run: func(t *trial) {
		command := command
		if strings.HasSuffix(command, " NX") && t.client.Do(ctx, "PEXPIRE", "absent", 1, "NX").Err() != nil {
			command = strings.TrimSuffix(command, " NX") // Redis 6.2
		}
		t.timed(func() {
			t.onEachNode(func(addr string) { floorPass(addr, match, command, command == unlink && !t.cluster) })
		})
	}}
}

func (r *rig) onEachNode(work func(addr string)) {
	var g errgroup.Group
	for _, addr := range r.addrs {
		g.Go(func() error { return within(func(*scope) { work(addr) }) })
	}
	must(g.Wait())
}

// floorPass asks for the next page before it sends this page's commands, so
// the server always has work while the client reads.
func floorPass(addr, match, command string, wholePage bool) {
	w := dial(addr)
	defer w.Close()
	head, tail, _ := bytes.Cut(encode(strings.Fields(command)...), []byte("$3\r\nkey\r\n"))
	scan := func(cursor string) { got(w.Write(encode("SCAN", cursor, "MATCH", match, "COUNT", "300"))) }

	var page []byte
	unanswered := 0
	scan("0")
	for more := true; more; {
		w.count()
		cursor := string(bytes.Fields(w.appendBulk(nil))[1])
		n := w.count()
		commands := n
		page = page[:0]
		if wholePage && n > 0 {
			page, commands = fmt.Appendf(page, "*%d\r\n$6\r\nUNLINK\r\n", n+1), 1
		}
		for range n {
			if wholePage {
				page = w.appendBulk(page)
			} else {
				page = append(w.appendBulk(append(page, head...)), tail...)
			}
		}
		if more = cursor != "0"; more {
			scan(cursor)
		}
		w.skip(unanswered)
		if unanswered = commands; commands > 0 {
			got(w.Write(page))
		}
	}
	w.skip(unanswered)
}

// wire is a bare RESP2 connection.
type wire struct {
	net.Conn
	in *bufio.Reader
}

func dial(addr string) wire {
	conn := got(net.Dial("tcp", addr))
	return wire{conn, bufio.NewReaderSize(conn, 256<<10)}
}

func encode(args ...string) []byte {
	out := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return out
}

func (w wire) line() []byte {
	line := got(w.in.ReadSlice('\n'))
	if line[0] == '-' {
		must(fmt.Errorf("the server answered %q", line))
	}
	return line
}

// skip reads n replies of one line each.
func (w wire) skip(n int) {
	for range n {
		w.line()
	}
}

func (w wire) count() int {
	line := w.line()
	return got(strconv.Atoi(string(line[1 : len(line)-2])))
}

// appendBulk copies a bulk string with its framing. The benchmark's names hold no line breaks.
func (w wire) appendBulk(dst []byte) []byte {
	dst = append(dst, w.line()...)
	return append(dst, got(w.in.ReadSlice('\n'))...)
}
