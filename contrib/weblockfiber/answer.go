package weblockfiber

import (
	"bytes"
	"net/http"

	"github.com/valyala/fasthttp"
)

// discardResponse takes back all that the handlers made of the response. None
// of it has been sent, since Fiber sends nothing until they have returned.
func discardResponse(ctx *fasthttp.RequestCtx, before *fasthttp.ResponseHeader) {
	ctx.Response.ResetBody()
	before.CopyTo(&ctx.Response.Header)
	ctx.Hijack(nil)
	ctx.HijackSetNoResponse(false)
}

// An answer is what the middleware itself writes: a refusal, or only headers.
type answer struct {
	header http.Header
	status int // 0 if the handlers' response stands
	body   bytes.Buffer
}

func (a *answer) Header() http.Header { return a.header }

func (a *answer) WriteHeader(status int) {
	if a.status == 0 && status >= http.StatusOK {
		a.status = status
	}
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	return a.body.Write(p)
}

func (a *answer) addHeaders(response *fasthttp.Response) {
	for name, values := range a.header {
		for _, value := range values {
			response.Header.Add(name, value)
		}
	}
}

func (a *answer) send(response *fasthttp.Response) {
	a.addHeaders(response)
	response.SetStatusCode(a.status)
	response.SetBody(a.body.Bytes())
}

// sendRefusal is send for a request whose handlers have not run. The body goes
// as a stream of unknown length, because Fiber's idempotency middleware stores
// any other response, and would give the refusal to every retry.
func (a *answer) sendRefusal(response *fasthttp.Response) {
	const unknownLength = -1
	a.addHeaders(response)
	response.SetStatusCode(a.status)
	response.SetBodyStream(&a.body, unknownLength)
}
