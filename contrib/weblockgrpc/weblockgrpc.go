package weblockgrpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weblock/weblock/middleware"
)

// Unary turns the result of middleware.Lock or middleware.LockAll into an
// interceptor for these unary methods, or for all if none is named. The
// handler's context holds the lock, and ends if it is lost. Unary panics on a
// name that is not of the form "/package.Service/Method".
func Unary(lock func(http.Handler) http.Handler, methods ...string) grpc.UnaryServerInterceptor {
	i := newInterceptor(lock, methods)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if !i.covers(info.FullMethod) {
			return handler(ctx, request)
		}
		var response any
		var err error
		refusal := i.run(ctx, info.FullMethod, func() (any, error) { return request, nil }, func(ctx context.Context, _ http.ResponseWriter) {
			response, err = handler(ctx, request)
		})
		if refusal != nil {
			return nil, refusal.statusError(ctx)
		}
		return response, err
	}
}

// Stream is [Unary] for streaming methods. The lock is held until the handler
// returns or calls [Unlock]. Once it is lost, sending and receiving fail, and the
// stream ends with LOCK_LOST whatever it has sent, unless [Committed] came first.
//
// A receive that is already waiting is not woken by the loss. Give a long stream
// weblocker.WithAutoRenew. If the first message is needed for the id and cannot be received, or an
// outer interceptor rejects it, the call ends with that error.
func Stream(lock func(http.Handler) http.Handler, methods ...string) grpc.StreamServerInterceptor {
	i := newInterceptor(lock, methods)
	return func(server any, outer grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if !i.covers(info.FullMethod) {
			return handler(server, outer)
		}
		s := &stream{ServerStream: outer, method: info.FullMethod}
		var err error
		refusal := i.run(outer.Context(), info.FullMethod, s.peek, func(ctx context.Context, w http.ResponseWriter) {
			s.ctx, s.writer = ctx, w
			defer s.detach()
			err = handler(server, s)
		})
		handlerRan := s.ctx != nil
		receiveFailed := s.firstErr != nil && !errors.Is(s.firstErr, io.EOF)
		switch {
		case refusal == nil:
			return err
		case receiveFailed && !handlerRan:
			// The id is not at fault: the call has ended, or an outer interceptor has
			// rejected the message. The handler would have got the same error.
			return s.firstErr
		default:
			return refusal.statusError(outer.Context())
		}
	}
}

// Committed is [middleware.Committed] for the context of a gRPC handler.
func Committed(ctx context.Context) error {
	return middleware.Committed(new(http.Request).WithContext(ctx))
}

// Unlock is [middleware.Unlock] for the context of a gRPC handler.
func Unlock(ctx context.Context) error {
	return middleware.Unlock(new(http.Request).WithContext(ctx))
}

type interceptor struct {
	lock    func(http.Handler) http.Handler
	methods []string // none means all
}

var fullMethodName = regexp.MustCompile(`^/[\w.]+/\w+$`)

func newInterceptor(lock func(http.Handler) http.Handler, methods []string) interceptor {
	if lock == nil {
		panic("weblockgrpc: the lock is nil")
	}
	for _, method := range methods {
		if !fullMethodName.MatchString(method) {
			panic(fmt.Sprintf(`weblockgrpc: %q would match no call; give a full name such as "/package.Service/Method", or its generated FullMethodName constant`, method))
		}
	}
	return interceptor{lock, slices.Clone(methods)}
}

func (i interceptor) covers(method string) bool {
	return len(i.methods) == 0 || slices.Contains(i.methods, method)
}

// run takes a call through the middleware. It returns the middleware's own
// answer, or nil if the result of handle stands.
func (i interceptor) run(ctx context.Context, method string, message messageFunc, handle func(context.Context, http.ResponseWriter)) *answer {
	request := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: method}, Pattern: method, Header: http.Header{}, Body: http.NoBody}
	incoming, _ := metadata.FromIncomingContext(ctx)
	for name, values := range incoming {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	own, ran := &answer{header: http.Header{}}, false
	i.lock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ran = true
		handle(r.Context(), w)
	})).ServeHTTP(own, request.WithContext(context.WithValue(ctx, messageKey{}, message)))
	// The status tells of a problem too, for a lock that hides own behind a writer with no Unwrap.
	if !ran || own.problem != nil || own.status > http.StatusOK {
		return own
	}
	return nil
}
