package weblockgrpc

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/weblock/weblock/middleware"
)

// A stream is what a locked handler sends and receives on.
type stream struct {
	grpc.ServerStream
	method string
	ctx    context.Context

	first    proto.Message // if it was received early, for its id
	firstErr error         // why it could not be received
	replayed bool          // the handler has been given first or firstErr

	mu     sync.Mutex          // guards writer, since one goroutine may send while another receives
	writer http.ResponseWriter // the middleware's; nil once the handler has returned
}

func (s *stream) Context() context.Context { return s.ctx }

// peek receives the first message, and keeps it for the handler.
func (s *stream) peek() (any, error) {
	if s.first == nil && s.firstErr == nil {
		message, err := newRequest(s.method)
		if err != nil {
			return nil, fmt.Errorf("%w: the request type of %s is unknown, so take the id from metadata: %w", middleware.ErrMisconfigured, s.method, err)
		}
		if s.firstErr = s.ServerStream.RecvMsg(message); s.firstErr == nil {
			s.first = message
		}
	}
	return s.first, s.firstErr
}

// newRequest returns an empty request for a method. An interceptor is not told
// the type, but generated code registers it.
func newRequest(method string) (proto.Message, error) {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", "."))
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return nil, err
	}
	descriptor, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, protoregistry.NotFound
	}
	input, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.Input().FullName())
	if err != nil {
		return nil, err
	}
	return input.New().Interface(), nil
}

func (s *stream) RecvMsg(m any) error {
	if err := s.lost(); err != nil {
		return err
	}
	err := s.receive(m)
	if lost := s.lost(); lost != nil {
		return lost
	}
	return err
}

func (s *stream) receive(m any) error {
	peeked := s.first != nil || s.firstErr != nil
	if !peeked || s.replayed {
		return s.ServerStream.RecvMsg(m)
	}
	if s.firstErr != nil { // a user's key function did without the message
		s.replayed = true
		return s.firstErr
	}
	into, ok := m.(proto.Message)
	sameType := ok && into.ProtoReflect().Descriptor() == s.first.ProtoReflect().Descriptor()
	if !sameType {
		return status.Errorf(codes.Internal, "weblockgrpc: the first message was received as a %T, not a %T", s.first, m)
	}
	proto.Reset(into)
	proto.Merge(into, s.first)
	s.replayed = true
	return nil
}

func (s *stream) SendMsg(m any) error {
	if err := s.lost(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

// lost returns an error if the lock was lost before the work was committed. It
// finds out with an empty write to the middleware's writer, which fails in just
// that case, and does not begin the response, so the status can still be replaced.
func (s *stream) lost() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer == nil {
		return nil
	}
	_, err := s.writer.Write(nil)
	return err
}

// detach is called when the handler has returned. The handler may have left a
// goroutine blocked in RecvMsg, which must not use the writer while the middleware does.
func (s *stream) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer = nil
}
