package command

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules"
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

// someRules, followed by a glob, is AccessRules for the rules whose names match.
const someRules = "rules:"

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

	// onlyRules is nil unless they are all the named rules that the user may run.
	onlyRules rules.Globs
}

// Can reports whether the user has an access word, or one that implies it.
func (u *User) Can(word Access) bool {
	for _, has := range u.Allow {
		if has == word || has == AccessAll || has == AccessSweep && (word == AccessRead || word == AccessRules) {
			return true
		}
	}
	return word == AccessRules && u.onlyRules != nil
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
		globs, err := readAllow(u.Allow)
		if err != nil {
			return nil, fmt.Errorf("user %s: %w", text.Quote(u.Name), err)
		}
		user := &User{Name: u.Name, Allow: u.Allow, Rotated: u.Rotated}
		if !user.Can(AccessRules) {
			user.onlyRules = globs
		}
		all[u.Name] = account{user, u.Password == "", sha256.Sum256([]byte(u.Password))}
	}
	return all, nil
}

// readAllow checks the words, and returns the globs of those that name rules.
func readAllow(allow []Access) (globs rules.Globs, err error) {
	if len(allow) == 0 {
		return nil, fmt.Errorf("allow is empty; list some of %s", strings.Join(accessNames(accessWords), ", "))
	}
	for _, word := range allow {
		pattern, namesRules := strings.CutPrefix(string(word), someRules)
		switch {
		case slices.Contains(accessWords, word):
			continue
		case !namesRules:
			return nil, text.Unknown("allow word", string(word), accessNames(accessWords))
		case pattern == "" || pattern != strings.TrimSpace(pattern):
			return nil, errors.New("rules: takes a rule's name or a glob, with no space, as in rules:erase-*")
		}
		glob, err := rules.ParseGlob(pattern)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", text.Brief(string(word)), err)
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

// CheckAccess refuses a word that cannot stand in allow.
func CheckAccess(word string) error {
	_, err := readAllow([]Access{Access(word)})
	return err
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
