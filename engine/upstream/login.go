package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPasswordBytes = 64 << 10

// Password is the one that a new connection would give. A file's is never empty without an error.
func (u *Upstream) Password() (string, error) {
	path := u.passwordFile
	if path == "" {
		return u.options.Password, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("upstream_password_file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, 2*maxPasswordBytes), unicode.BOMOverride(transform.Nop)))
	password := strings.TrimRight(string(text), "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("upstream_password_file: %w", err)
	case strings.TrimSpace(password) == "":
		return "", fmt.Errorf("upstream_password_file: %s is empty", path)
	case len(text) > maxPasswordBytes || strings.Contains(password, "\n"):
		return "", fmt.Errorf("upstream_password_file: %s must hold the password alone, on one line", path)
	}
	return password, nil
}

func (n *Node) newClient(options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	client.AddHook(loginHook{sent: &n.sent})
	return client
}

// loginHook mends the errors of go-redis's login, which is HELLO, and then AUTH if that was refused.
// It also counts the commands that go outside a pipeline.
type loginHook struct{ sent *atomic.Int64 }

func (loginHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (loginHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h loginHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		h.sent.Add(1)
		err := next(ctx, cmd)
		switch {
		case redis.IsMaxClientsError(err) || Code(err) == "DENIED":
			// The server hangs up after this, and the next command would not learn why.
			return errors.New(err.Error())
		case Code(err) == "" || cmd.Name() != "auth":
			return err
		case strings.Contains(err.Error(), "without any password configured"):
			return nil // as through HELLO
		}
		// The server's own words may quote the password.
		return refusal(Code(err) + " AUTH was refused; check the user and the password")
	}
}
