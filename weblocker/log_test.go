package weblocker_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

// A stuckHandler blocks on a record whose message has the text, until the test ends.
type stuckHandler struct {
	slog.Handler
	text    string
	arrive  func()
	release <-chan struct{}
}

func (stuckHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h stuckHandler) Handle(_ context.Context, r slog.Record) error {
	if strings.Contains(r.Message, h.text) {
		h.arrive()
		<-h.release
	}
	return nil
}

func (w *world) logStuckOn(text string) (_ wl.Option, stuck <-chan struct{}) {
	arrived := make(chan struct{})
	return wl.WithLogger(slog.New(stuckHandler{slog.DiscardHandler, text, sync.OnceFunc(func() { close(arrived) }), w.Context().Done()})), arrived
}

func TestBlockedLogStopsNoMessages(t *testing.T) {
	each(t, func(w *world) {
		logger, stuck := w.logStuckOn("no messages")
		client, link := w.client(nil)
		link.Once(faultlink.Command("subscribe"), faultlink.Fault{Error: "ERR not now"})
		p := w.processOn(client, link, append([]wl.Option{logger}, neverPoll...)...)
		await(w, stuck, "the warning")
		holder, j := w.process().hold(), p.queue()
		w.ok(holder.finish())
		j.passes()
	})
}

func TestBlockedLogStopsNoSearchForDeadlocks(t *testing.T) {
	simulated(t, func(w *world) {
		logger, stuck := w.logStuckOn("hot key")
		p := w.process(logger, wl.WithFailOnDeadlock())
		holder := p.hold()
		for range 20 {
			w.refused(p.try(wl.WithMaxWait(100*time.Millisecond)), wl.ErrTimeout)
		}
		await(w, stuck, "the warning")
		w.ok(holder.finish())
		w.oneFails(w.ring([]acquirer{p, p}), 2, wl.ErrDeadlock)

		start := time.Now()
		w.ok(p.Close(context.Background()))
		w.took(start, 0, 2*time.Second) // one command timeout
	})
}
