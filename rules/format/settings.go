package format

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

const maxUsers = 1000

// Settings are the top-level fields of redsweep's own file, less its rules and protect, which add up over the layers.
type Settings struct {
	Upstream         string
	UpstreamPassword string
	PasswordFile     string // the upstream's
	UpstreamTLS      UpstreamTLS
	Listen           string
	ListenTLS        TLS
	Metrics          string
	StateDir         string
	BackupKeep       time.Duration
	Timezone         *time.Location
	MaxClients       int
	Users            []User
	Index            rules.Prefixes
	IndexMemory      int64
}

// TLS names PEM files.
type TLS struct{ CA, Cert, Key string }

// UpstreamTLS is TLS on the client's side.
type UpstreamTLS struct {
	TLS
	ServerName         string
	InsecureSkipVerify bool
}

// User is one login to the sidecar.
type User struct {
	Name, Password string
	Allow          []string
}

// setting ties a key, in viper's dotted form, to its decoder and its field.
type setting struct {
	key    string
	decode func(*node) any
	assign func(value any)
}

func bind[T any](key string, field *T, decode func(*node) T) setting {
	assign := func(value any) {
		if decoded, ok := value.(T); ok {
			*field = decoded
		} else if text, ok := value.(string); ok {
			*field = decode(&node{shape: scalar, name: key, text: text})
		}
	}
	return setting{key, func(n *node) any { return decode(n) }, assign}
}

// table is the one list of settings.
func (r *reader) table(s *Settings) []setting {
	return []setting{
		bind("upstream", &s.Upstream, r.text),
		bind("upstream_password", &s.UpstreamPassword, r.optional),
		bind("upstream_password_file", &s.PasswordFile, r.optional),
		bind("upstream_tls.ca", &s.UpstreamTLS.CA, r.text),
		bind("upstream_tls.cert", &s.UpstreamTLS.Cert, r.text),
		bind("upstream_tls.key", &s.UpstreamTLS.Key, r.text),
		bind("upstream_tls.server_name", &s.UpstreamTLS.ServerName, r.text),
		bind("upstream_tls.insecure_skip_verify", &s.UpstreamTLS.InsecureSkipVerify, r.boolean),
		bind("listen", &s.Listen, r.text),
		bind("listen_tls.ca", &s.ListenTLS.CA, r.text),
		bind("listen_tls.cert", &s.ListenTLS.Cert, r.text),
		bind("listen_tls.key", &s.ListenTLS.Key, r.text),
		bind("metrics", &s.Metrics, r.optional),
		bind("state_dir", &s.StateDir, r.text),
		bind("backup_keep", &s.BackupKeep, r.duration),
		bind("timezone", &s.Timezone, r.timezone),
		bind("max_clients", &s.MaxClients, func(n *node) int { return r.whole(n, 1, 1e6) }),
		bind("index", &s.Index, r.index),
		bind("index_memory", &s.IndexMemory, r.size),
		bind("users", &s.Users, r.users),
	}
}

// SettingKeys lists the keys that Resolve asks for.
func SettingKeys() (keys []string) {
	for _, s := range new(reader).table(&Settings{}) {
		keys = append(keys, s.key)
	}
	return keys
}

// Resolve takes each setting from get, which returns a value of File.Given, the text of a flag or a variable, or nil.
// Text is decoded as it would be in a file. Viper's own decoder would read 3600 as nanoseconds.
func Resolve(get func(key string) any) (Settings, error) {
	var settings Settings
	r := &reader{}
	for _, s := range r.table(&settings) {
		s.assign(get(s.key))
	}
	return settings, r.err
}

// section decodes the settings whose keys start with prefix. The mapping may also have the other fields.
func (r *reader) section(n *node, prefix string, others ...string) map[string]any {
	given := map[string]any{}
	var names []string
	for _, s := range r.table(&Settings{}) {
		rest, inside := strings.CutPrefix(s.key, prefix)
		name, _, nested := strings.Cut(rest, ".")
		if !inside || slices.Contains(names, name) {
			continue
		}
		names = append(names, name)
		switch field := n.get(name); {
		case field == nil:
		case nested:
			given[name] = r.section(field, name+".")
		default:
			given[name] = s.decode(r.expand(field))
		}
	}
	r.fields(n, append(names, others...)...)
	return given
}

func (r *reader) duration(n *node) time.Duration {
	d, err := text.ParseDuration(r.text(n))
	r.fail(n, err)
	return d
}

func (r *reader) size(n *node) int64 {
	const least = 100_000
	bytes, err := humanize.ParseBytes(r.text(n))
	if err != nil || bytes < least || bytes > math.MaxInt64 {
		r.failf(n, "takes a size of at least 100KB, such as 512MB or 2GB")
	}
	return int64(bytes)
}

// index reads a list of patterns. One text, as a variable gives it, may hold several between commas.
func (r *reader) index(n *node) rules.Prefixes {
	var prefixes []string
	for _, item := range r.items(orNil(n)) {
		patterns := []string{r.text(r.expand(item))}
		if n.shape == scalar {
			patterns = strings.Split(n.text, ",")
		}
		for _, pattern := range patterns {
			prefix, err := rules.ParsePrefix(strings.TrimSpace(pattern))
			r.fail(item, err)
			prefixes = append(prefixes, prefix)
		}
	}
	return rules.NewPrefixes(prefixes)
}

func (r *reader) timezone(n *node) *time.Location {
	location, err := time.LoadLocation(r.text(n))
	if err != nil {
		r.failf(n, "%w; write a name such as UTC or Europe/Berlin", err)
	}
	return location
}

func (r *reader) protect(n *node) (globs rules.Globs) {
	if n == nil {
		return nil
	}
	for _, item := range r.spared(r.expand(n)) {
		if n.shape == list { // a single value has been expanded already
			item = r.expand(item)
		}
		glob, err := rules.ParseGlob(r.text(item))
		r.fail(item, err)
		globs = append(globs, glob)
	}
	return globs
}

func (r *reader) users(n *node) (users []User) {
	items := r.items(n)
	if len(items) > maxUsers {
		r.failf(n, "a file may have at most %d users", maxUsers)
		return nil
	}
	for _, item := range items {
		r.fields(item, "name", "password", "allow")
		u := User{Name: r.text(r.expand(r.need(item, "name"))), Password: r.text(r.expand(item.get("password")))}
		if u.Name != "default" {
			r.need(item, "password") // without one, anybody could log in under this name
		}
		if slices.ContainsFunc(users, func(other User) bool { return other.Name == u.Name }) {
			r.failf(item.get("name"), "there is already a user %s", text.Brief(u.Name))
		}
		for _, allow := range r.items(r.need(item, "allow")) {
			word := strings.ToLower(r.text(allow))
			r.fail(allow, r.CheckAccess(word))
			u.Allow = append(u.Allow, word)
		}
		users = append(users, u)
	}
	return users
}
