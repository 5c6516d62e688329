package redisurl

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hidden stands in for a password.
const Hidden = "***"

// Secrets are the passwords in some URLs, longest first.
type Secrets []string

// FindSecrets skips a URL that does not parse, which is never used or repeated.
func FindSecrets(urls []string) (found Secrets) {
	for _, raw := range urls {
		u, err := parseURL(raw)
		if err != nil {
			continue
		}
		inUser, _ := u.User.Password()
		for _, password := range append(u.Query()["password"], inUser) {
			if quoted := strconv.Quote(password); password != "" {
				found = append(found, password, quoted[1:len(quoted)-1])
			}
		}
	}
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return found
}

// These catch what no list of passwords can: a URL in the place of another
// argument, and a server that quotes part of an AUTH that it does not know.
var (
	credentialsInURL = regexp.MustCompile(`(?s)(://).*@`)
	passwordOrEcho   = regexp.MustCompile(`(?s)(password=|with args beginning with:).*`)
)

// Scrub returns the message with every password hidden.
func (s Secrets) Scrub(message string) string {
	message = credentialsInURL.ReplaceAllStringFunc(message, func(credentials string) string {
		if credentials == exampleLogin {
			return credentials
		}
		return "://" + Hidden + "@"
	})
	message = passwordOrEcho.ReplaceAllString(message, "${1}"+Hidden)
	for _, password := range s {
		message = strings.ReplaceAll(message, password, Hidden)
	}
	return message
}

// Redact returns err, which may be nil, with the set's passwords hidden. If a URL is
// the likely cause, the error also names the fix.
func (s *Set) Redact(err error) error {
	if err == nil {
		return nil
	}
	if message := s.withHints(s.secrets.Scrub(err.Error())); message != err.Error() {
		return redacted{message, err}
	}
	return err
}

// A redacted error has a scrubbed message, and keeps its cause for errors.Is and errors.As.
type redacted struct {
	message string
	cause   error
}

func (r redacted) Error() string { return r.message }
func (r redacted) Unwrap() error { return r.cause }
