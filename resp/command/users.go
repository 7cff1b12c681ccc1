package command

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/text"
)

// Access is a word that allows a family of commands.
type Access string

// The access words.
const (
	AccessRead  Access = "read"  // dry runs, reports and status
	AccessRules Access = "rules" // named rules as written, and one's own jobs
	AccessSweep Access = "sweep" // any sweep and any job; implies read and rules
	AccessRate  Access = "rate"
	AccessIncr  Access = "incr"
	AccessASet  Access = "aset"
	AccessAll   Access = "all"
)

var accessWords = []Access{AccessRead, AccessRules, AccessSweep, AccessRate, AccessIncr, AccessASet, AccessAll}

// defaultUser is whom AUTH means when it is given a password alone.
const defaultUser = "default"

// User is a login. One with no password is admitted with any, and if that is
// the user named default, without AUTH.
type User struct {
	Name     string
	Password string // empty in a Session, so that it cannot reach a log
	Allow    []Access
	// Rotated, if set, gives the password at each login, in place of Password. While it fails, nobody logs in.
	Rotated func() (string, error)
}

// Can reports whether the user has an access word, or one that implies it.
func (u *User) Can(word Access) bool {
	for _, has := range u.Allow {
		if has == word || has == AccessAll || has == AccessSweep && (word == AccessRead || word == AccessRules) {
			return true
		}
	}
	return false
}

// UpstreamUsers are the users of a sidecar that has none of its own: whoever
// knows the upstream's password, with or without its user name, may do everything.
func UpstreamUsers(name, password string) []User {
	users := []User{{Name: defaultUser, Password: password, Allow: []Access{AccessAll}}}
	if name != "" && name != defaultUser {
		users = append(users, User{Name: name, Password: password, Allow: []Access{AccessAll}})
	}
	return users
}

type account struct {
	user   *User
	open   bool // has no password
	digest [sha256.Size]byte
}

type accounts map[string]account

func newAccounts(users []User) (accounts, error) {
	if len(users) == 0 {
		users = UpstreamUsers("", "")
	}
	all := accounts{}
	for _, u := range users {
		if u.Name == "" {
			return nil, errors.New("a user has no name")
		}
		if _, taken := all[u.Name]; taken {
			return nil, fmt.Errorf("user %s is listed twice", text.Quote(u.Name))
		}
		if err := checkAllow(u.Allow); err != nil {
			return nil, fmt.Errorf("user %s: %w", text.Quote(u.Name), err)
		}
		all[u.Name] = account{&User{Name: u.Name, Allow: u.Allow, Rotated: u.Rotated}, u.Password == "", sha256.Sum256([]byte(u.Password))}
	}
	return all, nil
}

func checkAllow(allow []Access) error {
	if len(allow) == 0 {
		return fmt.Errorf("allow is empty; list some of %s", strings.Join(accessNames(accessWords), ", "))
	}
	for _, word := range allow {
		if err := CheckAccess(string(word)); err != nil {
			return err
		}
	}
	return nil
}

// CheckAccess refuses a word that is none of the access words.
func CheckAccess(word string) error {
	if !slices.Contains(accessWords, Access(word)) {
		return text.Unknown("allow word", word, accessNames(accessWords))
	}
	return nil
}

func accessNames(words []Access) []string {
	names := make([]string, len(words))
	for i, word := range words {
		names[i] = string(word)
	}
	return names
}

// login returns nil for a wrong name or password. Comparing digests, also for
// an unknown name, keeps the time taken from telling anything about a password.
func (all accounts) login(name, password string) *User {
	a, digest := all[name], sha256.Sum256([]byte(password))
	if a.user != nil && a.user.Rotated != nil {
		current, err := a.user.Rotated()
		if err != nil {
			slog.Error("no client can log in", "error", err)
			return nil
		}
		a.digest = sha256.Sum256([]byte(current))
	}
	if subtle.ConstantTimeCompare(a.digest[:], digest[:]) == 1 || a.open {
		return a.user
	}
	return nil
}
