// Package format reads settings and rules: redsweep's own file, redis-enforce-expire's YAML,
// scp-cleanRedis's JSON and scan-expire's variables. Every rule becomes the words of a command,
// so that package rules alone decides what is valid and what it means.
package format

import (
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// The limits on a file.
const (
	MaxBytes = 1 << 20
	MaxRules = 1000
)

// Server is the upstream that another tool's rule names. It is zero when the rule names none,
// and in redsweep's own files, whose upstream is a setting.
type Server struct {
	URL         string // redis://host:port or rediss://host:port, never with a password
	Password    string
	InsecureTLS bool
	ClientName  string
}

// Rule is a named rule that has passed its Check.
type Rule struct {
	rules.Named
	Server Server
	Legacy Legacy
}

// Legacy is what redis-enforce-expire's log line and crash_on_scan_error need. It is zero for other kinds.
type Legacy struct {
	Label            string // that tool's name[position/total]
	Concurrent       bool
	CrashOnScanError bool
	Batch, ScanCount int
	ScanMatch        string
	Default, Max     time.Duration // as written, without the jitter
}

// File is what a file says.
type File struct {
	// Given has the settings that the file set, decoded, in the shape that viper's MergeConfigMap takes.
	Given map[string]any
	// Implied has those that hold in the tool that the file was written for, unless something else is said.
	Implied map[string]any
	Protect rules.Globs
	Rules   []Rule
}

// Options are what Read needs from its caller.
type Options struct {
	Getenv        func(string) (string, bool)
	Force         safeguard.Set
	CheckSchedule func(string) error
	CheckAccess   func(word string) error
}
