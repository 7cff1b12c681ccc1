package resp

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	unixScheme = "unix://"
	socketMode = 0o600
)

func listen(address string, protected bool) (net.Listener, error) {
	if path, ok := strings.CutPrefix(address, unixScheme); ok {
		return listenUnix(path)
	}
	addr, err := resolve(address, protected)
	if err != nil {
		return nil, err
	}
	return net.ListenTCP("tcp", addr)
}

// CheckAddress foresees whether Listen would refuse an address. It passes a host
// name without looking it up, since that may mean another address where Listen runs.
func CheckAddress(address string, protected bool) error {
	host, _, _ := net.SplitHostPort(address) // resolve reports the fault
	_, err := netip.ParseAddr(host)
	if host != "" && err != nil || strings.HasPrefix(address, unixScheme) {
		return nil
	}
	_, err = resolve(address, protected)
	return err
}

// resolve refuses an address that would open the commands to strangers.
func resolve(address string, protected bool) (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; write host:port or unix:///path", err)
	case !protected && !addr.IP.IsLoopback():
		return nil, errors.New("other machines could connect without a password; " +
			"list users who all have one, or listen on 127.0.0.1 or a unix socket")
	}
	return addr, nil
}

// listenUnix makes the socket in a private folder and then moves it into place,
// so that nobody can connect before its mode is set.
func listenUnix(path string) (net.Listener, error) {
	if err := checkVacant(path); err != nil {
		return nil, err
	}
	private, err := os.MkdirTemp(filepath.Dir(path), ".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(private) }()
	hidden := filepath.Join(private, "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: hidden})
	if err != nil {
		return nil, err
	}
	err = os.Chmod(hidden, socketMode)
	if err == nil {
		err = os.Rename(hidden, path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return movedSocket{listener, path}, nil
}

// checkVacant accepts a path with nothing there, or a socket whose process has died.
func checkVacant(path string) error {
	info, err := os.Lstat(path)
	if err == nil && info.Mode().Type() != fs.ModeSocket {
		return errors.New("the path exists and is not a socket; choose another")
	}
	conn, err := net.Dial("unix", path)
	switch {
	case err == nil:
		_ = conn.Close()
		return errors.New("another process is listening there")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil
	}
	return err
}

type movedSocket struct {
	net.Listener
	path string
}

func (m movedSocket) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: m.path} }

func (m movedSocket) Close() error { return errors.Join(os.Remove(m.path), m.Listener.Close()) }
