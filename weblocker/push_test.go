package weblocker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func TestMissedMessageCostsOnePoll(t *testing.T) {
	each(t, func(w *world) {
		holder, b := w.process().hold(), w.process()
		j := b.queue()
		b.dropMessages()
		start := time.Now()
		w.ok(holder.finish())
		j.passes()
		w.took(start, 0, 63*time.Millisecond)
	})
}

func TestForbiddenPubSubWarnsOnceAndResumes(t *testing.T) {
	for _, command := range []string{"subscribe", "publish"} {
		t.Run(command, func(t *testing.T) {
			each(t, func(w *world) {
				client, link := w.client(nil)
				link.OnRequest(func(args []string) faultlink.Fault {
					if args[0] == command {
						return faultlink.Fault{Error: "NOPERM no permissions to access a channel"}
					}
					return faultlink.Fault{}
				})
				tries := link.Count(faultlink.Command(command))
				p := w.processOn(client, link, wl.WithTicketTTL(time.Hour))
				w.eventually("three tries", func() bool { return tries() >= 3 })
				p.wantMetric(1, "push_down")
				a := w.process()
				holder, j := a.hold(), p.queue()
				w.ok(holder.finish())
				j.passes()

				link.OnRequest(nil)
				p.wantMetric(0, "push_down")
				holder, j = a.hold(), p.queue(wl.WithBackoff(time.Hour, time.Hour))
				w.ok(holder.finish())
				j.passes()
				w.true(strings.Count(p.logged(), "level=WARN") == 1, "log:\n%s", p.logged())
			})
		})
	}
}

func TestDeadSubscriptionIsReplacedAndWhatWasMissedFound(t *testing.T) {
	each(t, func(w *world) {
		a := w.process()
		p := w.process(append([]wl.Option{wl.WithCommandTimeout(500 * time.Millisecond)}, neverPoll...)...)
		evicted, err := p.Acquire(w.Context(), ns, "2")
		w.ok(err)
		holder, j := a.hold(), p.queue()
		p.dropMessages()
		w.ok(holder.finish())
		_, err = a.ForceRelease(w.Context(), ns, "2")
		w.ok(err)

		resubscribed := p.link.Once(faultlink.Command("subscribe"), faultlink.Fault{Before: func() { p.link.OnMessage(nil) }})
		p.link.Once(faultlink.Command("ping"), faultlink.Fault{Request: faultlink.Drop})
		await(w, resubscribed.Answered, "a new subscription")
		j.enters()
		w.lost(evicted.Context())
	})
}

func TestOneSubscriptionAndJunkOnItIsIgnored(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(neverPoll...)
		w.foreign()
		j := p.queue()
		channels := w.redis.PubSubChannels(w.Context(), "*").Val()
		w.true(len(channels) == 1 && strings.HasPrefix(channels[0], "lock:web:"), "channels %q", channels)
		value := p.Snapshot()[0].Waiters[0].Value
		for _, junk := range []string{
			"", "grant", "grant 1 1 1 99 x", "grant -1 9999 0 14 " + lockKey + value, "novel 0 9999 0 14 " + lockKey + value,
			"grant 9000000000000000000 9999 0 14 " + lockKey + value, "changed 0 0 0 14 " + lockKey,
		} {
			w.ok(w.redis.Publish(w.Context(), channels[0], junk).Err())
		}
		p.awaitEvents(wl.EventAttempt, 2) // the last was real
		j.waits()
	})
}
