package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/format"
)

const (
	defaultUpstream   = "redis://127.0.0.1:6379"
	defaultListen     = "127.0.0.1:6390"
	defaultBackupKeep = "7d"
	variablePrefix    = "REDSWEEP_"
)

// config is the settings of every layer, checked, with the rules of the files.
type config struct {
	format.Settings
	files    []string // those read, source.file first
	rules    []format.Rule
	protect  rules.Globs
	location *time.Location
	keep     time.Duration
	users    []command.User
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
	protect, err := protectVariable()
	if err != nil {
		return nil, err
	}
	options := format.Options{Getenv: os.LookupEnv, CheckSchedule: checkSchedule, CheckAccess: command.CheckAccess}
	var lifts []string
	forced, _ := s.flags.GetStringSlice("force") // serve has no such flag
	for _, word := range forced {
		force, err := rules.ParseForce(word)
		if err != nil {
			return nil, fmt.Errorf("--force: %w", err)
		}
		options.Force, lifts = options.Force|force, append(lifts, "FORCE", strings.ToUpper(word))
	}
	given := map[string]any{}
	for _, path := range []string{s.file, v.GetString("config"), v.GetString("rules")} {
		if path == "" || slices.Contains(c.files, path) {
			continue
		}
		c.files = append(c.files, path)
		file, err := format.Read(path, options)
		if err != nil {
			return nil, err
		}
		protect = append(protect, file.Settings.Protect...)
		delete(file.Given, "protect")
		for key, value := range file.Given {
			if file.Kind != format.Native { // what another tool implies gives way to what is said
				v.SetDefault(key, value)
				continue
			}
			if earlier, twice := given[key]; twice && !reflect.DeepEqual(earlier, value) {
				return nil, fmt.Errorf("%s and %s set %s differently; keep it in one of them", c.files[0], path, key)
			}
			given[key] = value
		}
		for _, r := range file.Rules {
			if s.file == "" || s.file == path {
				r.Words = slices.Concat(r.Words, lifts)
				c.rules = append(c.rules, r)
			}
		}
	}
	if err := errors.Join(v.MergeConfigMap(given), v.Unmarshal(&c.Settings)); err != nil {
		return nil, fmt.Errorf("a %s variable has a bad value: %s", variablePrefix, strings.Join(strings.Fields(err.Error()), " "))
	}
	// A password inside the URL outranks an upstream_password of a lower layer.
	passwordVariable := os.Getenv(variable("upstream_password")) != ""
	if (c.upstreamFlag || os.Getenv(variable("upstream")) != "" && !passwordVariable) && urlPassword(c.Upstream) != "" {
		c.UpstreamPassword = ""
	}
	c.Protect = protect
	return c, c.parse()
}

// layers binds each setting to its flag and its variable.
func (s source) layers() (v *viper.Viper, err error) {
	v = viper.New()
	v.SetDefault("listen", defaultListen)
	v.SetDefault("backup_keep", defaultBackupKeep)
	v.SetDefault("state_dir", defaultStateDir())
	known := []string{variable("protect")}
	for _, key := range append(scalarKeys(reflect.TypeFor[format.Settings](), ""), "config", "rules") {
		known = append(known, variable(key))
		err = errors.Join(err, v.BindEnv(key, variable(key)))
		if flag := s.flags.Lookup(strings.ReplaceAll(key, "_", "-")); flag != nil && flag.Changed {
			v.Set(key, flag.Value.String())
			if flag.Value.String() == "" {
				return nil, fmt.Errorf("--%s is empty", flag.Name)
			}
		}
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, variablePrefix)
		switch {
		case !ours, strings.HasPrefix(rest, "PORT"), strings.HasPrefix(rest, "SERVICE_"):
			// Kubernetes sets those two kinds for a Service named redsweep.
		case rest == "USERS":
			return nil, fmt.Errorf("%s: users are listed in the file, where a password may be ${VAR}", name)
		case !slices.Contains(known, name):
			return nil, rules.Unknown("variable", name, known)
		case rest == "UPSTREAM" && value == "" && !s.flags.Changed("upstream"):
			return nil, fmt.Errorf("%s is empty; give it a URL, or unset it to use the default", name)
		}
	}
	return v, err
}

func variable(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// scalarKeys lists the settings that are no lists, in viper's dotted form.
func scalarKeys(t reflect.Type, prefix string) (keys []string) {
	for field := range t.Fields() {
		key := prefix + field.Tag.Get("mapstructure")
		switch kind := field.Type.Kind(); {
		case field.Anonymous:
			keys = append(keys, scalarKeys(field.Type, prefix)...)
		case kind == reflect.Struct:
			keys = append(keys, scalarKeys(field.Type, key+".")...)
		case kind != reflect.Slice:
			keys = append(keys, key)
		}
	}
	return keys
}

// protectVariable refuses a list in another notation, which would be one pattern that protects nothing.
func protectVariable() (patterns []string, err error) {
	for part := range strings.SplitSeq(os.Getenv(variable("protect")), ",") {
		if part = strings.TrimSpace(part); strings.ContainsAny(part, " \t\n\"'") {
			return nil, fmt.Errorf("%s: separate patterns with commas; one with a space or a quote in it goes in the file", variable("protect"))
		} else if part != "" {
			patterns = append(patterns, part)
		}
	}
	return patterns, nil
}

// parse checks the settings that variables can give as well as files.
func (c *config) parse() (err error) {
	for _, pattern := range c.Protect {
		glob, err := rules.ParseGlob(pattern)
		if err != nil {
			return fmt.Errorf("protect: %w", err)
		}
		c.protect = append(c.protect, glob)
	}
	if c.keep, err = rules.ParseDuration(c.BackupKeep); err != nil {
		return fmt.Errorf("backup_keep: %w", err)
	}
	if c.location, err = time.LoadLocation(c.Timezone); err != nil {
		return fmt.Errorf("timezone: %w; write a name such as UTC or Europe/Berlin", err)
	}
	for _, u := range c.Users {
		user := command.User{Name: u.Name, Password: u.Password}
		for _, word := range u.Allow {
			user.Allow = append(user.Allow, command.Access(word))
		}
		c.users = append(c.users, user)
	}
	names := map[string]bool{}
	for _, r := range c.rules {
		if names[r.Name] {
			return fmt.Errorf("both files have a rule named %s; rename one", rules.Brief(r.Name))
		}
		names[r.Name] = true
	}
	return nil
}

// ruleset is what the engine takes from the settings, with the given rules.
func (c *config) ruleset(chosen []format.Rule) engine.Ruleset {
	set := engine.Ruleset{Protect: c.protect, Location: c.location}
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
