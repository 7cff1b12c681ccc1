package upstream

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// refusal is a server's error in other words. Code knows it by its RedisError method.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Finalf is fmt.Errorf for a failure that no waiting and no new connection will mend.
func Finalf(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }

// Final reports whether Finalf made the error.
func Final(err error) bool {
	_, is := errors.AsType[finalError](err)
	return is
}

// Code is the first word of an error that the server sent, such as MOVED or OOM. Otherwise it is "".
func Code(err error) string {
	sent, is := errors.AsType[redis.Error](err)
	if !is || errors.Is(err, redis.Nil) {
		return ""
	}
	code, _, _ := strings.Cut(sent.Error(), " ")
	return code
}

// Broken reports whether err is a failure of the connection. The command may or may not have run.
func Broken(err error) bool {
	return err != nil && !errors.Is(err, redis.Nil) && Code(err) == ""
}

// Absent reports whether the server lacks the command, or denies it to our user whatever the key.
func Absent(err error) bool {
	if err == nil {
		return false
	}
	text := strings.ToLower(err.Error())
	return unknownCommand(err) || Code(err) == "NOPERM" && strings.Contains(text, "to run the")
}

func unknownCommand(err error) bool {
	if Code(err) != "ERR" {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "unknown") || strings.Contains(text, "not available")
}

// Passing reports whether a failure may pass by itself: the connection broke, or the server is not ready.
func Passing(err error) bool { return Broken(err) || Unready(err) }

// Unready reports whether the server refused the command for a reason that passes, as in a failover.
func Unready(err error) bool {
	switch Code(err) {
	case "LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "NOREPLICAS":
		return true
	}
	return false
}

// Redirected reports whether the key belongs, or is moving, to another node of the cluster.
func Redirected(err error) bool {
	code := Code(err)
	return code == "MOVED" || code == "ASK" || code == "TRYAGAIN"
}
