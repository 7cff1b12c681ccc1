package upstream

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/rules/fact"
)

var errProtocol = errors.New("the reply is not what a Redis server sends")

// Value is one reply. All text has the Kind '$', a status too.
type Value = fact.Reply

// command keeps its error from go-redis, which would drop a connection whose first reply is
// READONLY, and when a connection fails would also fail the commands that were answered already.
type command struct {
	redis.Cmd
	settled bool
	err     error
}

func (c *command) SetErr(err error) {
	if !c.settled {
		c.settled, c.err = true, err
	}
}

func (c *command) reply() any {
	switch {
	case c.err == nil:
		return c.Val()
	case errors.Is(c.err, redis.Nil):
		return nil
	}
	return c.err
}

// convert overwrites v and reuses its Items. It returns how many bytes of text the reply holds.
func convert(v *Value, reply any) (bytes int) {
	*v = Value{Items: v.Items[:0]}
	switch reply := reply.(type) {
	case string:
		v.Kind, v.Text = '$', reply
		return len(reply)
	case int64:
		v.Kind, v.Int = ':', reply
	case nil:
		v.Kind, v.Null = '$', true
	case []any:
		v.Kind, v.Items = '*', slices.Grow(v.Items, len(reply))[:len(reply)]
		for i, item := range reply {
			bytes += convert(&v.Items[i], item)
		}
	case error:
		v.Kind, v.Err = '-', reply
		if cause, ok := strings.CutPrefix(reply.Error(), "EXECABORT Transaction discarded because of: "); ok {
			v.Err = refusal(cause)
		}
	default:
		v.Err = errProtocol
	}
	return bytes
}

// FirstError is the error of the first reply that has one.
func FirstError(replies []Value) error {
	for i := range replies {
		if err := replies[i].Err; err != nil {
			return err
		}
	}
	return nil
}

// Time reads the reply to TIME.
func Time(reply *Value) (time.Time, error) {
	if reply.Err != nil || len(reply.Items) != 2 {
		return time.Time{}, cmp.Or(reply.Err, errProtocol)
	}
	seconds, errSeconds := strconv.ParseInt(reply.Items[0].Text, 10, 64)
	micros, errMicros := strconv.ParseInt(reply.Items[1].Text, 10, 64)
	if errSeconds != nil || errMicros != nil {
		return time.Time{}, errProtocol
	}
	return time.Unix(seconds, 1000*micros), nil
}
