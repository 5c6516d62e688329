package routers

import "regexp"

var colonParameter = regexp.MustCompile(`:([^/]+)`)

// pattern respells a route of gin or echo, "/projects/:id", as "/projects/{id}".
// From it middleware.PathValue learns whether a value is still percent-encoded,
// and whether an empty one is the client's mistake or the route's.
func pattern(route string) string {
	return colonParameter.ReplaceAllString(route, "{$1}")
}
