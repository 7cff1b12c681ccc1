package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/format"
	"github.com/redsweep/redsweep/rules/text"
)

// url is the upstream for a rule that names the given server, or none. Only --upstream replaces a named one.
func (c *config) url(named format.Server) string {
	if named.URL == "" || c.upstreamFlag {
		return cmp.Or(c.Upstream, defaultUpstream)
	}
	if address(c.Upstream) == address(named.URL) && (strings.HasPrefix(c.Upstream, "rediss:") || !strings.HasPrefix(named.URL, "rediss:")) {
		return c.Upstream // the same server, perhaps with a login
	}
	return named.URL
}

// reach adds the password and the certificates to url.
func (c *config) reach(named format.Server) (upstream.Config, error) {
	url, password, file, secure := c.url(named), c.UpstreamPassword, c.PasswordFile, c.UpstreamTLS
	if c.Upstream != "" && address(c.Upstream) != address(url) {
		password, file, secure = "", "", format.UpstreamTLS{} // they are for another server
	}
	if password == "" && urlPassword(url) == "" {
		password = named.Password
	}
	secure.InsecureSkipVerify = secure.InsecureSkipVerify || named.InsecureTLS && strings.HasPrefix(url, "rediss:")
	config := upstream.Config{URL: url, Password: password, PasswordFile: file, ClientName: named.ClientName}
	if secure != (format.UpstreamTLS{}) {
		var err error
		if config.TLS, err = loadTLS(secure.TLS); err != nil {
			return config, fmt.Errorf("upstream_tls: %w", err)
		}
		config.TLS.ServerName, config.TLS.InsecureSkipVerify = secure.ServerName, secure.InsecureSkipVerify
	}
	return config, nil
}

// loadForOneServer is load for a process that has one upstream, and so cannot serve rules for another.
func (s source) loadForOneServer() (*config, error) {
	c, err := s.load()
	if err != nil {
		return nil, err
	}
	if c.Upstreams != nil {
		return nil, errFleet
	}
	for _, r := range c.rules {
		c.server = cmp.Or(c.server, r.Server)
		ours := address(cmp.Or(c.Upstream, c.url(c.rules[0].Server)))
		theirs := address(cmp.Or(r.Server.URL, c.url(r.Server)))
		if ours != theirs && ours != "" {
			return nil, fmt.Errorf("rule %s is for the server %s, but the upstream is %s; give each server its own file, or use redsweep run",
				text.Brief(r.Name), theirs, ours)
		}
	}
	return c, nil
}

// address names a URL's server for comparison and for messages. It is "" for a bad URL.
func address(url string) string {
	up, err := upstream.Open(upstream.Config{URL: url})
	if err != nil || url == "" {
		return ""
	}
	if port, local := strings.CutPrefix(up.String(), "localhost:"); local {
		return "127.0.0.1:" + port
	}
	return up.String()
}

// database is 0 for a bad URL.
func database(url string) int {
	up, err := upstream.Open(upstream.Config{URL: url})
	if err != nil {
		return 0
	}
	return up.DB()
}

func urlPassword(url string) (password string) {
	if up, err := upstream.Open(upstream.Config{URL: url}); err == nil {
		_, password = up.Credentials()
	}
	return password
}

// listenTLS is nil for plain connections. With a CA, clients must show a certificate that it signed.
func (c *config) listenTLS() (*tls.Config, error) {
	if c.ListenTLS == (format.TLS{}) {
		return nil, nil
	}
	if c.ListenTLS.Cert == "" {
		return nil, errors.New("listen_tls needs cert and key")
	}
	config, err := loadTLS(c.ListenTLS)
	if err != nil {
		return nil, fmt.Errorf("listen_tls: %w", err)
	}
	if config.ClientCAs = config.RootCAs; config.ClientCAs != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

func loadTLS(files format.TLS) (*tls.Config, error) {
	config := &tls.Config{}
	if strings.Contains(files.CA+files.Cert+files.Key, "-----BEGIN") {
		return nil, errors.New("ca, cert and key are the names of files, not their contents")
	}
	if (files.Cert == "") != (files.Key == "") {
		return nil, errors.New("cert and key go together; give both")
	}
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if files.CA != "" {
		pem, err := os.ReadFile(files.CA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", files.CA)
		}
	}
	return config, nil
}
