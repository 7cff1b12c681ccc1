package keylist

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	version    = "1"
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
)

// Head is what a plan says before its keys.
type Head struct {
	Command  rules.Named   // with no name
	Rules    []rules.Named // that the command refers to
	Listed   bool          // the dry run took its names from a list
	Upstream sweep.Identity
	DB       int
	Now      time.Time // in the rules' time zone
}

// Env is what the command was read with.
func (h *Head) Env() rules.Env {
	return rules.Env{Now: h.Now, Location: h.Now.Location(), Listed: h.Listed}
}

// Seal is a digest of the head. It shows an edit, and names the plan however it is saved and whichever keys are left in it.
func (h *Head) Seal() string {
	sum := sha256.Sum256([]byte(h.fields()))
	return hex.EncodeToString(sum[:12])
}

// fields is the lines that the seal covers.
func (h *Head) fields() string {
	lines := field("plan", version) + field("command", h.Command.CommandWords()...)
	for _, r := range h.Rules {
		lines += field("rule", append([]string{r.Name}, r.CommandWords()...)...)
		lines += field("args", r.Args...)
	}
	if h.Listed {
		lines += field("source", "keys")
	}
	lines += field("upstream", h.Upstream.Addresses...)
	lines += field("ids", h.Upstream.IDs...)
	lines += field("database", strconv.Itoa(h.DB))
	return lines + field("time", h.Now.Format(timeLayout), h.Now.Location().String())
}

func field(name string, values ...string) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%-9s %s\n", name, text.Join(values))
}

var errEdited = errors.New("the head of the plan has been changed; only keys may be taken out, so restore it, or make a new plan")

// set reads a field other than the first and the last.
func (h *Head) set(name string, values []string) (err error) {
	switch {
	case name == "command":
		h.Command, err = rules.FromCommand(values)
	case name == "rule":
		var rule rules.Named
		rule, err = rules.FromCommand(values[1:])
		rule.Name = values[0]
		h.Rules = append(h.Rules, rule)
	case name == "args" && len(h.Rules) > 0:
		h.Rules[len(h.Rules)-1].Args = values
	case name == "source" && slices.Equal(values, []string{"keys"}):
		h.Listed = true
	case name == "upstream":
		h.Upstream.Addresses = values
	case name == "ids":
		h.Upstream.IDs = values
	case name == "database":
		h.DB, err = strconv.Atoi(strings.Join(values, " "))
	case name == "time" && len(values) == 2:
		h.Now, err = parseTime(values[0], values[1])
	default:
		err = errEdited
	}
	return err
}

func parseTime(written, zone string) (time.Time, error) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		return time.Time{}, fmt.Errorf("the time zone %s is not known", text.Brief(zone))
	}
	now, err := time.Parse(timeLayout, written)
	if err != nil {
		return now, errEdited
	}
	// The zone named Local is each machine's own.
	now = now.In(location)
	if now.Format(timeLayout) != written {
		return now, fmt.Errorf("the time zone %s is another here than where the plan was made; set TZ as it was there", text.Brief(zone))
	}
	return now, nil
}
