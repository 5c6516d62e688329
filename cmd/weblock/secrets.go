package main

import (
	"regexp"

	"github.com/weblock/weblock/internal/store/redis/redisurl"
)

// secrets are the passwords that the program was given.
type secrets struct{ redisurl.Secrets }

// scrub makes a message safe to print: no password, and no control character.
func (sec secrets) scrub(message string) string { return escape(sec.Scrub(message)) }

var plainWord = regexp.MustCompile(`^[A-Za-z-]{1,24}$`)

// wordOrHidden repeats a mistyped word, but not what may be a piece of a URL.
func wordOrHidden(arg string) string {
	if plainWord.MatchString(arg) {
		return arg
	}
	return redisurl.Hidden
}
