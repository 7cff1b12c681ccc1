package format

import (
	"slices"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules"
)

const maxUsers = 1000

// Settings are the top-level fields of redsweep's own file, less its rules.
type Settings struct {
	Upstream         string      `mapstructure:"upstream"`
	UpstreamPassword string      `mapstructure:"upstream_password"`
	UpstreamTLS      UpstreamTLS `mapstructure:"upstream_tls"`
	Listen           string      `mapstructure:"listen"`
	ListenTLS        TLS         `mapstructure:"listen_tls"`
	Metrics          string      `mapstructure:"metrics"`
	StateDir         string      `mapstructure:"state_dir"`
	BackupKeep       string      `mapstructure:"backup_keep"` // for rules.ParseDuration; viper's own reads 3600 as nanoseconds
	Timezone         string      `mapstructure:"timezone"`    // for time.LoadLocation
	MaxClients       int         `mapstructure:"max_clients"`
	Protect          []string    `mapstructure:"protect"`
	Users            []User      `mapstructure:"users"`
}

// TLS names PEM files.
type TLS struct {
	CA   string `mapstructure:"ca"`
	Cert string `mapstructure:"cert"`
	Key  string `mapstructure:"key"`
}

// UpstreamTLS is TLS on the client's side.
type UpstreamTLS struct {
	TLS                `mapstructure:",squash"`
	ServerName         string `mapstructure:"server_name"`
	InsecureSkipVerify bool   `mapstructure:"insecure_skip_verify"`
}

// User is one login to the sidecar.
type User struct {
	Name     string   `mapstructure:"name"`
	Password string   `mapstructure:"password"`
	Allow    []string `mapstructure:"allow"`
}

// section is a mapping of settings on its way into typed fields and into File.Given.
type section struct {
	*reader
	from  *node
	given map[string]any
	names []string
}

func set[T any](s *section, name string, into *T, decode func(*node) T) {
	s.names = append(s.names, name)
	if n := s.from.get(name); n != nil {
		*into = decode(s.expand(n))
		s.given[name] = *into
	}
}

func (s *section) tls(name string, into *TLS, more func(*section)) {
	s.names = append(s.names, name)
	sub := &section{reader: s.reader, from: s.from.get(name), given: map[string]any{}}
	set(sub, "ca", &into.CA, s.text)
	set(sub, "cert", &into.Cert, s.text)
	set(sub, "key", &into.Key, s.text)
	more(sub)
	if s.fields(sub.from, sub.names...); sub.from != nil {
		s.given[name] = sub.given
	}
}

func (r *reader) settings(root *node, file *File) {
	s, into := &section{reader: r, from: root, given: file.Given}, &file.Settings
	optional := func(n *node) string { return r.text(orNil(n)) }
	set(s, "upstream", &into.Upstream, r.text)
	set(s, "upstream_password", &into.UpstreamPassword, optional)
	s.tls("upstream_tls", &into.UpstreamTLS.TLS, func(s *section) {
		set(s, "server_name", &into.UpstreamTLS.ServerName, r.text)
		set(s, "insecure_skip_verify", &into.UpstreamTLS.InsecureSkipVerify, r.boolean)
	})
	set(s, "listen", &into.Listen, r.text)
	s.tls("listen_tls", &into.ListenTLS, func(*section) {})
	set(s, "metrics", &into.Metrics, optional)
	set(s, "state_dir", &into.StateDir, r.text)
	set(s, "backup_keep", &into.BackupKeep, func(n *node) string { return valid(r, n, rules.ParseDuration) })
	set(s, "timezone", &into.Timezone, func(n *node) string { return valid(r, n, time.LoadLocation) })
	set(s, "max_clients", &into.MaxClients, func(n *node) int { return r.whole(n, 1, 1e6) })
	set(s, "protect", &into.Protect, func(n *node) (globs []string) {
		for _, item := range r.spared(n) {
			if n.shape == list { // a single value has been expanded already
				item = r.expand(item)
			}
			globs = append(globs, valid(r, item, rules.ParseGlob))
		}
		return globs
	})
	set(s, "users", &into.Users, r.users)
	r.fields(root, append(s.names, "rules")...)
}

// valid returns a value's text, having tried it on the parser that will read it.
func valid[T any](r *reader, n *node, parse func(string) (T, error)) string {
	text := r.text(n)
	_, err := parse(text)
	r.fail(n, err)
	return text
}

func (r *reader) users(n *node) (users []User) {
	for _, item := range r.items(n) {
		r.fields(item, "name", "password", "allow")
		u := User{Name: r.text(r.expand(r.need(item, "name"))), Password: r.text(r.expand(item.get("password")))}
		if u.Name != "default" {
			r.need(item, "password") // without one, anybody could log in under this name
		}
		if slices.ContainsFunc(users, func(other User) bool { return other.Name == u.Name }) {
			r.failf(item.get("name"), "there is already a user %s", rules.Brief(u.Name))
		}
		for _, word := range r.items(r.need(item, "allow")) {
			if u.Allow = append(u.Allow, strings.ToLower(r.text(word))); r.CheckAccess != nil {
				r.fail(word, r.CheckAccess(u.Allow[len(u.Allow)-1]))
			}
		}
		if users = append(users, u); len(users) > maxUsers {
			r.failf(n, "a file may have at most %d users", maxUsers)
			break
		}
	}
	return users
}
