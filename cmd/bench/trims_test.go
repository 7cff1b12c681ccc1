package main

import (
	"strings"
	"testing"
)

func TestRecordedTrimsTellWorkFromNone(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{keys: 1000})
	idle := contender{name: "idle", run: func(t *trial) { t.timed(func() {}) }}
	for _, c := range recordedTrims(r.settings) {
		c.longWait = 0
		err := within(func(*scope) { r.try(c, idle) })
		if err == nil || !strings.Contains(err.Error(), "expected") {
			t.Errorf("%s: doing nothing gave %v", c.name, err)
		}
	}
}
