package weblocker_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

func TestBareNumberWarnsOnce(t *testing.T) {
	for _, c := range []struct {
		name   string
		number int
		option wl.Option
	}{
		{"WithMaxWait", 10000, wl.WithMaxWait(10000)},
		{"WithMinHold", 600, wl.WithMinHold(600)},
		{"WithBackoff", 50, wl.WithBackoff(50, 1000)},
		{"WithSlowThreshold", 5000, wl.WithSlowThreshold(5000)},
		{"WithTTL", 3600000, wl.WithTTL(3600000)},
		{"WithAutoRenew", 86400000, wl.WithAutoRenew(86400000)},
		{"WithCommandTimeout", 2000, wl.WithCommandTimeout(2000)},
		{"WithReplicaAcks", 500, wl.WithReplicaAcks(1, 500)},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulated(t, func(w *world) {
				var p *process
				if perCall, ok := c.option.(wl.LockOption); ok {
					p = w.process()
					_, _ = p.try(perCall), p.try(perCall)
				} else {
					p = w.process(c.option)
				}
				want := fmt.Sprintf(`level=WARN msg="weblock: %s was given %d,`, c.name, c.number)
				fix := fmt.Sprintf("%d*time.Millisecond", c.number)
				w.true(strings.Count(p.logged(), want) == 1 && strings.Contains(p.logged(), fix), "log:\n%s", p.logged())
			})
		})
	}
}

func TestErrorFromABareNumberSaysSo(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		client, _ := w.client(nil)
		_, fromNew := wl.New(client, wl.WithTicketTTL(3000))
		held := p.acquire()
		for option, err := range map[string]error{
			"WithTicketTTL was given 3000":  fromNew,
			"WithMaxWait was given 10000":   w.process().try(wl.WithMaxWait(10000)),
			"WithTTL was given 30000":       p.try(wl.WithTTL(30000)),
			"WithAutoRenew was given 60000": p.Validate(ns, wl.WithAutoRenew(60000)),
			"Extend was given 30000":        held.Extend(w.Context(), 30000),
		} {
			kind := errors.Is(err, wl.ErrInvalidOption) || errors.Is(err, wl.ErrTimeout)
			w.true(kind && strings.Contains(err.Error(), option), "got %v, want %q", err, option)
		}
		w.ok(held.Release(w.Context()))
	})
}

func TestShortDurationsThatAreMeantGetNoWarning(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		for _, option := range []wl.LockOption{
			wl.WithNoWait(), wl.WithMaxWait(wl.Forever), wl.WithMaxWait(time.Millisecond), wl.WithMaxWait(437_123),
			wl.WithBackoff(500*time.Microsecond, time.Second), wl.WithTTL(3 * time.Millisecond), wl.WithMinHold(1500 * time.Microsecond),
		} {
			w.ok(p.Validate(ns, option))
		}
		w.true(p.logged() == "", "log:\n%s", p.logged())
	})
}

func TestReleaseOfAFailedAcquireIsHarmless(t *testing.T) {
	simulated(t, func(w *world) {
		w.foreign()
		lock, err := w.process().Acquire(w.Context(), ns, id, wl.WithNoWait())
		w.true(errors.Is(err, wl.ErrLocked), "got %v", err)
		w.ok(lock.Release(w.Context()))
	})
}
