package redisurl

import (
	"errors"
	"io"
	"net/url"
	"regexp"
	"strings"
	"syscall"
)

// A hint names the fix for an error that something in a URL can cause.
type hint struct {
	reply string // part of the server's reply
	fix   string
}

var plusInLogin = regexp.MustCompile(`(^|&)(username|password)=[^&]*\+`)

// hintsFor returns the hints that apply to u.
func hintsFor(u *url.URL) (hints []hint) {
	query := u.Query()
	if plusInLogin.MatchString(u.RawQuery) {
		const fix = "a + in a URL's options is read as a space, so write it as %2B"
		hints = append(hints, hint{"WRONGPASS", fix}, hint{"invalid password", fix})
	}
	if query.Has("master_name") && !query.Has("password") {
		hints = append(hints, hint{"NOAUTH", "a login before the host is for the sentinels, and the options username and password are for the primary"})
	}
	if query.Has("client_name") {
		hints = append(hints, hint{"permissions to run the 'client", "give the user +client|setname, or take client_name out of the URL"})
	}
	// A Valkey 9 cluster allows SELECT, but by default has only database 0.
	const noSuchDatabase = "take the database out of the URL, and keep environments apart by a key prefix"
	return append(hints, hint{"SELECT is not allowed in cluster mode", noSuchDatabase}, hint{"DB index is out of range", noSuchDatabase})
}

// withHints returns an error's message, followed by the fixes that fit it.
func (s *Set) withHints(message string) string {
	for _, h := range s.hints {
		if strings.Contains(message, h.reply) && !strings.Contains(message, h.fix) {
			message += "; " + h.fix
		}
	}
	return message
}

// hangUpHint is for a server that closes the connection at the first command, which is always HELLO.
const hangUpHint = "; it hung up when greeted with HELLO. If it wants TLS, write rediss://. " +
	"If it is twemproxy, which cannot be used, name the Redis behind it. Another proxy may have no server to go to"

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }
