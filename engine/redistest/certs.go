package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certs holds the paths of PEM files: a new authority, and two certificates
// that it signed for 127.0.0.1 and localhost.
type Certs struct {
	CA, ServerCert, ServerKey, ClientCert, ClientKey string

	Client *tls.Config // trusts CA and presents ClientCert
}

// NewCerts writes a fresh set of certificates to a temporary folder.
func NewCerts(t T) *Certs {
	t.Helper()
	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	var ca *x509.Certificate
	var caKey *ecdsa.PrivateKey
	// The first certificate issued is the authority.
	issue := func(name string) (certFile, keyFile string) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		cert := &x509.Certificate{
			Subject:   pkix.Name{CommonName: name},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(host)},
			IsCA: ca == nil, BasicConstraintsValid: true,
		}
		if ca == nil {
			ca, caKey = cert, key
		}
		certDER, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
		must(t, err)
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		must(t, err)
		return write(name+".crt", "CERTIFICATE", certDER), write(name+".key", "PRIVATE KEY", keyDER)
	}
	c := &Certs{}
	c.CA, _ = issue("ca")
	c.ServerCert, c.ServerKey = issue("server")
	c.ClientCert, c.ClientKey = issue("client")

	pair, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
	must(t, err)
	caPEM, err := os.ReadFile(c.CA)
	must(t, err)
	c.Client = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}, ServerName: host}
	c.Client.RootCAs.AppendCertsFromPEM(caPEM)
	return c
}
