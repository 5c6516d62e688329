package weblocker

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

// The ways to lose a lease.
var (
	errExpired     = errors.New("the lease ran out")
	errEvicted     = errors.New("it was released by force or taken over")
	errClosedUnder = fmt.Errorf("%w: %w", ErrLockLost, ErrClosed)
)

// A lease is a waiter's hold on its lock. It is valid until a time on the
// monotonic clock, and once that has passed nothing revives it. One timer serves
// all that can come due: its end, a renewal and the slow warning.
type lease struct {
	*waiter
	fence  int64
	waited time.Duration
	root   Lock

	mu         sync.Mutex // guards the rest, and the counts in its Locks
	since      time.Time
	until      time.Time
	ended      error // ErrReleased or ErrLockLost, once it has
	slowAt     time.Time
	timer      *time.Timer
	dependents map[*Lock]struct{} // locks to cancel on a loss, besides the root
	renewal
}

func newLease(w *waiter, g protocol.Grant, now time.Time) *lease {
	return &lease{
		waiter: w, fence: g.Fence, waited: now.Sub(w.start), since: now, until: protocol.ValidUntil(g.Sent, g.Lease),
		renewal: renewal{short: !g.Whole, waitingOn: w.pinned},
	}
}

// begin returns the lease's first Lock.
func (l *lease) begin() *Lock {
	k := &l.root
	k.init(l, &l.call, nil)

	l.mu.Lock()
	since, ended := l.since, l.ended
	if ended == nil {
		l.startClocks(since)
		l.timer = time.AfterFunc(time.Until(l.nextDue()), l.tick)
	}
	l.mu.Unlock()

	l.emit(Event{Kind: EventAcquired, Time: since})
	if ended != nil { // evicted or closed before it began, when there was nobody to tell
		k.cancel(lossCause(ended))
		l.emit(Event{Kind: EventLost, Err: ended})
	}
	return k
}

func (l *lease) startClocks(now time.Time) {
	if l.slow > 0 && !l.waitingOn {
		l.slowAt = after(now, l.slow)
	}
	l.planRenewal(now)
}

func (l *lease) nextDue() time.Time {
	due := l.until
	for _, t := range [...]time.Time{l.slowAt, l.renewAt} {
		if !t.IsZero() && t.Before(due) {
			due = t
		}
	}
	return due
}

func (l *lease) rearm() {
	if l.timer != nil {
		l.timer.Reset(time.Until(l.nextDue()))
	}
}

// tick sets the timer again before it does anything that could block.
func (l *lease) tick() {
	l.mu.Lock()
	now := time.Now()
	if !l.validAt(now) {
		l.mu.Unlock()
		_ = l.lose(errExpired)
		return
	}
	slow := !l.slowAt.IsZero() && !now.Before(l.slowAt)
	if slow {
		l.slowAt = time.Time{}
	}
	ttl, held := l.dueRenewal(now), now.Sub(l.since)
	l.rearm()
	l.mu.Unlock()

	if ttl > 0 {
		go l.renew(ttl) // ends within a command timeout
	}
	if slow {
		l.emit(Event{Kind: EventSlow, Held: held})
	}
}

func (l *lease) validAt(now time.Time) bool { return l.ended == nil && now.Before(l.until) }

// state returns nil while the lease is valid, and otherwise why it is not. It
// goes by the clock, since the timer is late after a pause.
func (l *lease) state() error {
	l.mu.Lock()
	valid := l.validAt(time.Now())
	l.mu.Unlock()
	if valid {
		return nil
	}
	return l.lose(errExpired)
}

// lose ends the lease without freeing its key, unless it has already ended, and
// returns how it ended. The holder is cancelled before the queue moves on.
func (l *lease) lose(why error) error {
	l.mu.Lock()
	if l.ended != nil {
		defer l.mu.Unlock()
		return l.ended
	}
	err, begun, held := l.lossError(why), l.timer != nil, time.Since(l.since)
	l.ended = err
	if begun {
		l.timer.Stop()
		l.root.cancel(lossCause(err))
	}
	for k := range l.dependents {
		k.cancel(lossCause(err))
	}
	l.mu.Unlock()

	if begun {
		defer l.emit(Event{Kind: EventLost, Err: err, Held: held})
	}
	l.core.mu.Lock()
	defer l.core.mu.Unlock()
	if !errors.Is(why, ErrClosed) { // then it stays known, so that no sweep frees it under its work
		delete(l.core.live, l.value)
	}
	l.vacate()
	return err
}

func (l *lease) lossError(why error) error {
	if errors.Is(why, ErrLockLost) {
		return fmt.Errorf("%w: %v", why, l.Key)
	}
	return fmt.Errorf("%w: %v: %w", ErrLockLost, l.Key, why)
}

// lossCause is the cause to cancel a context with.
func lossCause(err error) error {
	if errors.Is(err, ErrClosed) {
		return errClosedUnder
	}
	return ErrLockLost
}
