package command

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/ratelimit"
	"github.com/redsweep/redsweep/rules/text"
)

// RateRows are the counters and limits. The limiter may be nil if they are never run.
func RateRows(l *ratelimit.Limiter) []Row {
	r := &rates{limiter: l}
	key, limit, window := Value("key"), Value("limit"), Value("window")
	burst, count, period := Value("max_burst"), Value("count"), Value("period")
	algorithm := OneOf(Token("FIXED"), Token("SLIDING"), Token("LEAKY")).Optional()
	return []Row{{
		Name: "RATE.INCR", Summary: "Add to a counter that expires, and return the count.",
		Help: "The key is the caller's own, a plain integer. It is born with its expiry, so no crash leaves it to live for ever. " +
			"A counter that lost its TTL gets one back. A key that is no counter is left as it was.",
		Args: []Arg{key, window, Option("BY", "n").Optional(), Token("REFRESH").Optional()},
		Keywords: []Keyword{{"BY n", "Add n instead of 1."},
			{"REFRESH", "Start the window again at every hit, not only at the first."}},
		Examples: []string{"RATE.INCR views:home 1h", "RATE.INCR bytes:42 15m BY 512 REFRESH"},
		Arity:    -3, Access: []Access{AccessIncr}, Mode: Pipelined, Handler: r.incr,
	}, {
		Name: "RATE.LIMIT", Summary: "Ask whether a request is within a limit, and count it if so.",
		Help: "The reply has allowed, remaining, retry_after_ms, reset_after_ms and banned. A refusal uses no quota. " +
			"Each key, limit, window and algorithm has its own state upstream, which all sidecars share.",
		Args: []Arg{key, limit, window, algorithm, Option("COST", "n").Optional(), Option("BAN", "duration").Optional()},
		Keywords: []Keyword{{"FIXED", "The whole limit comes back a window after the first hit. This is the default."},
			{"SLIDING", "Each hit comes back a window after it was made. Takes no COST above 1."},
			{"LEAKY", "The limit comes back evenly over the window."},
			{"COST n", "Count this request as n, up to the limit. 0 gives the verdict that 1 would get, counts nothing and starts no ban."},
			{"BAN duration", "After a refusal, refuse every call that says BAN for this long."}},
		Examples: []string{"RATE.LIMIT api:42 100 1m LEAKY", "RATE.LIMIT code:5550100 2 5m SLIDING BAN 1h"},
		Arity:    -4, Access: []Access{AccessRate}, Mode: Pipelined, Handler: r.limit,
	}, {
		Name: "RATE.RESET", Summary: "Clear a limit and its ban.", Help: "The reply is 1 if there was anything to clear, and otherwise 0.",
		Args:     []Arg{key, OneOf(Block(limit, window, algorithm), Block(Token("THROTTLE"), burst, count, period))},
		Keywords: []Keyword{{"THROTTLE max_burst count period", "Clear the limit that CL.THROTTLE keeps for these arguments."}},
		Examples: []string{"RATE.RESET code:5550100 2 5m SLIDING", "RATE.RESET user:42 THROTTLE 15 30 60"},
		Arity:    -4, Access: []Access{AccessRate}, Handler: r.reset,
	}, {
		Name: "CL.THROTTLE", Summary: "Apply a LEAKY limit, with redis-cell's arguments and reply.",
		Help:     "The reply is limited (0 or 1), max_burst + 1, remaining, seconds to retry (-1 if allowed) and seconds until the limit is whole again.",
		Args:     []Arg{key, burst, count, period, Value("quantity").Optional()},
		Examples: []string{"CL.THROTTLE user:42 15 30 60"},
		Arity:    -5, MaxArity: 6, Access: []Access{AccessRate}, Mode: Pipelined, Handler: r.throttle,
	}}
}

type rates struct {
	limiter *ratelimit.Limiter
	last    atomic.Pointer[parsedWindow]
}

type parsedWindow struct {
	text   string
	window time.Duration
}

// window remembers its last answer, because parsing costs as much as the rest of RATE.INCR.
func (r *rates) window(name, written string) (time.Duration, error) {
	last := r.last.Load()
	if last != nil && last.text == written {
		return last.window, nil
	}
	window, err := text.ParseDuration(written)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	r.last.Store(&parsedWindow{written, window})
	return window, nil
}

func (r *rates) incr(c *Call) Reply {
	by, refresh := int64(1), false
	window, errWindow := r.window("window", c.Args[1])
	errOptions := eachOption(c.Args[2:], []string{"BY n", "REFRESH"}, func(keyword string, values []string) (err error) {
		if keyword == "BY" {
			by, err = wholeNumber(keyword, values[0], math.MinInt64, math.MaxInt64)
		}
		refresh = refresh || keyword == "REFRESH"
		return err
	})
	db, errDB := r.limiter.Database(c.Session.DB, c.Session.Selected)
	if err := cmp.Or(errWindow, errOptions, errDB); err != nil {
		return Usage(err)
	}
	count, err := r.limiter.Incr(db, c.Args[0], window, by, refresh)
	if err != nil {
		return Fail(err)
	}
	return Pending(func() Reply {
		n, err := count.Wait()
		return replyOr(err, Int(n))
	})
}

