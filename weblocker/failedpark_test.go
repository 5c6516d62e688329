package weblocker_test

import (
	"testing"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

// failToPark parks the lock during an outage, which ends between two tries to send the parking again.
func (p *process) failToPark(lock *wl.Lock) (token string) {
	p.w.Helper()
	p.link.Cut()
	token, err := lock.Park(p.w.Context(), time.Hour)
	p.w.is(err, wl.ErrReleaseFailed)
	time.Sleep(5 * time.Second)
	p.link.Heal()
	return token
}

func TestAFailedParkCanBeUndone(t *testing.T) {
	for name, undo := range map[string]func(p *process, token string){
		"by Resume":       func(p *process, token string) { p.w.release(p.resume(token)) },
		"by RunWithToken": func(p *process, token string) { p.w.ok(p.runWith(token, nothing)) },
		"with no wait":    func(p *process, token string) { p.w.ok(p.runWith(token, nothing, wl.WithNoWait())) },
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				p := w.process(wl.WithTTL(time.Minute))
				undo(p, p.failToPark(p.acquire()))
				time.Sleep(5 * time.Second)
				p.findsFree()
			})
		})
	}
}

func TestAFailedParkOfAReenteredLockCanBeUndone(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithTTL(time.Minute))
		outer := p.acquire()
		inner, err := p.Acquire(outer.Context(), ns, id, wl.WithReentry(wl.ReentryJoin))
		w.ok(err)
		w.release(p.resume(p.failToPark(inner)))
		w.release(outer)
		p.findsFree()
	})
}

// Redis knows this hold, so Resume would join it before the parking has arrived. A run waits for the lender.
func TestAFailedParkOfALentLockCanBeUndoneByARun(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithTTL(time.Minute))
		lock := p.acquire()
		w.token(lock)
		w.ok(p.runWith(p.failToPark(lock), nothing))
		time.Sleep(5 * time.Second)
		p.findsFree()
	})
}
