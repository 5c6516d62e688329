package weblocker

import (
	"sync"

	"github.com/weblock/weblock/internal/locktable"
)

// A mailbox is the channel that a caller sleeps on, and the result that it waits for: an
// Admit, a Refuse or a Finish. The caller may also be woken with no result, to deliver events.
type mailbox struct {
	signal chan struct{} // has room for one, so waking never blocks

	mu     sync.Mutex // guards the rest
	result locktable.Effect
	full   bool
}

// put replaces a result that has not been taken, as a Refuse does an Admit when the caller has cancelled.
func (mb *mailbox) put(result *locktable.Effect) {
	mb.mu.Lock()
	mb.result, mb.full = *result, true
	mb.mu.Unlock()
}

func (mb *mailbox) take() (result locktable.Effect, ok bool) {
	mb.mu.Lock()
	result, ok, mb.full = mb.result, mb.full, false
	mb.mu.Unlock()
	return result, ok
}

func (mb *mailbox) wake() {
	select {
	case mb.signal <- struct{}{}:
	default:
	}
}

// sleep returns when the caller is woken, or false if done is closed first. done may be nil.
func (mb *mailbox) sleep(done <-chan struct{}) bool {
	if done == nil {
		<-mb.signal // cheaper than a select
		return true
	}
	select {
	case <-mb.signal:
		return true
	case <-done:
		return false
	}
}

// awaitUnless sleeps until there is a result, or done is closed.
func (mb *mailbox) awaitUnless(done <-chan struct{}) (result locktable.Effect, ok bool) {
	for !ok && mb.sleep(done) {
		result, ok = mb.take()
	}
	return result, ok
}

func (mb *mailbox) await() locktable.Effect {
	result, _ := mb.awaitUnless(nil)
	return result
}
