package weblockgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weblock/weblock/contrib/weblockgrpc"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

const (
	unaryMethod  = pb.TestService_UnaryCall_FullMethodName
	streamMethod = pb.TestService_FullDuplexCall_FullMethodName
)

type duplex = pb.TestService_FullDuplexCallServer

var (
	fromPayload = weblockgrpc.FromRequest(func(m interface{ GetPayload() *pb.Payload }) string { return string(m.GetPayload().GetBody()) })
	noWait      = middleware.WithLockOptions(weblocker.WithNoWait())
)

func payload(text string) *pb.Payload { return &pb.Payload{Body: []byte(text)} }

type service struct {
	pb.UnimplementedTestServiceServer
	unary  func(context.Context) (reply string, err error)
	stream func(duplex) error
}

func (s service) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	reply, err := s.unary(ctx)
	return &pb.SimpleResponse{Payload: payload(reply)}, err
}

func (s service) FullDuplexCall(stream duplex) error { return s.stream(stream) }

func (service) EmptyCall(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }

func recoverInto(err *error) {
	if recover() != nil {
		*err = status.Error(codes.Internal, "a panic")
	}
}

// serve locks the two methods of s, and returns a client.
func serve(t *testing.T, s service, locks []adaptertest.Lock, dial ...grpc.DialOption) pb.TestServiceClient {
	opts := []grpc.ServerOption{
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
			defer recoverInto(&err)
			return handler(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
			defer recoverInto(&err)
			return handler(server, stream)
		}),
	}
	for _, lock := range locks {
		opts = append(opts, grpc.ChainUnaryInterceptor(weblockgrpc.Unary(lock, unaryMethod)), grpc.ChainStreamInterceptor(weblockgrpc.Stream(lock)))
	}
	server := grpc.NewServer(opts...)
	pb.RegisterTestServiceServer(server, s)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	redistest.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.Dial("passthrough:///"+listener.Addr().String(), append(dial, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	redistest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return pb.NewTestServiceClient(conn)
}

func callUnary(ctx context.Context, client pb.TestServiceClient, id string) (string, error) {
	response, err := client.UnaryCall(metadata.AppendToOutgoingContext(ctx, "project-id", id), &pb.SimpleRequest{Payload: payload(id)})
	return string(response.GetPayload().GetBody()), err
}

// callStream sends the id and a second message, and returns all the replies.
func callStream(ctx context.Context, client pb.TestServiceClient, id string) (replies string, _ error) {
	stream, err := client.FullDuplexCall(metadata.AppendToOutgoingContext(ctx, "project-id", id))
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
		replies += string(response.GetPayload().GetBody())
	}
}

func send(stream duplex, text string) error {
	return stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(text)})
}

var wantCodes = map[string]codes.Code{
	"BUSY": codes.Aborted, "QUEUE_FULL": codes.ResourceExhausted, "UNAVAILABLE": codes.Unavailable,
	"BAD_ID": codes.InvalidArgument, "MISCONFIGURED": codes.Internal, "LOCK_LOST": codes.Internal,
}

// answerOf also checks that a refusal's code fits its reason.
func answerOf(t *testing.T, reply string, err error) (answer adaptertest.Answer) {
	if err == nil {
		answer.Reply = reply
	}
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			answer.Problem = "urn:" + detail.Domain + ":problem:" + strings.ToLower(strings.ReplaceAll(detail.Reason, "_", "-"))
			if status.Code(err) != wantCodes[detail.Reason] {
				t.Errorf("%s came as %v", detail.Reason, err)
			}
		case *errdetails.RetryInfo:
			answer.RetryAfter = detail.RetryDelay.AsDuration()
		}
	}
	return answer
}

func TestPromises(t *testing.T) {
	for keyName, key := range map[string]middleware.KeyFunc{"request": fromPayload, "metadata": middleware.Header("project-id")} {
		for method, call := range map[string]func(context.Context, pb.TestServiceClient, string) (string, error){unaryMethod: callUnary, streamMethod: callStream} {
			t.Run(keyName+method, func(t *testing.T) {
				adaptertest.Run(t, adaptertest.Adapter{Key: key, Route: method,
					Serve: func(t *testing.T, handler func(adaptertest.Call), locks ...adaptertest.Lock) adaptertest.Client {
						client := serve(t, serviceOf(handler), locks)
						return func(ctx context.Context, id string) adaptertest.Answer {
							reply, err := call(ctx, client, id)
							return answerOf(t, reply, err)
						}
					},
				})
			})
		}
	}
}

