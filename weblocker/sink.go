package weblocker

import (
	"log/slog"
	"sync"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A sink is the [wire.Sink] of a locker's store. It passes replies and messages to the
// driver, and reports the state of the subscription.
type sink struct {
	driver  *driver
	log     *backgroundLog
	metrics *metrics // nil without WithMetrics

	mu           sync.Mutex // guards subscription
	subscription subscriptionState
}

type subscriptionState uint8

const (
	subscribed   subscriptionState = iota // or not yet known to have failed
	unsubscribed                          // messages are not arriving
	closed                                // the locker is closing, so the state is no longer reported
)

func (sk *sink) Outcome(o wire.Outcome) { sk.driver.step(locktable.Outcome{Outcome: o}) }

func (sk *sink) Message(m wire.Message) { sk.driver.step(locktable.Message{Message: m}) }

func (sk *sink) Idle() (idle bool) {
	sk.driver.read(func(table *locktable.Table, _ wire.Time) { idle = !table.InUse() })
	return idle
}

func (sk *sink) Listening(err error) {
	next := subscribed
	if err != nil {
		next = unsubscribed
	}
	previous := sk.setSubscription(next)
	if previous != closed && next == subscribed {
		sk.driver.step(locktable.Subscribed{})
	}
	switch {
	case previous == subscribed && next == unsubscribed:
		sk.log.write(slog.LevelWarn, "weblock: no messages from Redis; waiters poll until they resume", slog.Any("error", err))
	case previous == unsubscribed && next == subscribed:
		sk.log.write(slog.LevelInfo, "weblock: messages from Redis have resumed")
	}
}

func (sk *sink) close() { sk.setSubscription(closed) }

// setSubscription changes the state unless it is closed, keeps the gauge in step, and returns the previous state.
func (sk *sink) setSubscription(next subscriptionState) (previous subscriptionState) {
	sk.mu.Lock()
	defer sk.mu.Unlock()
	if previous = sk.subscription; previous == closed {
		return closed
	}
	sk.subscription = next
	if was, is := previous == unsubscribed, next == unsubscribed; was != is && sk.metrics != nil {
		sk.metrics.setUnsubscribed(is)
	}
	return previous
}

func (sk *sink) MayDropKeys(policy string) {
	sk.log.write(slog.LevelWarn,
		"weblock: Redis evicts keys when it is full, and a lock that is evicted can get a second holder; set maxmemory-policy to noeviction",
		slog.String("maxmemory_policy", printable(policy)))
}
