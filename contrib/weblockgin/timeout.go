package weblockgin

import (
	"reflect"

	"github.com/gin-gonic/gin"

	"github.com/weblock/weblock/internal/adapter"
)

// gin-contrib/timeout runs the rest of the chain on a second goroutine, and at
// the timeout answers on the first. That has two consequences for a lock inside it.
//
// Its writer synchronizes only Write and WriteHeader with that answer. Status,
// Size, Written and WriteHeaderNow reach the real writer, and the last of them
// can crash the process with concurrent writes to the header map. The adapter
// calls none of these.
//
// It also reads c.Request at the timeout, with no synchronization. The adapter
// has to assign that field to give the handlers their lock, so it can only warn.
var timeoutWarning = &adapter.Warning{
	Problem: "the lock is inside gin-contrib/timeout, which at a timeout reads the c.Request that the lock replaces: a data race",
	Fix:     "in its place, use middleware that only sets a deadline on c.Request's context, or http.TimeoutHandler around the router",
}

// isTimeoutWriter reports whether w is the writer of gin-contrib/timeout, or
// wraps it. gin's writers wrap one another by embedding, and have no Unwrap. The
// type is known by its name, so that users need not compile its module.
func isTimeoutWriter(w gin.ResponseWriter) bool {
	const maxDepth = 16 // in case a writer wraps itself
	for range maxDepth {
		if reflect.TypeOf(w).String() == "*timeout.Writer" {
			return true
		}
		if w = embeddedWriter(w); w == nil {
			break
		}
	}
	return false
}

// embeddedWriter returns the writer that w embeds, or nil.
func embeddedWriter(w gin.ResponseWriter) gin.ResponseWriter {
	wrapper := reflect.Indirect(reflect.ValueOf(w))
	if wrapper.Kind() != reflect.Struct {
		return nil
	}
	for i := range wrapper.NumField() {
		if field := wrapper.Field(i); field.Type() == reflect.TypeFor[gin.ResponseWriter]() && field.CanInterface() {
			embedded, _ := field.Interface().(gin.ResponseWriter)
			return embedded
		}
	}
	return nil
}
