// Package upstream knows the servers: where they are, how to connect, and what each can do.
// It is the only place that tells a standalone server from Sentinel from Cluster.
// None of its clients retries a command or follows a redirect.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/redsweep/redsweep/rules/text"
)

// DefaultTimeout bounds a dial, and the wait for the replies to one round trip.
const DefaultTimeout = 4 * time.Second

// Config says how to reach an upstream.
type Config struct {
	// URL is redis://, rediss:// or unix://. With ?master_name= it names a Sentinel.
	URL string
	// Password replaces the URL's.
	Password string
	// PasswordFile replaces both, and is read for each new connection.
	PasswordFile string
	// TLS turns TLS on, whatever the URL's scheme.
	TLS        *tls.Config
	ClientName string
	Timeout    time.Duration
}

// Upstream is one standalone server, Sentinel service or cluster.
type Upstream struct {
	options      redis.Options // the seed's, and the pattern for every node's
	seeds        []string
	master       string // the Sentinel service's name
	sentinel     redis.Options
	name         string
	namesDB      bool
	passwordFile string
	topology     atomic.Pointer[Topology]
	settling     Fresh[*Topology]
	silent       sync.Map // by address, whether it failed to answer the last poll

	mu     sync.Mutex
	nodes  map[string]*Node
	closed bool
}

// go-redis would write its own lines to standard error. Every failure reaches us as an error.
func init() { logging.Disable() }

var urlParams = []string{"db", "addr", "master_name", "sentinel_username", "sentinel_password"}

// Open checks the configuration. It connects only when asked for something.
func Open(config Config) (*Upstream, error) {
	text := config.URL
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	// The parsers' errors quote the URL, and so its password.
	bad := errors.New("the upstream is not a URL such as redis://host:6379/0, rediss://host or unix:///path; a login goes before the host, with a password's special characters percent-encoded")
	parsed, err := url.Parse(text)
	if err != nil || parsed.Fragment != "" {
		return nil, bad
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, bad
	}
	for param := range query {
		if !slices.Contains(urlParams, param) {
			return nil, fmt.Errorf("the upstream URL has an unknown parameter; it may have %s", strings.Join(urlParams, ", "))
		}
	}
	parsed.RawQuery = ""
	if query.Has("db") {
		parsed.RawQuery = url.Values{"db": query["db"]}.Encode()
	}
	options, err := redis.ParseURL(parsed.String())
	if err != nil || options.DB < 0 {
		return nil, bad
	}
	options.Password = cmp.Or(config.Password, options.Password)
	options.TLSConfig = cmp.Or(config.TLS, options.TLSConfig)
	if options.TLSConfig != nil && config.TLS == nil {
		options.TLSConfig.ServerName = "" // chosen for each node
	}
	timeout := cmp.Or(config.Timeout, DefaultTimeout)
	options.DialTimeout, options.ReadTimeout, options.WriteTimeout = timeout, timeout, timeout
	options.Protocol, options.DisableIdentity = 2, true
	options.MaxRetries, options.DialerRetries = -1, 1
	options.PoolSize, options.MaxIdleConns, options.PipelinePoolSize = 1024, 4, -1
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	u := &Upstream{
		options: *options, sentinel: *options, nodes: map[string]*Node{},
		seeds:  append([]string{options.Addr}, query["addr"]...),
		master: query.Get("master_name"), name: cmp.Or(config.ClientName, "redsweep"),
		passwordFile: config.PasswordFile,
	}
	u.namesDB = query.Has("db") || parsed.Scheme != "unix" && strings.Trim(parsed.Path, "/") != ""
	u.sentinel.Username, u.sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	if u.passwordFile == "" {
		return u, nil
	}
	u.options.CredentialsProviderContext = func(context.Context) (string, string, error) {
		password, err := u.Password()
		return options.Username, password, err
	}
	u.options.Password, err = u.Password()
	if err != nil {
		return nil, err
	}
	return u, nil
}

// DB is the database that the URL names.
func (u *Upstream) DB() int { return u.options.DB }

// NamesDB reports whether the URL has a database, be it 0.
func (u *Upstream) NamesDB() bool { return u.namesDB }

// Credentials are the user name and password that we give upstream, as they were at Open.
func (u *Upstream) Credentials() (user, password string) {
	return u.options.Username, u.options.Password
}

// String names the upstream, without its password.
func (u *Upstream) String() string {
	if u.master != "" {
		return text.Quote(u.master) + " at the Sentinel " + u.options.Addr
	}
	return u.options.Addr
}

// Ping reports whether every primary answers.
func (u *Upstream) Ping(ctx context.Context) error {
	topology, err := u.Refresh(ctx)
	if err != nil {
		return err
	}
	for _, node := range topology.Primaries {
		// A user may be denied PING and still be served.
		if err := node.client.Ping(ctx).Err(); err != nil && Code(err) != "NOPERM" {
			return fmt.Errorf("%s: %w", node.Addr, err)
		}
	}
	return nil
}

// Node returns the node at an address, such as the one that a redirect names.
func (u *Upstream) Node(addr string) *Node {
	return u.node(addr, u.options)
}

func (u *Upstream) node(addr string, options redis.Options) *Node {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.nodes[addr] == nil {
		u.nodes[addr] = u.newNode(addr, options)
		if u.closed {
			u.nodes[addr].close()
		}
	}
	return u.nodes[addr]
}

// Close closes every connection, those that are leased once they come back.
func (u *Upstream) Close() {
	u.mu.Lock()
	u.closed = true
	nodes := slices.Collect(maps.Values(u.nodes))
	u.mu.Unlock()
	for _, node := range nodes {
		node.close()
	}
}
