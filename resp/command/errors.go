package command

import (
	"fmt"
	"regexp"

	"github.com/redsweep/redsweep/rules/text"
)

// maxErrorBytes keeps an error that quotes its input to a size that can be read.
const maxErrorBytes = 2000

// upstreamCode matches the code words on which clients re-send, redirect or
// log in again. Some look for them behind "ERR " too.
var upstreamCode = regexp.MustCompile(
	`^(ERR|LOADING|READONLY|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|MOVED|ASK|BUSY|NOREPLICAS|NOAUTH|NOPERM|WRONGPASS|WRONGTYPE|OOM|EXECABORT) `)

// Fail is the reply to a well-formed command that did not work.
func Fail(err error) Reply { return Failf("%v", err) }

// Failf is Fail with a formatted message, to which it adds the code word.
func Failf(format string, args ...any) Reply {
	message := fmt.Sprintf(format, args...)
	if upstreamCode.MatchString(message) {
		message = "upstream: " + message
	}
	return coded("ERR", message)
}

// replyOr is the reply, unless there is an error.
func replyOr(err error, reply Reply) Reply {
	if err != nil {
		return Fail(err)
	}
	return reply
}

// Usage is the reply to a command that was written wrongly.
func Usage(err error) Reply { return Usagef("%v", err) }

// Usagef is Usage with a formatted message.
func Usagef(format string, args ...any) Reply {
	r := Failf(format, args...)
	r.Usage = true
	return r
}

// Deniedf is the reply to a user who may not do what was asked.
func Deniedf(format string, args ...any) Reply {
	return coded("NOPERM", fmt.Sprintf(format, args...))
}

// coded makes an error of one printable line, whatever the message holds.
func coded(code, message string) Reply {
	line := code + " " + text.Escape(message[:min(len(message), maxErrorBytes)])
	return Reply{Kind: KindError, Text: text.Clip(line, maxErrorBytes)}
}
