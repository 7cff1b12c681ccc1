package follow

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules"
)

// A hot key is known by its mark, and without that its application may lose a TTL that it sets in a second command.
func TestAFullBacklogStillNotesWritesToTheNamesThatItHas(t *testing.T) {
	request, err := rules.Parse(rules.Clean, strings.Fields("PREFIX c: DEL"), rules.Env{})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := request.Plan(rules.Site{}, rules.Env{})
	if err != nil {
		t.Fatal(err)
	}
	b := NewBacklog(nil, plan.Selector(), slog.Default())
	defer b.Close()
	hot := "c:hot" + strings.Repeat("x", 2000)
	b.heard([]string{hot})
	b.Take(-time.Hour)
	b.TakeGap()
	for i := 0; !b.TakeGap(); i++ {
		b.heard([]string{"c:" + strconv.Itoa(i) + strings.Repeat("x", 1000)})
	}
	if b.Pending(hot) {
		t.Fatal("it is pending before it is written again")
	}
	b.heard([]string{hot})
	if !b.Pending(hot) || b.TakeGap() {
		t.Fatal("its write was dropped")
	}
}
