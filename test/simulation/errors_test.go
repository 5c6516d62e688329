package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

var reasons = []error{
	weblocker.ErrTimeout, weblocker.ErrLocked, weblocker.ErrQueueFull, weblocker.ErrUnavailable, weblocker.ErrClosed,
	weblocker.ErrReentrant, weblocker.ErrInvalidKey, weblocker.ErrInvalidOption, errors.ErrUnsupported,
	context.Canceled, context.DeadlineExceeded,
}

func (h *history) checkOutcome(c *call) {
	complaint := "the work ran more than once"
	switch c.runs {
	case 0:
		complaint = h.judgeRefusal(c)
	case 1:
		complaint = h.judgeResult(c)
	}
	if complaint != "" {
		h.breach(honesty, "%v returned %q at %v, but %s", c, c.err, c.returned, complaint)
	}
}

// judgeResult returns what is wrong with the error of a call that ran, or "".
func (h *history) judgeResult(c *call) string {
	lost := errors.Is(c.err, weblocker.ErrLockLost)
	// When the link's copy of a release comes first, the original cannot tell that from an eviction.
	taken := slices.ContainsFunc(c.holds, func(held *hold) bool { return h.evicted(held) || h.copied[held.lock.Value()] })
	switch {
	case errors.Is(c.err, weblocker.ErrNotAcquired), !errors.Is(c.err, errWork):
		return "its work ran and returned an error"
	case c.cancel == 0:
		return "its work ran on a context that had already ended"
	case c.inside && c.mustNotReenter():
		return "its work ran inside a lock that it may not join"
	case !lost && !c.protected:
		return "its lease ended before its work"
	case lost && c.protected && !taken && c.proc.closed > c.returned:
		return "its work was protected"
	case lost && !h.mayLose(c):
		return "nothing should have cost it the lease"
	}
	return ""
}

func (h *history) mayLose(c *call) bool {
	return c.mayLose || c.arrived < h.settled || min(c.proc.died, c.proc.closed) <= c.returned ||
		slices.ContainsFunc(c.holds, h.evicted) || h.takenOver(c) && !c.protected || c.inside && h.mayLose(c.outer)
}

func (c *call) mustNotReenter() bool {
	return c.reentry == weblocker.ReentryFail || c.outer.limit != 1 && !c.sharesWith(c.outer.job)
}

// judgeRefusal returns what is wrong with the error of a call that did not run, or "".
func (h *history) judgeRefusal(c *call) string {
	refusal, ok := backport.AsType[*weblocker.AcquireError](c.err)
	matched := slices.DeleteFunc(slices.Clone(reasons), func(reason error) bool { return !errors.Is(c.err, reason) })
	if !ok || !errors.Is(c.err, weblocker.ErrNotAcquired) || len(matched) != 1 || errors.Is(c.err, weblocker.ErrLockLost) {
		return "its work did not run, which takes ErrNotAcquired and one reason"
	}
	key := refusal.Key.ID
	outOfTime := c.returned-c.arrived >= c.wait || c.attempts > 0 && refusal.Attempts >= c.attempts
	joins := c.inside && c.reentry != weblocker.ReentryWait
	holds := map[error]bool{
		context.Canceled:         c.ctxErr != nil,
		weblocker.ErrClosed:      c.proc.closed <= c.returned,
		weblocker.ErrReentrant:   c.inside && c.mustNotReenter(),
		weblocker.ErrQueueFull:   !joins && h.queuedBeside(c, key) >= h.maxWaiters,
		weblocker.ErrLocked:      c.wait == 0 && h.contended(c, key),
		weblocker.ErrTimeout:     !joins && c.wait > 0 && outOfTime && h.contended(c, key) && !h.unheard(c, key),
		weblocker.ErrUnavailable: (outOfTime || joins) && (c.arrived < h.settled || c.proc.died <= c.returned || h.hurried(c)),
	}
	if !holds[matched[0]] {
		return "that is not what happened"
	}
	return ""
}

// hurried reports whether the call left Redis no time to answer.
func (h *history) hurried(c *call) bool {
	return c.wait > 0 && c.wait <= time.Duration(len(c.keys))*h.slack()
}

func (h *history) queuedBeside(c *call, key string) (n int) {
	for _, k := range h.claims {
		if k.proc == c.proc && k.key == key && k.queued <= c.returned && k.served >= c.arrived {
			n++
		}
	}
	return n
}

// contended reports whether anybody else wanted one of the call's keys at about its time.
func (h *history) contended(c *call, key string) bool {
	return c.proc.died <= c.returned || h.excused(key, c.arrived-h.slack(), c.returned) || len(c.keys) > 1 && h.hurried(c) ||
		slices.ContainsFunc(h.claims, func(k *claim) bool {
			return k.call != c && slices.Contains(c.keys, k.key) && k.queued <= c.returned && h.keptUntil(k)+h.slack() >= c.arrived
		})
}

// unheard reports whether the process had long known nothing of the lock: Redis
// was silent from well before the call to its end, and no writer here held the key.
func (h *history) unheard(c *call, key string) bool {
	since := c.arrived - 2*h.commandTimeout
	silent := slices.ContainsFunc(c.proc.dark, func(d interval) bool { return d.from < since && c.returned < d.to })
	return silent && !slices.ContainsFunc(h.claims, func(k *claim) bool {
		return k.proc == c.proc && k.key == key && k.won && k.limit == 1 && k.over >= since
	})
}

func (p *process) pausedIn(from, to time.Duration) bool {
	return slices.ContainsFunc(p.pauses, func(d interval) bool { return d.from <= to && from <= d.to })
}

func (h *history) checkDeadlines(c *call) {
	if c.proc.pausedIn(c.arrived, c.returned) {
		return
	}
	if c.runs > 0 && c.returned > c.finished+h.commandTimeout {
		h.breach(deadlines, "%v took %v to release", c, c.returned-c.finished)
	}
	due := c.arrived + min(c.wait, never/2)
	if c.wait == 0 || c.takeover {
		due += h.commandTimeout
	}
	due = min(due, c.cancelled)
	if len(c.keys) > 1 && c.runs == 0 {
		due += h.commandTimeout // to release the keys that it had
	}
	if answered := min(c.began, c.returned); answered > due {
		h.breach(deadlines, "%v was due an answer at %v, and got it at %v", c, due, answered)
	}
}
