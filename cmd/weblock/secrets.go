package main

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const hidden = "***"

// secrets are the passwords that the program was given, longest first.
type secrets []string

// findSecrets skips a URL that does not parse, which is never used or repeated.
func findSecrets(urls []string) (found secrets) {
	for _, raw := range urls {
		u, err := url.Parse(raw)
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
	plainWord        = regexp.MustCompile(`^[A-Za-z-]{1,24}$`)
)

// scrub makes a message safe to print: no password, and no control character.
func (s secrets) scrub(message string) string {
	message = credentialsInURL.ReplaceAllString(message, "${1}"+hidden+"@")
	message = passwordOrEcho.ReplaceAllString(message, "${1}"+hidden)
	for _, password := range s {
		message = strings.ReplaceAll(message, password, hidden)
	}
	return escape(message)
}

// wordOrHidden repeats a mistyped word, but not what may be a piece of a URL.
func wordOrHidden(arg string) string {
	if plainWord.MatchString(arg) {
		return arg
	}
	return hidden
}
