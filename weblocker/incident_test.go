package weblocker_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func reportRequest(args []string) bool {
	return strings.HasPrefix(args[0], "eval") && args[2] == "2" && strings.Contains(args[4], "~n{")
}

func dropReportsAfter(t time.Time) func([]string) faultlink.Fault {
	return func(args []string) (f faultlink.Fault) {
		if reportRequest(args) && time.Now().After(t) {
			f.Error = "ERR lost"
		}
		return f
	}
}

// sees waits until Inspect satisfies check, which may take 2 s.
func (p *process) sees(what string, check func(wl.LockInfo) bool) (info wl.LockInfo) {
	p.w.Helper()
	start := time.Now()
	for {
		var err error
		info, err = p.Inspect(p.w.Context(), ns, id)
		if p.w.ok(err); check(info) {
			break
		}
		p.w.true(time.Since(start) < patience, "want %s, got %+v", what, info)
		time.Sleep(20 * time.Millisecond)
	}
	p.w.took(start, 0, 2*time.Second)
	return info
}

func (p *process) counts(n int) wl.LockInfo {
	p.w.Helper()
	return p.sees(fmt.Sprint("exactly ", n, " waiting"), func(info wl.LockInfo) bool { return info.Waiting == n && !info.AtLeast })
}

func TestEveryProcessCountsAllWaiters(t *testing.T) {
	each(t, func(w *world) {
		a, b, operator := w.process(), w.process(), w.process()
		jobs := []*job{a.hold()}
		operator.counts(0)
		for range 3 {
			jobs = append(jobs, a.start())
		}
		b.counts(3)
		for range 4 {
			jobs = append(jobs, b.start())
		}
		w.true(a.counts(7).WaitingHere == 3 && b.counts(7).WaitingHere == 4, "each should know its own share")
		info := operator.counts(7)
		w.true(len(info.Waiters) == 2 && info.Waiters[0].Behind == 2 && info.Waiters[1].Behind == 3, "got %+v", info.Waiters)

		jobs[7].cancel()
		operator.counts(6)
		for _, j := range jobs[:7] {
			j.passes()
		}
		w.emptied()
	})
}

func TestCountIsAMinimumWithoutAReport(t *testing.T) {
	simulated(t, func(w *world) {
		a, b, operator := w.process(), w.process(), w.process()
		a.hold()
		b.link.OnRequest(dropReportsAfter(time.Now().Add(time.Second)))
		b.queue()
		b.start()
		operator.counts(2)
		time.Sleep(7 * time.Second)
		operator.sees("a minimum", func(info wl.LockInfo) bool { return info.Waiting == 1 && info.AtLeast })
	})
}

func TestADeadProcessesWaitersStopCounting(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.process(), w.process(wl.WithTicketTTL(time.Second))
		a.hold()
		b.queue()
		b.start()
		a.counts(2)
		b.link.OnRequest(func([]string) faultlink.Fault { return faultlink.Fault{Error: "LOADING"} })
		a.counts(0)
	})
}

func TestBriefContentionWritesNoReport(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.process(), w.process()
		fromA, fromB := a.link.Count(reportRequest), b.link.Count(reportRequest)
		long := a.hold()
		time.Sleep(3 * time.Second)
		next := b.queue()
		time.Sleep(100 * time.Millisecond)
		long.passes()
		time.Sleep(3 * time.Second)
		next.passes()
		w.true(fromA()+fromB() == 0, "%d and %d reports", fromA(), fromB())

		a.hold()
		b.queue()
		time.Sleep(10 * time.Second)
		w.true(fromA() == 0 && fromB() == 6, "%d and %d reports in a wait of 10 s, want the script and one every 2 s from the waiter", fromA(), fromB())
	})
}

func TestCloseRemovesReports(t *testing.T) {
	each(t, func(w *world) {
		p, operator := w.process(), w.process()
		holder := operator.hold()
		p.queue()
		operator.counts(1)
		w.ok(p.Close(w.Context()))
		holder.passes()
		w.true(len(w.keys()) == 0, "left %v", w.keys())
	})
}

func TestInspectHasTheRealTimeHeld(t *testing.T) {
	simulated(t, func(w *world) {
		a, b, operator := w.process(), w.process(), w.process()
		first := a.hold(wl.WithSlowThreshold(0))
		next := b.queue(wl.WithSlowThreshold(time.Minute))
		time.Sleep(9 * time.Second)
		h := operator.counts(1).Holders[0]
		w.true(time.Since(h.Since).Round(time.Second) == 9*time.Second && h.SlowAfter == wl.Forever, "got %+v", h)

		first.passes()
		next.enters()
		for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(100 * time.Millisecond) {
			h = operator.sees("a holder", wl.LockInfo.Held).Holders[0]
			w.true(h.Since.Sub(began).Abs() <= 500*time.Millisecond && h.SlowAfter == time.Minute, "after %v got %+v", time.Since(began), h)
		}
	})
}

func TestOrderSurvivesTheHoldersEnd(t *testing.T) {
	for name, end := range map[string]func(*world, *process){
		"by force": func(w *world, p *process) {
			_, err := p.ForceRelease(w.Context(), ns, id)
			w.ok(err)
		},
		"by expiry": func(*world, *process) {},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				a, b := w.process(), w.process()
				holder := a.hold(wl.WithTTL(2 * time.Second))
				first := a.start()
				b.sees("the ticket of the holder's own waiter", func(info wl.LockInfo) bool { return len(info.Waiters) == 1 || isClosed(first.entered) })
				third := b.queue()
				end(w, b)
				select {
				case <-first.entered:
				case <-third.entered:
					w.Fatal("the later caller went first")
				}
				holder.loses()
				first.passes()
				third.passes()
			})
		})
	}
}

func TestHotKeyIsNamedAtABoundedRate(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.process(wl.WithIdentity("web-a")), w.process()
		a.hold(wl.WithTTL(time.Hour))
		w.refused(b.try(wl.WithMaxWait(time.Second)), wl.ErrTimeout)
		for range 20 {
			w.refused(b.try(wl.WithNoWait()), wl.ErrLocked)
		}
		time.Sleep(time.Second)
		w.true(!strings.Contains(b.logged(), "hot key"), "one timeout, and calls that do not wait, make no hot key")

		var wg sync.WaitGroup
		for range 432 {
			wg.Go(func() { _ = b.RunWithLock(context.Background(), ns, id, nothing, wl.WithMaxWait(time.Second)) })
			time.Sleep(30 * time.Millisecond)
		}
		wg.Wait()
		time.Sleep(11 * time.Second)
		warnings := regexp.MustCompile(`hot key" namespace=doc id=1 refused=(\d+) queue=3\d holder="web-a pid`).FindAllStringSubmatch(b.logged(), -1)
		refused := 0
		for _, m := range warnings {
			n, _ := strconv.Atoi(m[1])
			refused += n
		}
		w.true(len(warnings) == 3 && refused == 433, "got %v", warnings)

		top := peek.At(b.WebLocker).HotKeys(10)
		w.true(len(top) == 1 && top[0].ID == id && top[0].Refused == 433, "got %+v", top)
		time.Sleep(5 * time.Minute)
		w.true(len(peek.At(b.WebLocker).HotKeys(10)) == 0, "the ranking should forget")
	})
}
