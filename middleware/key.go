package middleware

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A KeyFunc finds the id of the resource that a request is about. An error or
// an empty id is answered with a 400, which does not show the error's text.
//
// Ids are compared byte for byte, so every spelling of one resource must give
// the same id: if the database takes "7" and "007" for one row, they need one
// lock. See [Int], [UUID] and [FoldCase].
type KeyFunc func(*http.Request) (string, error)

// ErrMisconfigured marks a [KeyFunc]'s error as the server's fault and not the
// client's. An error that wraps it is logged, and answered with a 500.
var ErrMisconfigured = errors.New("route misconfigured")

var errEmptyID = errors.New("the id is empty")

func (key KeyFunc) nonEmpty(r *http.Request) (string, error) {
	id, err := key(r)
	if err == nil && id == "" {
		return "", errEmptyID
	}
	return id, err
}

// Header takes the id from a request header. A request that gives the header
// two different values is refused, since the handler might use either.
func Header(name string) KeyFunc {
	return func(r *http.Request) (string, error) {
		return onlyValue("header", name, r.Header.Values(name))
	}
}

// Query takes the id from a parameter of the URL's query, never from a form in
// the body. A request that gives it two different values is refused, since the
// handler might use either.
func Query(name string) KeyFunc {
	return func(r *http.Request) (string, error) {
		return onlyValue("query parameter", name, r.URL.Query()[name])
	}
}

func onlyValue(kind, name string, values []string) (string, error) {
	if slices.ContainsFunc(values, func(v string) bool { return v != values[0] }) {
		return "", fmt.Errorf("%s %q has several values", kind, name)
	}
	if len(values) == 0 || values[0] == "" {
		return "", fmt.Errorf("%s %q is missing", kind, name)
	}
	return values[0], nil
}

// Join names one lock by several parts, such as a tenant and a document, put
// together by [JoinID]. For a separate lock on each, use [LockAll].
// It panics if there is no part, or one is nil.
func Join(parts ...KeyFunc) KeyFunc {
	if len(parts) == 0 || slices.ContainsFunc(parts, func(part KeyFunc) bool { return part == nil }) {
		panic("weblock/middleware: Join needs one or more key functions, none of them nil")
	}
	parts = slices.Clone(parts)
	return func(r *http.Request) (string, error) {
		ids := make([]string, len(parts))
		for i, part := range parts {
			var err error
			if ids[i], err = part.nonEmpty(r); err != nil {
				return "", err
			}
		}
		return JoinID(ids...), nil
	}
}

var escapePart = strings.NewReplacer("%", "%25", "/", "%2F")

// JoinID returns the id that [Join] makes of these parts, so that code outside
// a request can take the same lock. It puts "/" between them, and writes "%"
// and "/" within a part as "%25" and "%2F": different parts give different ids.
func JoinID(parts ...string) string {
	escaped := make([]string, len(parts))
	for i, part := range parts {
		escaped[i] = escapePart.Replace(part)
	}
	return strings.Join(escaped, "/")
}
