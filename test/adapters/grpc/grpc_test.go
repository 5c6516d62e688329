// Package grpc compares the gRPC interceptors with no lock, beside common kinds of interceptor.
package grpc

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/weblock/weblock/contrib/weblockgrpc"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/test/adapters/differential"
	"github.com/weblock/weblock/weblocker"
)

type withPayload interface{ GetPayload() *pb.Payload }

func textOf(m withPayload) string { return string(m.GetPayload().GetBody()) }

func payload(text string) *pb.Payload { return &pb.Payload{Body: []byte(text)} }

var fromPayload = weblockgrpc.FromRequest(textOf)

// An interceptor is the same behaviour for unary and for streaming methods.
type interceptor struct {
	unary  grpc.UnaryServerInterceptor
	stream grpc.StreamServerInterceptor
}

func wrap(lock adaptertest.Lock) interceptor {
	return interceptor{weblockgrpc.Unary(lock), weblockgrpc.Stream(lock)}
}

// A handlerFunc is the rest of a chain of interceptors.
type handlerFunc = func(context.Context) error

// around makes an interceptor of a function that needs only the context and the error.
func around(intercept func(context.Context, handlerFunc) error) interceptor {
	return interceptor{
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, _ error) {
			err := intercept(ctx, func(ctx context.Context) (err error) {
				response, err = handler(ctx, request)
				return err
			})
			return response, err
		},
		func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return intercept(stream.Context(), func(ctx context.Context) error { return handler(server, streamWithContext{stream, ctx}) })
		},
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

// onMessage makes an interceptor that sees each request and each response, and can reject it.
func onMessage(check func(withPayload) error) interceptor {
	return interceptor{
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if err := check(request.(withPayload)); err != nil {
				return nil, err
			}
			response, err := handler(ctx, request)
			if message, ok := response.(withPayload); ok {
				_ = check(message) // the handler's own error is the one to return
			}
			return response, err
		},
		func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return handler(server, checkedStream{stream, check})
		},
	}
}

type checkedStream struct {
	grpc.ServerStream
	check func(withPayload) error
}

func (s checkedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.check(m.(withPayload))
}

func (s checkedStream) SendMsg(m any) error {
	if err := s.check(m.(withPayload)); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

var recovery = around(func(ctx context.Context, next handlerFunc) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = status.Errorf(codes.Internal, "recovered: %v", p)
		}
	}()
	return next(ctx)
})

// A service echoes each request, and does its work once the last has arrived.
type service struct {
	pb.UnimplementedTestServiceServer
	work handlerFunc
}

func (s service) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: request.GetPayload()}, s.work(ctx)
}

func (s service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return s.work(stream.Context())
		} else if err != nil {
			return err
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: request.GetPayload()}); err != nil {
			return err
		}
	}
}

const maxMessage = 1 << 10

// serve starts a server with these interceptors, outermost first, and returns its client.
func serve(t *testing.T, work handlerFunc, chain []interceptor, dial ...grpc.DialOption) pb.TestServiceClient {
	opts := []grpc.ServerOption{grpc.MaxRecvMsgSize(maxMessage)}
	for _, i := range chain {
		opts = append(opts, grpc.ChainUnaryInterceptor(i.unary), grpc.ChainStreamInterceptor(i.stream))
	}
	server := grpc.NewServer(opts...)
	pb.RegisterTestServiceServer(server, service{work: work})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	redistest.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), append(dial, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	redistest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return pb.NewTestServiceClient(conn)
}

// A callFunc makes a call whose first message is id, and returns all the replies.
type callFunc func(ctx context.Context, client pb.TestServiceClient, id string, opts ...grpc.CallOption) (string, error)

func callUnary(ctx context.Context, client pb.TestServiceClient, id string, opts ...grpc.CallOption) (string, error) {
	response, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: payload(id)}, opts...)
	return textOf(response), err
}

func callStream(ctx context.Context, client pb.TestServiceClient, id string, opts ...grpc.CallOption) (replies string, _ error) {
	stream, err := client.FullDuplexCall(ctx, opts...)
	if err != nil {
		return "", err
	}
	for _, text := range []string{id, "second"} {
		_ = stream.Send(&pb.StreamingOutputCallRequest{Payload: payload(text)}) // Recv tells why it failed
	}
	_ = stream.CloseSend()
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return replies, nil
		} else if err != nil {
			return replies, err
		}
		replies += textOf(response) + ";"
	}
}

func eachKindOfCall(t *testing.T, test func(*testing.T, callFunc)) {
	t.Run("unary", func(t *testing.T) { test(t, callUnary) })
	t.Run("stream", func(t *testing.T) { test(t, callStream) })
}

type userKey struct{}

// A scenario is a call to make beside an interceptor.
type scenario struct {
	stock     func(*differential.Trial) interceptor
	id        string // by default 7
	options   []grpc.CallOption
	afterWork handlerFunc // by default, nothing
}

