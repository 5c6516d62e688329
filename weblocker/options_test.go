package weblocker_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	wl "github.com/weblock/weblock/weblocker"
)

func TestBadCallsAreRefusedBeforeRedis(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		requests := p.link.Count(anyRequest)
		for _, bad := range [][2]string{{"", id}, {"a:b", id}, {"é", id}, {"\xff", id}, {strings.Repeat("n", 129), id}, {ns, ""}, {ns, strings.Repeat("i", 1025)}} {
			key := wl.Key{Namespace: bad[0], ID: bad[1]}
			w.refused(p.RunWithLock(w.Context(), key.Namespace, key.ID, nothing), wl.ErrInvalidKey)
			w.refused(p.RunWithLocks(w.Context(), []wl.Key{{Namespace: ns, ID: id}, key}, nothing), wl.ErrInvalidKey)
		}
		w.refused(p.RunWithLocks(w.Context(), nil, nothing), wl.ErrInvalidKey)
		w.refused(p.RunWithLock(w.Context(), ns, id, nil), wl.ErrInvalidOption)
		w.is(p.Validate("a b"), wl.ErrInvalidKey)

		for _, opts := range [][]wl.LockOption{
			{wl.WithTTL(0)}, {wl.WithTTL(time.Millisecond)}, {wl.WithTTL(wl.Forever)}, {wl.WithMaxWait(-1)},
			{wl.WithBackoff(0, 1)}, {wl.WithBackoff(2, 1)}, {wl.WithJitter(1.1)}, {wl.WithJitter(math.NaN())},
			{wl.WithMaxAttempts(-1)}, {wl.WithSlowThreshold(-1)}, {wl.WithAutoRenew(-1)}, {wl.WithReentry(9)},
			{wl.WithMeta(map[string]string{"a": strings.Repeat("x", 3000)}), wl.WithMeta(map[string]string{"b": strings.Repeat("x", 3000)})},
			{wl.WithLimit(0)}, {wl.WithMinHold(-1)}, {wl.WithShared(), wl.WithLimit(2)}, {wl.WithShared(), wl.WithMinHold(1)},
			{wl.WithLimit(2), wl.WithBarging()}, {wl.WithShared(), wl.WithTakeover()},
			{wl.WithTakeover(), wl.WithNoWait()}, {wl.WithTakeover(), wl.WithMaxWait(wl.Forever)},
		} {
			w.refused(p.try(opts...), wl.ErrInvalidOption)
			w.is(p.With(opts...).Validate(ns), wl.ErrInvalidOption)
		}
		w.true(requests() == 0, "%d requests", requests())
		w.ok(p.Validate(ns, nil, wl.WithShared()))
	})
}

func TestNewRefusesBadOptionsAndUnsafeClients(t *testing.T) {
	simulated(t, func(w *world) {
		clash := prometheus.NewRegistry()
		clash.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "weblock_waiters", Help: "Another's."}))
		for _, opt := range []wl.Option{
			wl.WithTTL(0), wl.WithKeyPrefix("a{"), wl.WithKeyPrefix("{}"), wl.WithIdentity(""), wl.WithIdentity("a\nb"), wl.WithIdentity("a:pid=1"),
			wl.WithMaxWaiters(0), wl.WithMaxTotalWaiters(0), wl.WithCommandTimeout(0), wl.WithTicketTTL(0), wl.WithReplicaAcks(1, 0),
			wl.WithLogSampleRate(2), wl.WithEventSampleRate(math.NaN()), wl.WithMetrics(clash),
			wl.WithShared(), wl.WithLimit(1), wl.WithFencing(), wl.WithMinHold(1), wl.WithBarging(), wl.WithTakeover(),
		} {
			_, err := wl.New(w.redis, opt)
			w.is(err, wl.ErrInvalidOption)
		}
		for _, client := range []redis.UniversalClient{nil, (*redis.Client)(nil), (*redis.Ring)(nil)} {
			_, err := wl.New(client)
			w.is(err, wl.ErrInvalidOption)
		}
	})
}

func TestWithSharesQueuesAndMergesMetadata(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		meta := map[string]string{"service": "web", "user": "nobody"}
		p := w.process(wl.WithMeta(meta), wl.WithIdentity("[::1]:80"))
		meta["service"] = "changed"
		const hostile = "a&b=c:rest=1 \x1b[2J\xff"
		lock, err := p.With(wl.WithTTL(time.Hour)).Acquire(w.Context(), ns, id, wl.WithMeta(map[string]string{"user": hostile}))
		w.ok(err)
		w.true(lock.Validity() > time.Minute, "validity %v", lock.Validity())
		for _, asker := range []*process{p, w.process()} {
			e := w.refused(asker.try(wl.WithNoWait()), wl.ErrLocked)
			w.true(e.Holder.Host == "[::1]:80" && e.Holder.Meta["service"] == "web" && e.Holder.Meta["user"] == hostile, "holder %+v", e.Holder)
			w.true(strings.Contains(e.Error(), "service=web") && !strings.Contains(e.Error(), "\x1b"), "error %q", e.Error())
		}
		w.ok(lock.Release(w.Context()))
		w.true(!strings.Contains(p.acquire().Value(), "%1B"), "one call's metadata reached the next")
	})
}

func TestKeyFuncMustKeepThePrefixesHashTag(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithKeyPrefix("{app}:"), wl.WithKeyFunc(func(_, id string) string { return id }))
		w.refused(p.RunWithLock(w.Context(), ns, "locks/1", nothing), wl.ErrInvalidKey)
		w.ok(p.RunWithLock(w.Context(), ns, "locks/{app}/1", nothing))
	})
}
