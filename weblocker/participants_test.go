package weblocker_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func as(role string) wl.LockOption { return wl.WithMeta(map[string]string{"role": role}) }

// roles names who is described, who took the lock, and the others at work.
func roles(h wl.Holder) string {
	text := h.Meta["role"]
	if h.TakenBy != nil {
		text += " from " + h.TakenBy.Meta["role"]
	}
	for _, other := range h.Others {
		text += " with " + other.Meta["role"]
	}
	return text
}

func TestEveryToolNamesTheParticipantAtWork(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		web, worker, watcher := start(), start(), start()
		shows := func(want string) wl.Holder {
			w.Helper()
			h := watcher.soleHolder()
			refusal := w.refused(watcher.try(wl.WithMaxWait(500*time.Millisecond)), wl.ErrTimeout)
			w.true(roles(h) == want && roles(*refusal.Holder) == want, "Inspect has %q and the error %q, want %q", roles(h), roles(*refusal.Holder), want)
			w.true(refusal.Holder.Parked == h.Parked && refusal.Holder.Value == h.Value, "Inspect has %#v, and the error %#v", h, refusal.Holder)
			w.true(strings.Contains(refusal.Error(), "parked by") == h.Parked, "got %v", &refusal)
			return h
		}
		since := func(h wl.Holder, began time.Time) {
			w.Helper()
			off := h.Since.Sub(began).Abs()
			w.true(!h.Since.IsZero() && !h.MayIncludeWait && (off <= time.Millisecond || !w.exact), "it is at work since %v, want %v", h.Since, began)
		}

		request, began := web.acquire(as("web")), time.Now()
		time.Sleep(50 * time.Millisecond)
		token := w.token(request)
		since(shows("web"), began)

		const hostile = "job; 100% \n"
		job, began := worker.resume(token, as(hostile), wl.WithSlowThreshold(time.Hour)), time.Now()
		shows(hostile + " from web with web")
		w.park(request, time.Hour)
		h := shows(hostile + " from web")
		since(h, began)
		w.true(h.Value == request.Value() && h.SlowAfter == time.Hour && !h.Parked, "got %#v", h)

		helper := worker.resume(token, as("helper"))
		local := worker.Snapshot()[0].Holders
		w.true(len(local) == 1 && roles(local[0].Holder) == "helper from web with "+hostile && local[0].Value == h.Value, "the snapshot has %+v", local)

		w.park(helper, 0)
		w.park(job, 0)
		h = shows("web")
		w.true(h.Parked && h.Since.IsZero(), "got %#v", h)
	})
}

func TestAHotKeyWarningNamesTheParticipantAtWork(t *testing.T) {
	simulated(t, func(w *world) {
		web, worker, watcher := w.process(wl.WithIdentity("web")), w.process(wl.WithIdentity("worker")), w.process()
		worker.resume(web.parked())
		for range 20 {
			w.refused(watcher.try(wl.WithMaxWait(100*time.Millisecond)), wl.ErrTimeout)
		}
		w.eventually("the warning", func() bool { return strings.Contains(watcher.logged(), "hot key") })
		w.true(strings.Contains(watcher.logged(), `holder="worker pid`), "logged %s", watcher.logged())
	})
}

func (p *process) forcesOut(host string, want int) {
	p.w.Helper()
	n, err := p.ForceReleaseHost(p.w.Context(), host)
	p.w.true(err == nil && n == want, "evicted %d of %s, want %d: %v", n, host, want, err)
}

func TestForceReleaseHostGoesByWhoIsAtWork(t *testing.T) {
	each(t, func(w *world) {
		web, worker, other := w.process(wl.WithIdentity("web")), w.process(wl.WithIdentity("worker")), w.process(wl.WithIdentity("other"))
		token := web.parked()
		other.forcesOut("web", 0)
		run := worker.startRun(token, nil).enters()
		other.forcesOut("web", 0)
		borrower := other.resume(token)
		other.forcesOut("worker", 0)
		other.forcesOut("other", 0)
		w.park(borrower, 0)
		w.ok(run.ctx.Err())
		other.forcesOut("worker", 1)
		run.loses()
		web.findsFree()
	})
}

func TestForceReleaseHostSparesWhatHasChangedSinceItsListing(t *testing.T) {
	each(t, func(w *world) {
		web, worker, operator := w.process(wl.WithIdentity("web")), w.process(wl.WithIdentity("worker")), w.process()
		for _, meanwhile := range []func(*wl.Lock){
			func(lock *wl.Lock) { w.park(lock, time.Hour) },
			func(lock *wl.Lock) { worker.resume(w.token(lock)) },
		} {
			lock := web.acquire()
			change := sync.OnceFunc(func() { meanwhile(lock) })
			operator.link.OnRequest(func(args []string) faultlink.Fault {
				if stepRequest("evict")(args) {
					change()
				}
				return faultlink.Fault{}
			})
			operator.forcesOut("web", 0)
			w.true(strings.Contains(w.value(), ":hold="), "the lock has %q", w.value())
			_, err := worker.ForceRelease(w.Context(), ns, id)
			w.ok(err)
		}
	})
}
