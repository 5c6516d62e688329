package middleware

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/weblock/weblock/weblocker"
)

var errOverBudget = fmt.Errorf("%w: their bodies fill the middleware's budget; see WithBodyBudget", weblocker.ErrQueueFull)

// readShortBody reads a short body into memory before the request queues, unless a
// queue or the budget is full. The body is then left unread, for the handler if
// it should run after all.
func (e *exchange) readShortBody() error {
	m, length := e.middleware, e.r.ContentLength
	switch {
	case e.body == nil:
	case !e.body.streaming(): // JSONField or middleware further out has read it
		if !e.reservation.take(len(e.body.data)) {
			e.cannotWait = errOverBudget
		}
	case length < 0 || length > m.bodyLimit: // it is left to the handler
	case e.anyQueueFull():
		// The locker refuses the call, and so counts and reports it like any other.
		// With several keys it would first wait for those before the full one.
		if len(e.keys) > 1 {
			e.cannotWait = weblocker.ErrQueueFull
		}
	case !e.reservation.hasRoom(length):
		e.cannotWait = errOverBudget
	default:
		// Earlier middleware may have put a longer body in place, by decompressing
		// it. The rest of that one stays unread.
		err := e.body.readAhead(meteredReader{e.body.ReadCloser, &e.reservation}, length)
		if !errors.Is(err, errOverBudget) {
			return err
		}
		e.cannotWait = errOverBudget
	}
	return nil
}

func (e *exchange) anyQueueFull() bool {
	return slices.ContainsFunc(e.keys, func(key weblocker.Key) bool { return e.middleware.peek.QueueFull(key.Namespace, key.ID) })
}

// A budget counts the bytes of bodies that one middleware's waiters keep in memory.
type budget struct {
	size int64
	used atomic.Int64
}

// A reservation is one request's part of a budget.
type reservation struct {
	budget *budget
	limit  int64 // it cannot take the budget's total use above this
	taken  int64
}

func (r *reservation) hasRoom(n int64) bool { return n <= r.limit-r.budget.used.Load() }

// take adds n bytes to the reservation, if the budget has room for them.
func (r *reservation) take(n int) bool {
	for {
		used := r.budget.used.Load()
		if int64(n) > r.limit-used {
			return false
		}
		if r.budget.used.CompareAndSwap(used, used+int64(n)) {
			r.taken += int64(n)
			return true
		}
	}
}

func (r *reservation) release() {
	r.budget.used.Add(-r.taken)
	r.taken = 0
}

// A meteredReader charges for bytes as they arrive, so that clients which only
// announce a body cannot use up the budget.
type meteredReader struct {
	src         io.Reader
	reservation *reservation
}

func (mr meteredReader) Read(p []byte) (int, error) {
	n, err := mr.src.Read(p)
	if !mr.reservation.take(n) {
		return n, errOverBudget
	}
	return n, err
}
