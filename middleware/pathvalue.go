package middleware

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// PathValue takes the id from the route's parameter of that name. Under
// [http.ServeMux], chi and the adapters the id is decoded exactly once, however
// the URL spells it. If the route has no such parameter, the error wraps
// [ErrMisconfigured].
//
// When a parameter is only part of a path segment, it can be impossible to tell whether the router
// has decoded it. The answer is then a 400, rather than a lock on the wrong id.
func PathValue(name string) KeyFunc {
	return func(r *http.Request) (string, error) {
		if value := r.PathValue(name); value != "" {
			return decodeOnce(r, name, value)
		}
		if hasParameter(withBraces(r.Pattern), name) {
			return "", fmt.Errorf("path parameter %q is empty", name)
		}
		return "", fmt.Errorf("%w: the request has no path parameter %q: check that the route's pattern has {%s}, "+
			"and put the middleware around the route's handler (chi: With), not around the router; "+
			"gin, echo and Fiber need their adapter from weblock/contrib, and other routers Request.SetPathValue",
			ErrMisconfigured, name, name)
	}
}

var colonParameter = regexp.MustCompile(`/:([^/<?]+)[^/]*`)

// withBraces rewrites a route of gin, echo or Fiber, "/projects/:id", as "/projects/{id}".
func withBraces(pattern string) string {
	if strings.Contains(pattern, "/{") {
		return pattern // where a colon is plain text
	}
	return colonParameter.ReplaceAllString(pattern, "/{$1}")
}

// decodeOnce decodes value unless the router already has. ServeMux always decodes,
// but chi does not when the URL has a RawPath. Decoding twice, like not decoding,
// would give one resource two locks. A request does not say which router matched
// it, so this looks at whether value comes from the encoded or the decoded path.
//
// There are two encoded forms. RawPath is what the client sent. EscapedPath is
// the same, unless the client left a character such as "|" unencoded: then it is
// encoded anew. gin's UseEscapedPath and gorilla's UseEncodedPath route by that.
func decodeOnce(r *http.Request, name, value string) (string, error) {
	decoded, err := url.PathUnescape(value)
	if err != nil || decoded == value {
		return value, nil
	}
	pattern, escapedPath := withBraces(r.Pattern), r.URL.EscapedPath()
	raw := rawSegments(cmp.Or(r.URL.RawPath, escapedPath), pattern, name)
	if raw == value {
		return decoded, nil
	}
	if decodesTo(raw, value) {
		return value, nil
	}
	if rawSegments(escapedPath, pattern, name) == value {
		return decoded, nil
	}
	// The parameter is only a part of a segment, or the pattern does not place it.
	inRaw, inPlain := strings.Contains(r.URL.RawPath, value), strings.Contains(r.URL.Path, value)
	switch {
	case inRaw && inPlain:
		return "", fmt.Errorf("path parameter %q can be decoded in two ways", name)
	case inRaw, !inPlain && strings.Contains(escapedPath, value):
		return decoded, nil
	default:
		return value, nil
	}
}

// rawSegments returns the part of an encoded path that lies where the pattern has
// the parameter, or "" if the parameter is not a whole segment or the path's tail.
func rawSegments(path, pattern, name string) string {
	raw := strings.Split(path, "/")
	// What precedes a pattern's first slash, its method and host, lines up with the empty raw[0].
	for i, segment := range strings.Split(pattern, "/") {
		switch {
		case i >= len(raw):
			return ""
		case segment == "{"+name+"...}", name == "*" && segment == "*":
			return strings.Join(raw[i:], "/")
		case segment == "*"+name: // gin's catch-all, whose value begins with the slash
			return "/" + strings.Join(raw[i:], "/")
		case segment == "{"+name+"}", strings.HasPrefix(segment, "{"+name+":"):
			return raw[i]
		case i > 0 && !strings.Contains(segment, "{") && !decodesTo(raw[i], segment):
			return "" // the path was rewritten, and does not line up
		}
	}
	return ""
}

func decodesTo(raw, plain string) bool {
	decoded, err := url.PathUnescape(raw)
	return err == nil && decoded == plain
}

func hasParameter(pattern, name string) bool {
	if name == "*" {
		return strings.HasSuffix(pattern, "*")
	}
	return strings.Contains(pattern, "{"+name+"}") ||
		strings.Contains(pattern, "{"+name+"...}") ||
		strings.Contains(pattern, "{"+name+":")
}
