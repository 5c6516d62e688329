package weblocker_test

import (
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

// A caller may run unlocked after ErrUnavailable, so a store that works must never be blamed.

func TestLocalLockerIsNeverUnavailable(t *testing.T) {
	w := &world{T: t} // on the real clock, where a microsecond passes within a call
	p := w.process()
	reader := p.acquire(wl.WithShared())
	for range 200 {
		w.refused(p.try(wl.WithMaxWait(time.Microsecond)), wl.ErrTimeout)
		w.refused(p.try(wl.WithMaxWait(time.Millisecond), wl.WithOutageLimit(1)), wl.ErrTimeout)
	}
	w.ok(reader.Release(w.Context()))
	token, err := p.acquire().Park(w.Context(), time.Minute)
	w.ok(err)
	for range 200 {
		w.refused(p.try(wl.WithMaxWait(time.Microsecond)), wl.ErrTimeout)
		_, err := p.Resume(w.Context(), ns, id, token, wl.WithMaxWait(1))
		w.refused(err, wl.ErrTimeout)
	}
}

func TestWaitBehindAReaderInTheSameProcessIsATimeoutWhateverRedisDoes(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		p.hold(wl.WithShared())
		p.link.Hang()
		w.refused(p.try(wl.WithMaxWait(time.Second)), wl.ErrTimeout)
		w.refused(p.try(wl.WithMaxWait(5*time.Second)), wl.ErrTimeout)
		p.link.Resume()
	})
}

func TestWaitShorterThanARoundTripIsNoOutage(t *testing.T) {
	simulated(t, func(w *world) {
		token, err := w.process().acquire().Park(w.Context(), time.Minute)
		w.ok(err)
		p := w.process(wl.WithMaxWait(time.Millisecond))
		p.link.OnRequest(func([]string) faultlink.Fault {
			return faultlink.Fault{Reply: faultlink.Hold, Wait: 2 * time.Millisecond}
		})
		w.refused(p.try(), wl.ErrTimeout)
		time.Sleep(time.Second)
		_, err = p.Resume(w.Context(), ns, id, token)
		w.refused(err, wl.ErrTimeout)
		time.Sleep(time.Second)

		p.link.Hang() // once a request has been unanswered for long, short waits blame Redis too
		w.refused(p.try(), wl.ErrTimeout)
		time.Sleep(100 * time.Millisecond)
		w.refused(p.try(), wl.ErrUnavailable)
		p.link.Resume()
	})
}
