package keylist

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	banner = "# A redsweep plan. Delete the line of any key that must stay as it is, and give the file to redsweep apply."
	// sortedBytes of lines are sorted together.
	sortedBytes   = 2 << 20
	shownElements = 5
)

// Draft is a plan in the making. Nothing has its name until Save.
type Draft struct {
	Head Head

	path  string
	mu    sync.Mutex
	lines *Spool
	err   error // the first of Add
}

// NewDraft finds out, before the dry run, whether the plan can be saved. The caller closes it.
func NewDraft(path string) (*Draft, error) {
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	lines, err := newSpool(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("its folder cannot be written: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return &Draft{path: path, lines: lines}, nil
}

// checkReplaceable keeps a slip on the command line from costing a list or a rule file.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a plain file")
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var old planReader
	_ = eachName(file, old.line, func(string) error { return io.EOF }) // the head tells enough
	if old.head.Command.Form == 0 {
		return errors.New("it exists and is not a plan, so it is not replaced")
	}
	return nil
}

// Close drops what has not been saved.
func (d *Draft) Close() { d.lines.Close() }

// Len is the number of keys in a plan that has been saved.
func (d *Draft) Len() int64 { return d.lines.Len() }

// Add is safe for concurrent use. Save reports its errors.
func (d *Draft) Add(change sweep.Change) {
	comments := make([]string, len(change.Effects))
	for i, effect := range change.Effects {
		comments[i] = describe(effect)
	}
	line := text.Quote(change.Name) + "  # " + strings.Join(comments, "; ")
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.err != nil:
	case len(line)+len("\r\n") > maxLine:
		d.err = fmt.Errorf("the name %s is too long: %w", text.Brief(change.Name), errLongLine)
	default:
		d.err = d.lines.add(change.Name, line)
	}
}

func describe(effect sweep.Effect) string {
	var comment string
	switch effect.Op {
	case action.OpUnlink:
		comment = "delete"
	case action.OpPersist:
		comment = "remove the TTL"
	case action.OpExpire, action.OpExpireAt:
		comment = "expire in " + text.FormatDuration(effect.TTL)
	default:
		comment = describeTrim(effect)
	}
	if effect.Rule != "" {
		return text.Brief(effect.Rule) + ": " + comment
	}
	return comment
}

func describeTrim(effect sweep.Effect) string {
	comment := "remove " + humanize.Comma(effect.Removed) + " element"
	if effect.Removed != 1 {
		comment += "s"
	}
	if effect.Empties {
		comment += ", and so the key"
	}
	shown := effect.Elements[:min(len(effect.Elements), shownElements)]
	if len(shown) == 0 {
		return comment
	}
	comment += ": " + text.Escape(strings.Join(shown, ", "))
	if int64(len(shown)) < effect.Removed {
		comment += ", ..."
	}
	return comment
}

// Save puts the whole plan in its place, or leaves that as it was.
func (d *Draft) Save() error {
	// SCAN may repeat a key, and a reviewer who deleted one of its lines would not have spared it.
	err := cmp.Or(d.err, d.lines.finish())
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(d.path), ".redsweep-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(d.write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), d.path)
}

func (d *Draft) write(file io.Writer) error {
	out := bufio.NewWriter(file)
	fmt.Fprintf(out, "%s\n%s%s\n", banner, d.Head.fields(), field("seal", d.Head.Seal()))
	var run []string
	var runStart int64
	for number := range d.lines.Pages() {
		lines, err := d.lines.Page(number)
		if err != nil {
			return err
		}
		run = append(run, lines...)
		end := d.lines.pages[number+1].offset
		if end-runStart < sortedBytes && number+1 < d.lines.Pages() {
			continue
		}
		slices.Sort(run)
		for _, line := range run {
			fmt.Fprintln(out, line)
		}
		run, runStart = run[:0], end
	}
	return out.Flush()
}
