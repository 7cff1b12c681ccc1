package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/format"
	"github.com/redsweep/redsweep/rules/text"
)

var errFleet = errors.New("the file lists upstreams, which only run and check take; choose one of them with --upstream")

// settleFleet checks the upstreams setting. With --upstream it returns the settings of the one that is chosen.
func (c *config) settleFleet() (*config, error) {
	var addresses []string
	for i, url := range c.Upstreams {
		if _, err := upstream.Open(upstream.Config{URL: url}); err != nil {
			return nil, fmt.Errorf("upstreams, item %d: %w", i+1, err)
		}
		if slices.Contains(addresses, address(url)) {
			return nil, fmt.Errorf("upstreams lists %s twice; for several databases, give the rules a db", address(url))
		}
		addresses = append(addresses, address(url))
	}
	own := slices.IndexFunc(c.rules, func(r format.Rule) bool { return r.Server.URL != "" })
	chosen := slices.Index(addresses, address(c.Upstream))
	switch {
	case own >= 0:
		return nil, fmt.Errorf("rule %s names its own server, so it cannot go with upstreams", text.Brief(c.rules[own].Name))
	case c.Upstream == "":
		return c, nil
	case !c.upstreamFlag:
		return nil, fmt.Errorf("upstreams is set, and so is upstream or %s; keep one of them", variable("upstream"))
	case chosen < 0:
		return nil, fmt.Errorf("--upstream must be one of the file's upstreams: %s", strings.Join(addresses, ", "))
	case database(c.Upstream) != 0 && database(c.Upstream) != database(c.Upstreams[chosen]):
		return nil, fmt.Errorf("--upstream names another database than the file's upstreams do for %s", addresses[chosen])
	}
	return c.member(c.Upstreams[chosen]), nil
}

// member is the settings for one of the upstreams. A password in its URL outranks the one that they share.
func (c config) member(url string) *config {
	c.Upstream, c.Upstreams = url, nil
	if urlPassword(url) != "" {
		c.UpstreamPassword, c.PasswordFile = "", ""
	}
	return &c
}

// fleet has a group with every rule for each of the upstreams.
func (c *config) fleet() (groups []*group, err error) {
	for _, url := range c.Upstreams {
		g := &group{rules: c.rules, choice: []string{"--upstream", withoutLogin(url)}}
		g.sidecar, err = c.member(url).newSidecar(format.Server{}, c.rules, nil)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// withoutLogin is enough of a valid URL to choose it among the upstreams, and may be printed.
func withoutLogin(written string) string {
	if !strings.Contains(written, "://") {
		written = "redis://" + written
	}
	parsed, _ := url.Parse(written)
	query := parsed.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.HasPrefix(name, "sentinel_") })
	parsed.User, parsed.RawQuery = nil, query.Encode()
	return parsed.String()
}

// visits has, for each primary that a run has met, the upstream that led to it.
type visits map[string]*group

// note refuses a second way to the same primary, such as another node of one cluster. A rule that is not
// safe to repeat would be applied twice. A server that does not answer is left to fail in its job.
func (v visits) note(ctx context.Context, g *group) error {
	topology, err := g.up.Refresh(ctx)
	if err != nil {
		return nil //nolint:nilerr // the job says it better
	}
	for _, node := range topology.Primaries {
		info, _ := node.Look(ctx)
		id := cmp.Or(info.RunID, node.Addr)
		if earlier := v[id]; earlier != nil {
			return fmt.Errorf("%s leads to the same server as %s, so the rules were not run again; list only one of them", g.up, earlier.up)
		}
		v[id] = g
	}
	return nil
}

// printFleet has a row for each upstream. Those that were not reached have no outcome.
func printFleet(groups []*group, outcomes []outcome) {
	rows := [][]string{{"upstream", "state", "scanned", "matched", "changed", "skipped", "errors", "time", "job"}}
	for i, g := range groups {
		row := []string{printable(g.up.String()), "not run"}
		if i < len(outcomes) {
			job := outcomes[i].job
			row[1] = string(cmp.Or(job.State, engine.Failed))
			for _, n := range []int64{job.Scanned, job.Matched, job.Changed, job.Skipped, job.Errors} {
				row = append(row, humanize.Comma(n))
			}
			row = append(row, job.Elapsed.Truncate(time.Millisecond).String(), job.ID)
			if job.Dry {
				rows[0][4] = "would change"
			}
		}
		rows = append(rows, row)
	}
	fmt.Println()
	printColumns("", rows, 2, 3, 4, 5, 6, 7)
}