func serviceOf(handler func(adaptertest.Call)) service {
	handle := func(ctx context.Context, reply func(string)) {
		handler(adaptertest.Call{
			Context:   ctx,
			Reply:     reply,
			Committed: func() error { return weblockgrpc.Committed(ctx) },
			Unlock:    func() error { return weblockgrpc.Unlock(ctx) },
		})
	}
	return service{
		unary: func(ctx context.Context) (reply string, _ error) {
			handle(ctx, func(text string) { reply = text })
			return reply, nil
		},
		stream: func(stream duplex) error {
			handle(stream.Context(), func(text string) { _ = send(stream, text) })
			return nil
		},
	}
}

func TestStreamGetsEveryMessageUntilTheLockIsLost(t *testing.T) {
	locker := adaptertest.NewLocker(t)
	lock := middleware.Lock(locker.WebLocker, adaptertest.Namespace, middleware.Join(fromPayload, fromPayload))
	client := serve(t, service{stream: func(stream duplex) error {
		for {
			request, err := stream.Recv()
			if err != nil {
				return status.Error(codes.OutOfRange, err.Error())
			}
			text := string(request.GetPayload().GetBody())
			_ = send(stream, text+";")
			if text == "lost" {
				_, _ = locker.ForceRelease(t.Context(), adaptertest.Namespace, "lost/lost")
				if _, err := stream.Recv(); !errors.Is(err, weblocker.ErrLockLost) || !errors.Is(send(stream, "late"), weblocker.ErrLockLost) {
					t.Errorf("the stream goes on after the loss: %v", err)
				}
			}
		}
	}}, []adaptertest.Lock{lock, lock})

	if replies, err := callStream(t.Context(), client, "7"); replies != "7;second;" || status.Code(err) != codes.OutOfRange {
		t.Errorf("got %q, %v; want both messages and the handler's error", replies, err)
	}
	if replies, err := callStream(t.Context(), client, "lost"); replies != "lost;" || answerOf(t, "", err).Problem != middleware.TypeLockLost {
		t.Errorf("got %q, %v; want one message and LOCK_LOST", replies, err)
	}
}

func TestRetryPolicyRepeatsOnlyWhatIsSafe(t *testing.T) {
	locker := adaptertest.NewLocker(t)
	release := locker.Hold(adaptertest.Namespace, "7")
	lock := middleware.Lock(locker.WebLocker, adaptertest.Namespace, fromPayload, noWait,
		middleware.WithErrorHandler(func(w http.ResponseWriter, r *http.Request, p middleware.Problem) {
			release()
			p.ServeHTTP(w, r)
		}))
	var runs atomic.Int32
	client := serve(t, service{unary: func(ctx context.Context) (string, error) {
		runs.Add(1)
		_, err := locker.ForceRelease(ctx, adaptertest.Namespace, "7")
		return "saved", err
	}}, []adaptertest.Lock{lock}, grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
		"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["ABORTED", "INTERNAL"]}}]}`))

	if reply, err := callUnary(t.Context(), client, "7"); answerOf(t, reply, err).Problem != middleware.TypeLockLost || runs.Load() != 1 {
		t.Errorf("got %v after %d runs; want the busy call repeated, and the lost one not", err, runs.Load())
	}
}

func TestIntegerIDThroughAnInterface(t *testing.T) {
	type sized interface{ GetResponseSize() int32 }
	key := weblockgrpc.FromRequest(sized.GetResponseSize)
	lock := middleware.Lock(adaptertest.NewLocker(t).WebLocker, adaptertest.Namespace, key)
	response, err := serve(t, serviceOf(adaptertest.ReplyWithID), []adaptertest.Lock{lock}).UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: -7})
	if id := string(response.GetPayload().GetBody()); id != "-7" {
		t.Errorf("the id is %q, %v", id, err)
	}
}

func TestOnlyNamedMethodsAreLocked(t *testing.T) {
	locker := adaptertest.NewLocker(t)
	wrongType := weblockgrpc.FromRequest((*pb.EchoStatus).GetCode)
	client := serve(t, service{}, []adaptertest.Lock{middleware.Lock(locker.WebLocker, adaptertest.Namespace, wrongType)})
	if _, err := client.EmptyCall(t.Context(), &pb.Empty{}); err != nil {
		t.Error(err)
	}
	if reply, err := callUnary(t.Context(), client, "7"); answerOf(t, reply, err).Problem != middleware.TypeMisconfigured {
		t.Errorf("a request of another type gave %v", err)
	}

	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "FullMethodName") {
			t.Errorf("a short name gave the panic %q", got)
		}
	}()
	weblockgrpc.Unary(middleware.Lock(locker.WebLocker, adaptertest.Namespace, fromPayload), "UnaryCall")
}
