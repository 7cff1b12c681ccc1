package command

import "strings"

// refuseTransaction answers from MULTI to EXEC or DISCARD as Redis does when it can queue
// none of the commands. An error to MULTI alone would not do: libraries send the whole
// transaction at once, so its commands would run while their caller was told that it failed.
func refuseTransaction(s *Session, name string) Reply {
	const why = "redsweep has no transactions, so nothing between MULTI and EXEC is run; send the commands without MULTI"
	switch strings.ToUpper(name) {
	case "MULTI":
		s.inTransaction = true
		return OK()
	case "DISCARD":
		s.inTransaction = false
		return OK()
	case "EXEC":
		s.inTransaction = false
		aborted := coded("EXECABORT", why)
		aborted.Usage = true
		return aborted
	}
	return Usagef(why)
}
