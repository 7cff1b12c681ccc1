// Package source supplies a sweep with names. Each source is one file, and the pipeline judges what any of them gives.
package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

// Source yields the names of one database on one primary. After an error, Next goes on from the same place.
type Source interface {
	Next(ctx context.Context) (Page, error)
	// Close lets go of connections and files until the next call of Next.
	Close()
}

// Page is names to judge, with what is known of them.
type Page struct {
	Names []string
	// Records has, in an undo, each name's record.
	Records []*Record
	// Kind, if not "", is the type of the names that Typed marks, or of all if that is nil.
	// Seen is when that was so, or zero if it was long ago.
	Kind  string
	Typed []bool
	Seen  time.Time
	Last  bool
	Work  Work
}

// Type is that of the name at a position, or "" if it is not known.
func (p *Page) Type(at int) string {
	if p.Typed != nil && !p.Typed[at] {
		return ""
	}
	return p.Kind
}

// Hints are what the workers of a pass have found out. A source may use them to save work.
type Hints struct {
	Watched atomic.Bool            // many keys need WATCH
	OneSlot atomic.Bool            // a command may name keys of one slot only
	Type    atomic.Pointer[string] // most keys need their type read, and have this one
}

// Work is what it took to find a page.
type Work struct {
	Found  int // names, with those that the page leaves out or holds back
	Absent int // names that were asked for, and do not exist
	Scans  int
	// Indexed means that the page came from the index.
	Indexed bool
	// For the progress: about how many keys were looked at, and how many more than was known there are in all.
	Visited, Discovered int
}

// pageBytes is about the most that a page's names take.
const pageBytes = 256 << 10

// ErrNoDatabase means that the server's databases end before this one.
var ErrNoDatabase = errors.New("no database")

// explain tells a missing database, and a fault that may pass, from a refusal of the command.
func explain(err error, command string, node *upstream.Node, db int) error {
	text := err.Error()
	switch {
	case upstream.Final(err):
		return err
	case db > 0 && (strings.Contains(text, "out of range") || strings.Contains(text, "cluster mode")):
		return fmt.Errorf("%s has %w %d: %w", node.Addr, ErrNoDatabase, db, err)
	case upstream.Passing(err):
		return fmt.Errorf("%s: %w", command, err)
	}
	return upstream.Finalf("%s refused %s: %w", node.Addr, command, err)
}
