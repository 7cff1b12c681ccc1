package action

import (
	"fmt"
	"testing"
	"time"
)

func TestAListsPageResumesAfterItsAnchor(t *testing.T) {
	at := position{length: 100, anchor: []uint64{7, 8}}
	for name, test := range map[string]struct {
		window []uint64
		length int64
		dry    bool
		want   string
	}{
		"unmoved":                     {[]uint64{5, 6, 7, 8, 9, 1}, 100, false, "4 true"},
		"popped":                      {[]uint64{7, 8, 9, 1, 2, 3}, 98, false, "2 true"},
		"pushed":                      {[]uint64{3, 4, 5, 6, 7, 8}, 102, false, "6 true"},
		"popped past the overlap":     {[]uint64{8, 9, 1, 2, 3, 4}, 97, false, "0 false"},
		"emptied":                     {nil, 0, false, "0 false"},
		"equal items":                 {[]uint64{7, 8, 7, 8, 7, 8}, 100, false, "0 true"},
		"equal items, in a dry run":   {[]uint64{7, 8, 7, 8, 7, 8}, 100, true, "4 true"},
		"equal items, and a few pops": {[]uint64{7, 8, 7, 8, 7, 8}, 96, true, "0 true"},
		"equal items, and many pops":  {[]uint64{7, 8, 7, 8, 7, 8}, 95, false, "0 false"},
	} {
		if got := fmt.Sprint(at.resume(test.window, 4, test.length, test.dry)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestSuspectsLeaveInOrderAndAStepCanBeDecidedAgain(t *testing.T) {
	all := suspects{}.with([]Element{{Name: "a"}, {Name: ""}, {Name: "ccc"}}, []uint32{1, 2, 3}, time.Second)
	all = all.with([]Element{{Name: "d"}}, []uint32{4}, 2*time.Second)
	for _, test := range []struct {
		left suspects
		want string
	}{
		{all.without(1), `["" "ccc"] [2 3] 1s 19`},
		{all.without(1).without(2), `["d"] [4] 2s 6`},
		{all, `["a" ""] [1 2] 1s 25`},
	} {
		names, marks := test.left.oldest(2)
		if got := fmt.Sprintf("%q %v %v %d", names, marks, test.left.due(), test.left.bytes); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}
