package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/redsweep/redsweep/rules/text"
)

// Schedule gives the first due time after another time.
type Schedule = cron.Schedule

// every counts from the Unix epoch, so that sidecars agree whenever they started.
type every time.Duration

func (d every) Next(after time.Time) time.Time {
	step := time.Duration(d).Milliseconds()
	return time.UnixMilli((after.UnixMilli()/step + 1) * step)
}

// wallClock is a cron line that names its hours. When the clocks change, the parser's own schedule
// passes over a time that is skipped and gives twice one that is repeated. Here each comes once.
type wallClock struct {
	inUTC Schedule // where clocks never change
	loc   *time.Location
}

func (s wallClock) Next(after time.Time) time.Time {
	const greatestChange = 2 * time.Hour
	_, offset := after.In(s.loc).Zone()
	shown := after.Add(time.Duration(offset)*time.Second - greatestChange).UTC()
	for {
		shown = s.inUTC.Next(shown)
		if shown.IsZero() {
			return shown
		}
		due := time.Date(shown.Year(), shown.Month(), shown.Day(), shown.Hour(), shown.Minute(), 0, 0, s.loc)
		if due.After(after) {
			return due
		}
	}
}

// ParseSchedule reads five cron fields or a word such as @daily, in loc (nil is UTC), or "@every duration".
func ParseSchedule(written string, loc *time.Location) (Schedule, error) {
	bad := func(err error) (Schedule, error) {
		return nil, fmt.Errorf(`schedule %s: %w; write five cron fields such as "0 3 * * *", or "@every 10m"`, text.Brief(written), err)
	}
	line := strings.TrimSpace(written)
	period, periodic := strings.CutPrefix(line, "@every")
	if periodic {
		d, err := text.ParseDuration(strings.TrimSpace(period))
		if err != nil {
			return bad(err)
		}
		if d < time.Second {
			return bad(errors.New("the shortest period is 1s"))
		}
		return every(d), nil
	}
	if strings.Contains(line, "=") {
		return bad(errors.New("the time zone comes from the timezone setting"))
	}
	schedule, err := cron.ParseStandard(line)
	if err != nil {
		return bad(err)
	}
	spec := schedule.(*cron.SpecSchedule)
	spec.Location = time.UTC
	if spec.Next(time.Now()).IsZero() {
		return bad(errors.New("that date never comes"))
	}
	const everyHour = 1<<24 - 1
	loc = cmp.Or(loc, time.UTC)
	if spec.Hour&everyHour != everyHour {
		return wallClock{spec, loc}, nil
	}
	spec.Location = loc // it goes on through a repeated hour
	return spec, nil
}
