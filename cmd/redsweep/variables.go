package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

const variablePrefix = "REDSWEEP_"

// serviceLink matches the NAME=value that Kubernetes gives a pod for a Service named redsweep or redsweep-something.
// REDSWEEP_UPSTREAM_PORT=6380 is none: there the value would be a URL.
var serviceLink = regexp.MustCompile(`^REDSWEEP_(PORT=|(\w+_)?(` +
	`SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=))`)

func variable(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// checkVariables refuses any variable of ours that would be ignored.
func checkVariables(known []string) error {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		switch {
		case !strings.HasPrefix(name, variablePrefix), serviceLink.MatchString(entry):
		case name == variable("users"):
			return fmt.Errorf("%s: users are listed in the file, where a password may be ${VAR}", name)
		case name == variable("upstreams"):
			return fmt.Errorf("%s: upstreams are listed in the file, where a URL may be ${VAR}", name)
		case !slices.Contains(known, name):
			return text.Unknown("variable", name, known)
		}
	}
	return nil
}

// protectVariable refuses a list in another notation, which would be one pattern that protects nothing.
func protectVariable() (globs rules.Globs, err error) {
	for part := range strings.SplitSeq(os.Getenv(variable("protect")), ",") {
		pattern := strings.TrimSpace(part)
		if pattern == "" {
			continue
		}
		if strings.ContainsAny(pattern, " \t\n\"'") {
			return nil, fmt.Errorf("%s: separate patterns with commas; one with a space or a quote in it goes in the file", variable("protect"))
		}
		glob, err := rules.ParseGlob(pattern)
		if err != nil {
			return nil, fmt.Errorf("protect: %w", err)
		}
		globs = append(globs, glob)
	}
	return globs, nil
}
