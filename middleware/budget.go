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

// takeBody reads a short body into memory before the request queues, unless a
// queue or the budget is full. The body is then left unread, for the handler if
// it should run after all.
func (v *visit) takeBody() error {
	g, length := v.gate, v.r.ContentLength
	switch {
	case v.body == nil:
	case !v.body.streaming(): // JSONField or middleware further out has read it
		if !v.share.take(len(v.body.data)) {
			v.noWait = errOverBudget
		}
	case length < 0 || length > g.bodyLimit:
	case slices.ContainsFunc(v.keys, func(key weblocker.Key) bool { return g.peek.QueueFull(key.Namespace, key.ID) }):
		// The locker refuses the call, and so counts and reports it like any other.
		// With several keys it would first wait for those before the full one.
		if len(v.keys) > 1 {
			v.noWait = weblocker.ErrQueueFull
		}
	case !v.share.hasRoom(length):
		v.noWait = errOverBudget
	default:
		// Earlier middleware may have put a longer body in place, by decompressing
		// it. The rest of that one stays unread.
		err := v.body.readAhead(meteredReader{v.body.ReadCloser, &v.share}, length)
		if !errors.Is(err, errOverBudget) {
			return err
		}
		v.noWait = errOverBudget
	}
	return nil
}

// A budget counts the bytes of bodies that one gate's waiters keep in memory.
type budget struct {
	size int64
	used atomic.Int64
}

// A share is one request's part of a budget.
type share struct {
	budget *budget
	limit  int64 // the share does not grow once the whole budget's use has reached this
	taken  int64
}

func (s *share) hasRoom(n int64) bool { return n <= s.limit-s.budget.used.Load() }

// take adds n bytes to the share, if the budget has room for them.
func (s *share) take(n int) bool {
	for {
		used := s.budget.used.Load()
		if int64(n) > s.limit-used {
			return false
		}
		if s.budget.used.CompareAndSwap(used, used+int64(n)) {
			s.taken += int64(n)
			return true
		}
	}
}

func (s *share) giveBack() {
	s.budget.used.Add(-s.taken)
	s.taken = 0
}

// A meteredReader charges for bytes as they arrive, so that clients which only
// announce a body cannot use up the budget.
type meteredReader struct {
	src   io.Reader
	share *share
}

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.src.Read(p)
	if !m.share.take(n) {
		return n, errOverBudget
	}
	return n, err
}