func (s scenario) run(trial *differential.Trial, call callFunc) {
	observe := around(func(ctx context.Context, next handlerFunc) error {
		defer trial.Finished()
		err := next(ctx)
		trial.Note("outer interceptor", err)
		return err
	})
	work := func(ctx context.Context) error {
		incoming, _ := metadata.FromIncomingContext(ctx)
		method, _ := grpc.Method(ctx)
		_, hasPeer := peer.FromContext(ctx)
		_, hasDeadline := ctx.Deadline()
		trial.Note("handler", incoming.Get("tenant"), method, hasPeer, hasDeadline, ctx.Value(userKey{}))
		trial.Note("SetHeader fails", grpc.SetHeader(ctx, metadata.Pairs("version", "2")) != nil)
		trial.Note("SetTrailer fails", grpc.SetTrailer(ctx, metadata.Pairs("cost", "3")) != nil)
		switch err := trial.Work(ctx); {
		case errors.Is(err, differential.ErrWork):
			detailed, _ := status.New(codes.AlreadyExists, err.Error()).WithDetails(&errdetails.ErrorInfo{Reason: "DUPLICATE"})
			return detailed.Err()
		case err != nil || s.afterWork == nil:
			return err
		}
		return s.afterWork(ctx)
	}
	client := serve(trial.T, work, append([]interceptor{observe, recovery}, differential.Chain(trial, wrap, s.stock(trial))...))

	trial.Call(func(ctx context.Context) {
		var header, trailer metadata.MD
		ctx = metadata.AppendToOutgoingContext(ctx, "tenant", "a", "tenant", "b")
		replies, err := call(ctx, client, s.id, append([]grpc.CallOption{grpc.Header(&header), grpc.Trailer(&trailer)}, s.options...)...)
		trial.Note("status", err, len(status.Convert(err).Details()))
		if trial.Outcome != differential.ClientLeaves { // what arrives before a client leaves is a matter of timing
			trial.Note("response", replies, header, trailer)
		}
	})
}

func (s scenario) compare(t *testing.T, c differential.Case) {
	if s.id == "" {
		s.id = "7"
	}
	eachKindOfCall(t, func(t *testing.T, call callFunc) {
		c.Key, c.Run = fromPayload, func(trial *differential.Trial) { s.run(trial, call) }
		differential.Compare(t, c)
	})
}

// always makes a function of a trial from an interceptor that notes nothing.
func always(i interceptor) func(*differential.Trial) interceptor {
	return func(*differential.Trial) interceptor { return i }
}

func deadlineAfter(limit time.Duration) interceptor {
	return around(func(ctx context.Context, next handlerFunc) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return next(ctx)
	})
}

var requestID = around(func(ctx context.Context, next handlerFunc) error {
	if err := grpc.SetHeader(ctx, metadata.Pairs("request-id", "1")); err != nil {
		return err
	}
	defer func() { _ = grpc.SetTrailer(ctx, metadata.Pairs("served-by", "a")) }()
	return next(ctx)
})

func TestInterceptorsBehaveAsWithNoLock(t *testing.T) {
	for name, s := range map[string]scenario{
		"recovery":    {stock: always(recovery)},
		"timeout":     {stock: always(deadlineAfter(differential.Patience))},
		"request id":  {stock: always(requestID)},
		"compression": {stock: always(recovery), options: []grpc.CallOption{grpc.UseCompressor(gzip.Name)}},
		"authentication": {stock: always(around(func(ctx context.Context, next handlerFunc) error {
			return next(context.WithValue(ctx, userKey{}, "ada"))
		}))},
		"logging": {stock: func(trial *differential.Trial) interceptor {
			return onMessage(func(m withPayload) error {
				trial.Note("log", textOf(m))
				return nil
			})
		}},
	} {
		t.Run(name, func(t *testing.T) { s.compare(t, differential.Case{}) })
	}
}

var onSuccess = differential.Case{Outcomes: []differential.Outcome{differential.Success}}

func TestRejectedMessageKeepsItsStatus(t *testing.T) {
	forbid := onMessage(func(withPayload) error { return status.Error(codes.PermissionDenied, "not your project") })
	scenario{stock: always(forbid)}.compare(t, onSuccess)
}

func TestMessageOverTheLimitKeepsItsStatus(t *testing.T) {
	// Only a stream: an oversized unary request never reaches an interceptor.
	c, s := onSuccess, scenario{stock: always(recovery), id: strings.Repeat("a", 2*maxMessage)}
	c.Key, c.Run = fromPayload, func(trial *differential.Trial) { s.run(trial, callStream) }
	differential.Compare(t, c)
}

// An expiringContext passes its deadline when the test says so, however busy the machine is.
type expiringContext struct {
	context.Context
	expired chan struct{}
}

func (c expiringContext) Done() <-chan struct{} { return c.expired }

