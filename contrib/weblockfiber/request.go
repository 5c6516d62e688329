package weblockfiber

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/weblock/weblock/middleware"
)

// convert describes the request to key functions and options. Its strings are
// copies, since Fiber's are views of buffers that the next request overwrites.
// If the path has a broken escape, wellFormed is false and that text stays as it is.
func convert(ctx context.Context, c fiber.Ctx) (_ *http.Request, wellFormed bool) {
	wellFormed = true
	decodedByFiber := c.App().Config().UnescapePath
	decode := func(text string) string {
		if decodedByFiber {
			return text
		}
		decoded, err := url.PathUnescape(text)
		if err != nil {
			wellFormed = false
			return text
		}
		return decoded
	}
	// The path as it was routed, with "." and ".." resolved, lines up with the pattern.
	routed := strings.Clone(c.Path())
	path := decode(routed)
	source := c.Request()
	r := (&http.Request{
		Method:        strings.Clone(c.Method()),
		URL:           &url.URL{Path: path, RawQuery: string(source.URI().QueryString())},
		Header:        http.Header{},
		Body:          io.NopCloser(&body{c: c}),
		ContentLength: max(int64(source.Header.ContentLength()), 0),
		Host:          string(source.Host()),
		RemoteAddr:    c.RequestCtx().RemoteAddr().String(),
		RequestURI:    string(source.RequestURI()),
		TLS:           c.RequestCtx().TLSConnectionState(),
		Pattern:       c.FullPath(),
	}).WithContext(ctx)
	if path != routed {
		r.URL.RawPath = routed
	}
	for name, value := range source.Header.All() {
		r.Header.Add(string(name), string(value))
	}
	// The middleware reads a body of unknown length only if a key function asks
	// for it. So a stream is left to the handler, and nothing is decompressed in vain.
	if source.IsBodyStream() || r.Header.Get(fiber.HeaderContentEncoding) != "" {
		r.ContentLength = -1
	}
	r.Header.Del(fiber.HeaderContentEncoding) // r.Body is decoded
	for _, name := range c.Route().Params {
		value := decode(strings.Clone(c.Params(name)))
		r.SetPathValue(name, value)
		if name == "*1" || name == "+1" { // c.Params takes "*" and "+" for these
			r.SetPathValue(name[:1], value)
		}
	}
	return r, wellFormed
}

var errStreamed = fmt.Errorf("%w: under Fiber's StreamRequestBody the id cannot come from the body", middleware.ErrMisconfigured)

// A body reads what c.Body gives the handler, without using it up. It calls
// c.Body only when it is read, since that call may decompress the body, or
// rebuild it from a parsed multipart form.
type body struct {
	c    fiber.Ctx
	rest *bytes.Reader
}

func (b *body) Read(p []byte) (int, error) {
	if b.c.Request().IsBodyStream() {
		return 0, errStreamed
	}
	if b.rest == nil {
		b.rest = bytes.NewReader(b.c.Body())
	}
	return b.rest.Read(p)
}
