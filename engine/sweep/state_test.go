package sweep

import (
	"slices"
	"testing"
)

func TestKeyStates(t *testing.T) {
	alone := keyEvent{conflict, 1}
	for name, test := range map[string]struct {
		events []keyEvent
		want   keyState
	}{
		"a wait changes nothing":          {[]keyEvent{{kind: needsWatch}, {kind: putOff}}, keyState{phase: watched}},
		"a conflict among many is no try": {[]keyEvent{{kind: needsWatch}, {conflict, 48}, {conflict, 12}}, keyState{phase: watched, company: 3}},
		"company never falls to none":     {[]keyEvent{{crowded, 2}, {kind: needsWatch}}, keyState{phase: watched, company: 1}},
		"the last try but one":            {slices.Repeat([]keyEvent{alone}, maxTries-1), keyState{tries: maxTries - 1}},
		"the last try":                    {append(slices.Repeat([]keyEvent{alone}, maxTries-1), keyEvent{kind: outdated}), keyState{phase: exhausted, tries: maxTries}},
		"a step frees the next":           {[]keyEvent{{needsWatch, 1}, {needsReading, 3}, alone, {kind: replyLost}, {kind: stepped}}, keyState{doubt: lostWrite}},
		"a lost step stays lost":          {[]keyEvent{{kind: stepReplyLost}, {kind: replyLost}, {kind: unreachable}, {kind: recalled}}, keyState{doubt: lostStep}},
		"parked":                          {[]keyEvent{{kind: needsWatch}, {kind: unreachable}}, keyState{phase: parked}},
		"a new rule starts clean":         {[]keyEvent{{needsWatch, 1}, alone, {kind: stepReplyLost}, {kind: nextRule}}, keyState{}},
	} {
		var got keyState
		for _, e := range test.events {
			got = got.after(e)
		}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

// Only a confirmed shard lets a job say done.
func TestShardStates(t *testing.T) {
	for name, test := range map[string]struct {
		events []shardEvent
		want   shardState
	}{
		"finished, and not looked at":    {[]shardEvent{finishedPasses}, swept},
		"finished, and then unchanged":   {[]shardEvent{finishedPasses, foundUnchanged}, confirmed},
		"a fault in mid-sweep":           {[]shardEvent{faulted, foundUnchanged}, sweeping},
		"a fault at the last look":       {[]shardEvent{finishedPasses, foundUnchanged, faulted, foundUnchanged}, swept},
		"and the round after it":         {[]shardEvent{finishedPasses, faulted, foundUnchanged, foundUnchanged}, confirmed},
		"changed after it was confirmed": {[]shardEvent{finishedPasses, foundUnchanged, startedOver}, sweeping},
		"replaced":                       {[]shardEvent{finishedPasses, faulted, replaced, foundUnchanged}, retired},
		"given up":                       {[]shardEvent{faulted, gaveUp, foundUnchanged}, failed},
	} {
		got := unbegun.after(startedOver)
		for _, e := range test.events {
			got = got.after(e)
		}
		if got != test.want {
			t.Errorf("%s: got the state %d, want %d", name, got, test.want)
		}
	}
}