// limitCall is a parsed RATE.LIMIT or RATE.RESET.
type limitCall struct {
	limit ratelimit.Limit
	cost  int64
	ban   time.Duration
}

var limitOptions = []string{"FIXED", "SLIDING", "LEAKY", "COST n", "BAN duration"}

func (r *rates) parseLimit(c *Call, options []string) (limitCall, error) {
	n, errLimit := wholeNumber("limit", c.Args[1], 1, ratelimit.MaxLimit)
	window, errWindow := r.window("window", c.Args[2])
	db, errDB := r.limiter.Database(c.Session.DB, c.Session.Selected)
	call := limitCall{limit: ratelimit.Limit{DB: db, Key: c.Args[0], Limit: n, Window: window}, cost: 1}
	err := eachOption(c.Args[3:], options, func(keyword string, values []string) (err error) {
		switch {
		case keyword == "COST":
			call.cost, err = wholeNumber("COST, which cannot pass the limit", values[0], 0, n)
		case keyword == "BAN":
			call.ban, err = r.window(keyword, values[0])
		case call.limit.Algorithm != "":
			err = errors.New("choose one of FIXED, SLIDING and LEAKY")
		default:
			call.limit.Algorithm = ratelimit.Algorithm(strings.ToLower(keyword))
		}
		return err
	})
	call.limit.Algorithm = cmp.Or(call.limit.Algorithm, ratelimit.Fixed)
	if err == nil && call.limit.Algorithm == ratelimit.Sliding && call.cost > 1 {
		err = errors.New("SLIDING takes no COST above 1; use LEAKY or FIXED")
	}
	return call, cmp.Or(errLimit, errWindow, err, call.limit.Check(), errDB)
}

func (r *rates) limit(c *Call) Reply {
	call, err := r.parseLimit(c, limitOptions)
	if err != nil {
		return Usage(err)
	}
	if call.ban > 0 {
		// It takes several steps, and the client's next command must see them all.
		return verdictReply(r.limiter.TakeOrBan(call.limit, call.cost, call.ban))
	}
	wait := r.limiter.Take(call.limit, call.cost)
	return Pending(func() Reply { return verdictReply(wait()) })
}

func verdictReply(v ratelimit.Verdict, err error) Reply {
	return replyOr(err, Map(Field{"allowed", Bool(v.Allowed)}, Field{"remaining", Int(v.Remaining)},
		Field{"retry_after_ms", roundUp(v.RetryAfter, time.Millisecond)}, Field{"reset_after_ms", roundUp(v.ResetAfter, time.Millisecond)},
		Field{"banned", Bool(v.Banned)}))
}

func roundUp(d, unit time.Duration) Reply { return Int((d + unit - 1) / unit) }

func (r *rates) reset(c *Call) Reply {
	limit, err := r.parseReset(c)
	if err != nil {
		return Usage(err)
	}
	cleared, err := r.limiter.Reset(limit)
	return replyOr(err, Bool(cleared))
}

func (r *rates) parseReset(c *Call) (ratelimit.Limit, error) {
	if !strings.EqualFold(c.Args[1], "THROTTLE") {
		call, err := r.parseLimit(c, limitOptions[:3])
		return call.limit, err
	}
	if len(c.Args) != 5 {
		return ratelimit.Limit{}, errors.New("write RATE.RESET key THROTTLE max_burst count period")
	}
	return r.parseThrottle(c, c.Args[2:])
}

// parseThrottle reads the words max_burst, count and period.
func (r *rates) parseThrottle(c *Call, words []string) (ratelimit.Limit, error) {
	burst, errBurst := wholeNumber("max_burst", words[0], 0, ratelimit.MaxLimit-1)
	count, errCount := wholeNumber("count", words[1], 1, ratelimit.MaxLimit)
	period, errPeriod := r.window("period", words[2])
	db, errDB := r.limiter.Database(c.Session.DB, c.Session.Selected)
	if err := cmp.Or(errBurst, errCount, errPeriod, errDB); err != nil {
		return ratelimit.Limit{}, err
	}
	return ratelimit.Throttle(db, c.Args[0], burst, count, period)
}

func (r *rates) throttle(c *Call) Reply {
	limit, err := r.parseThrottle(c, c.Args[1:])
	quantity := int64(1)
	if err == nil && len(c.Args) == 5 {
		quantity, err = wholeNumber("quantity", c.Args[4], 0, math.MaxInt64)
	}
	if err != nil {
		return Usage(err)
	}
	// As in redis-cell, more than the bucket holds is limited, with no time at which to retry.
	hopeless := quantity > limit.Limit
	if hopeless {
		quantity = 0
	}
	wait := r.limiter.Take(limit, quantity)
	return Pending(func() Reply {
		v, err := wait()
		refused := quantity > 0 && !v.Allowed
		retry := Int(-1)
		if refused {
			retry = roundUp(v.RetryAfter, time.Second)
		}
		return replyOr(err, Array(Bool(hopeless || refused), Int(limit.Limit), Int(v.Remaining), retry, roundUp(v.ResetAfter, time.Second)))
	})
}