func (c expiringContext) Err() error {
	select {
	case <-c.expired:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func TestDeadlineInTheHandlerBehavesAsWithNoLock(t *testing.T) {
	type expiryKey struct{}
	scenario{
		stock: always(around(func(ctx context.Context, next handlerFunc) error {
			expired := make(chan struct{})
			return next(expiringContext{context.WithValue(ctx, expiryKey{}, expired), expired})
		})),
		afterWork: func(ctx context.Context) error {
			close(ctx.Value(expiryKey{}).(chan struct{}))
			differential.Await(t, ctx.Done(), "the deadline")
			return status.FromContextError(ctx.Err()).Err()
		},
	}.compare(t, onSuccess)
}

func succeed(context.Context) error { return nil }

func TestDeadlinesInTheQueueUnderLoad(t *testing.T) {
	eachKindOfCall(t, func(t *testing.T, call callFunc) {
		locker := adaptertest.NewLocker(t)
		locker.Hold(adaptertest.Namespace, "7")
		lock := middleware.Lock(locker.WebLocker, adaptertest.Namespace, fromPayload)
		client := serve(t, succeed, []interceptor{deadlineAfter(5 * time.Millisecond), wrap(lock)})
		differential.Load(t, 8, func(int) {
			if _, err := call(t.Context(), client, "7"); status.Code(err) != codes.DeadlineExceeded {
				t.Errorf("got %v", err)
			}
		})
	})
}

func reasonOf(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetReason()
		}
	}
	return ""
}

var noWait = middleware.WithLockOptions(weblocker.WithNoWait())

func TestErrorHandlerCannotTurnAProblemIntoASuccess(t *testing.T) {
	for name, handle := range map[string]func(http.ResponseWriter, *http.Request, middleware.Problem){
		"only a body": func(w http.ResponseWriter, _ *http.Request, _ middleware.Problem) { _, _ = io.WriteString(w, "sorry") },
		"only a 200":  func(w http.ResponseWriter, _ *http.Request, _ middleware.Problem) { w.WriteHeader(http.StatusOK) },
		"nothing":     func(http.ResponseWriter, *http.Request, middleware.Problem) {},
	} {
		t.Run(name, func(t *testing.T) {
			eachKindOfCall(t, func(t *testing.T, call callFunc) {
				locker := adaptertest.NewLocker(t)
				locker.Hold(adaptertest.Namespace, "busy")
				outer := middleware.Lock(locker.WebLocker, "tenant", fromPayload)
				inner := middleware.Lock(locker.WebLocker, adaptertest.Namespace, fromPayload, noWait, middleware.WithErrorHandler(handle))
				both := func(next http.Handler) http.Handler { return outer(inner(next)) }
				for _, lock := range []adaptertest.Lock{inner, both} {
					client := serve(t, func(ctx context.Context) error {
						_, err := locker.ForceRelease(ctx, adaptertest.Namespace, "lost")
						return err
					}, []interceptor{wrap(lock)})
					if _, err := call(t.Context(), client, "lost"); status.Code(err) != codes.Internal || reasonOf(err) != "LOCK_LOST" {
						t.Errorf("a lost lock gave %v", err)
					}
					if _, err := call(t.Context(), client, "busy"); status.Code(err) != codes.Aborted || reasonOf(err) != "BUSY" {
						t.Errorf("a busy lock gave %v", err)
					}
				}
			})
		})
	}
}

func TestUnsetIntegerIDIsZeroAndUnsetStringIsRefused(t *testing.T) {
	locker := adaptertest.NewLocker(t)
	locker.Hold(adaptertest.Namespace, "0")
	for want, key := range map[string]middleware.KeyFunc{"BUSY": weblockgrpc.FromRequest((*pb.SimpleRequest).GetResponseSize), "BAD_ID": fromPayload} {
		client := serve(t, succeed, []interceptor{wrap(middleware.Lock(locker.WebLocker, adaptertest.Namespace, key, noWait))})
		if _, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{}); reasonOf(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHeaderSetOutsideTheLockTurnsRetriesOff(t *testing.T) {
	policy := grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
		"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["ABORTED"]}}]}`)
	for position, want := range map[differential.Position]int32{differential.Outside: 1, differential.Inside: 2} {
		locker := adaptertest.NewLocker(t)
		locker.Hold(adaptertest.Namespace, "7")
		var attempts atomic.Int32
		lock := wrap(middleware.Lock(locker.WebLocker, adaptertest.Namespace, fromPayload, noWait,
			middleware.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, p middleware.Problem) {
				attempts.Add(1)
				w.Header().Set("Retry-After", "0") // so that the test does not wait
				w.WriteHeader(p.Status)
			})))
		chain := []interceptor{requestID, lock}
		if position == differential.Inside {
			chain = []interceptor{lock, requestID}
		}
		if _, err := callUnary(t.Context(), serve(t, succeed, chain, policy), "7"); status.Code(err) != codes.Aborted || attempts.Load() != want {
			t.Errorf("with the header set %s, got %v after %d attempts, want %d", position, err, attempts.Load(), want)
		}
	}
}
