package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/format"
	"github.com/redsweep/redsweep/rules/text"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

const (
	defaultUpstream = "redis://127.0.0.1:6379"
	defaultListen   = "127.0.0.1:6390"
)

// config is the settings of every layer, checked, with the rules of the files.
type config struct {
	format.Settings
	files   []string // those read, source.file first
	rules   []format.Rule
	protect rules.Globs
	// server is the one that the rules name, if any, after loadForOneServer.
	server format.Server
	// upstreamFlag means that --upstream was given.
	upstreamFlag bool
}

// source says where the settings are. It can be read again, for a reload.
type source struct {
	flags *pflag.FlagSet
	// file, if set, has the only rules. The other files still give settings.
	file string
}

func (s source) load() (*config, error) {
	v, err := s.layers()
	if err != nil {
		return nil, err
	}
	c := &config{upstreamFlag: s.flags.Changed("upstream")}
	if c.protect, err = protectVariable(); err != nil {
		return nil, err
	}
	if err := s.readFiles(v, c); err != nil {
		return nil, err
	}
	if c.Settings, err = format.Resolve(v.Get); err != nil {
		return nil, err
	}
	if c.UpstreamPassword != "" && c.PasswordFile != "" {
		return nil, errors.New("upstream_password and upstream_password_file are both set; keep one of them")
	}
	// A password inside the URL outranks an upstream_password, or a file, of a lower layer.
	passwordVariable := os.Getenv(variable("upstream_password")) != "" || os.Getenv(variable("upstream_password_file")) != ""
	if (c.upstreamFlag || os.Getenv(variable("upstream")) != "" && !passwordVariable) && urlPassword(c.Upstream) != "" {
		c.UpstreamPassword, c.PasswordFile = "", ""
	}
	return c, nil
}

// layers binds each setting to its flag and its variable.
func (s source) layers() (*viper.Viper, error) {
	v := viper.New()
	v.SetDefault("listen", defaultListen)
	v.SetDefault("state_dir", defaultStateDir())
	known := []string{variable("protect")}
	for _, key := range append(format.SettingKeys(), "config", "rules") {
		known = append(known, variable(key))
		v.MustBindEnv(key, variable(key))
		flag := s.flags.Lookup(strings.ReplaceAll(key, "_", "-"))
		if flag == nil || !flag.Changed {
			continue
		}
		if key == "index" {
			prefixes, err := indexFlag(s.flags)
			if err != nil {
				return nil, err
			}
			v.Set(key, prefixes)
			continue
		}
		if flag.Value.String() == "" {
			return nil, fmt.Errorf("--%s is empty", flag.Name)
		}
		v.Set(key, flag.Value.String())
	}
	url, isSet := os.LookupEnv(variable("upstream"))
	if isSet && url == "" && !s.flags.Changed("upstream") {
		return nil, fmt.Errorf("%s is empty; give it a URL, or unset it to use the default", variable("upstream"))
	}
	return v, checkVariables(known)
}

func indexFlag(flags *pflag.FlagSet) (rules.Prefixes, error) {
	var prefixes []string
	for _, pattern := range flags.Lookup("index").Value.(pflag.SliceValue).GetSlice() {
		prefix, err := rules.ParsePrefix(pattern)
		if err != nil {
			return nil, fmt.Errorf("--index: %w", err)
		}
		prefixes = append(prefixes, prefix)
	}
	return rules.NewPrefixes(prefixes), nil
}

// readFiles adds the files' settings to v as its lowest layer, and their rules and protect patterns to c.
func (s source) readFiles(v *viper.Viper, c *config) error {
	options := format.Options{Getenv: os.LookupEnv, CheckSchedule: checkSchedule, CheckAccess: command.CheckAccess}
	var lifts []string
	forced, _ := s.flags.GetStringSlice("force") // serve has no such flag
	for _, word := range forced {
		force, err := rules.ParseForce(word)
		if err != nil {
			return fmt.Errorf("--force: %w", err)
		}
		options.Force |= force
		lifts = append(lifts, "FORCE", strings.ToUpper(word))
	}
	given := map[string]any{}
	for _, path := range []string{s.file, v.GetString("config"), v.GetString("rules")} {
		if path == "" || slices.Contains(c.files, path) {
			continue
		}
		c.files = append(c.files, path)
		file, err := format.Read(path, options)
		if err != nil {
			return err
		}
		c.protect = append(c.protect, file.Protect...)
		for key, value := range file.Implied {
			v.SetDefault(key, value)
		}
		for key, value := range file.Given {
			if earlier, twice := given[key]; twice && !reflect.DeepEqual(earlier, value) {
				return fmt.Errorf("%s and %s set %s differently; keep it in one of them", c.files[0], path, key)
			}
			given[key] = value
		}
		if s.file != "" && s.file != path {
			continue
		}
		for _, r := range file.Rules {
			if slices.ContainsFunc(c.rules, func(other format.Rule) bool { return other.Name == r.Name }) {
				return fmt.Errorf("both files have a rule named %s; rename one", text.Brief(r.Name))
			}
			r.Words = slices.Concat(r.Words, lifts)
			c.rules = append(c.rules, r)
		}
	}
	return v.MergeConfigMap(given)
}

// ruleset is what the engine takes from the settings, with the given rules.
func (c *config) ruleset(chosen []format.Rule) engine.Ruleset {
	set := engine.Ruleset{Protect: c.protect, Location: c.Timezone, Index: c.Index, IndexMemory: c.IndexMemory}
	for _, r := range chosen {
		set.Named = append(set.Named, r.Named)
	}
	return set
}

func checkSchedule(text string) error {
	_, err := engine.ParseSchedule(text, nil)
	return err
}

// defaultStateDir is "" for a user with no home, who must then name a folder to use BACKUP.
func defaultStateDir() string {
	if base := os.Getenv("XDG_STATE_HOME"); base != "" {
		return filepath.Join(base, "redsweep")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "redsweep")
	}
	return ""
}
