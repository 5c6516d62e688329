package weblockgrpc

import (
	"fmt"
	"net/http"
	"reflect"

	"github.com/weblock/weblock/middleware"
)

// A messageFunc returns a call's request, or the first one of a stream.
type messageFunc func() (any, error)

type messageKey struct{}

// FromRequest takes the id from the request message, or from the first message
// of a stream. get is usually a generated getter, (*pb.EditRequest).GetProjectId.
// For several types of request, let M be an interface with that getter. A request
// that is no M is logged, and answered with MISCONFIGURED.
//
// A getter returns zero for a field that is not set. So an unset string is
// refused with BAD_ID, but an unset integer locks the id "0".
func FromRequest[M any, ID ~string | ~int32 | ~int64 | ~uint32 | ~uint64](get func(M) ID) middleware.KeyFunc {
	if get == nil {
		panic("weblockgrpc: FromRequest needs a function")
	}
	return func(r *http.Request) (string, error) {
		next, ok := r.Context().Value(messageKey{}).(messageFunc)
		if !ok {
			return "", fmt.Errorf("%w: FromRequest works only under weblockgrpc.Unary or Stream", middleware.ErrMisconfigured)
		}
		message, err := next()
		if err != nil {
			return "", err
		}
		request, ok := message.(M)
		if !ok {
			return "", fmt.Errorf("%w: the request is a %T, and FromRequest takes a %v; name the methods to lock",
				middleware.ErrMisconfigured, message, reflect.TypeFor[M]())
		}
		return fmt.Sprint(get(request)), nil
	}
}
