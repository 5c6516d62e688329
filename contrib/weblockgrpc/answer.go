package weblockgrpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weblock/weblock/middleware"
)

// pushbackTrailer controls gRPC's own retries. It has the milliseconds to wait
// first, or a negative number for no retry.
const pushbackTrailer = "grpc-retry-pushback-ms"

// codeFor maps an HTTP status to a gRPC code. Any other status is Internal.
var codeFor = map[int]codes.Code{
	http.StatusBadRequest:         codes.InvalidArgument,
	http.StatusConflict:           codes.FailedPrecondition,
	http.StatusLocked:             codes.Aborted,
	http.StatusTooManyRequests:    codes.ResourceExhausted,
	http.StatusServiceUnavailable: codes.Unavailable,
}

// An answer is what the middleware itself writes.
type answer struct {
	header  http.Header
	status  int
	body    bytes.Buffer
	problem *middleware.Problem // nil unless the middleware has answered in place of the handler
}

// RecordProblem is called by the middleware before its error handler runs.
func (a *answer) RecordProblem(p middleware.Problem) { a.problem = &p }

func (a *answer) Header() http.Header         { return a.header }
func (a *answer) Write(p []byte) (int, error) { return a.body.Write(p) }
func (a *answer) WriteHeader(status int)      { a.status = status }

// statusError sets the call's trailer, and returns the answer as a status error.
func (a *answer) statusError(ctx context.Context) error {
	var problem middleware.Problem
	if a.problem != nil {
		problem = *a.problem
	}
	// A user's error handler may reword the problem or choose another failure. It
	// may also write anything else, which must not turn the problem into a success.
	httpStatus := a.status
	if httpStatus <= http.StatusOK {
		httpStatus = problem.Status
	}
	var written middleware.Problem
	if json.Unmarshal(a.body.Bytes(), &written) == nil && written.Type != "" {
		problem = written
	}
	if problem.Type == middleware.TypeCanceled && ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}

	message := http.StatusText(httpStatus)
	var details []protoadapt.MessageV1
	if name, ok := strings.CutPrefix(problem.Type, "urn:weblock:problem:"); ok {
		message = problem.Title + ". " + problem.Detail
		details = append(details, &errdetails.ErrorInfo{Domain: "weblock", Reason: strings.ToUpper(strings.ReplaceAll(name, "-", "_"))})
	}
	pushback := int64(-1)
	if seconds, err := strconv.Atoi(a.header.Get("Retry-After")); err == nil {
		delay := time.Duration(seconds) * time.Second
		details, pushback = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(delay)}), delay.Milliseconds()
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackTrailer, strconv.FormatInt(pushback, 10))) // fails only if the call is over

	refusal, err := status.New(cmp.Or(codeFor[httpStatus], codes.Internal), message).WithDetails(details...)
	if err != nil {
		return err
	}
	return refusal.Err()
}
