package weblocker

import (
	"context"
	"crypto/tls"

	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/wire"
)

func init() {
	peek.At = func(locker any) peek.Locker { return (*peeked)(locker.(*WebLocker)) }
	peek.OnLoss = func(lock any, lost func(cause error)) { lock.(*Lock).setOnLoss(lost) }
	peek.WaitsFor = func(info any) any { return info.(LockInfo).waitsFor }
	peek.OnlyOn = func(holder any, host string) bool { return holder.(Holder).onlyOn(host) }
	peek.ReleaseAsSeen = func(ctx context.Context, locker any, namespace, id string, holder any) (bool, error) {
		h := holder.(Holder)
		return locker.(*WebLocker).core.operator.evict(ctx, Key{namespace, id}, h.Value, h.victims())
	}
	peek.ReleaseAsSeenOrParked = func(ctx context.Context, locker any, namespace, id string, holder any) (bool, error) {
		h := holder.(Holder)
		only := h.victims()
		if only != nil {
			only.OrParked = true
		}
		return locker.(*WebLocker).core.operator.evict(ctx, Key{namespace, id}, h.Value, only)
	}
	peek.Expire = func(ctx context.Context, locker, info any) error {
		return locker.(*WebLocker).core.operator.expire(ctx, info.(LockInfo))
	}
	peek.WithTLS = func(configure func(*tls.Config) error) any {
		return option(func(s *lockerOptions) { s.configureTLS = configure })
	}
}

func (k *Lock) setOnLoss(lost func(cause error)) {
	k.hold.mu.Lock()
	defer k.hold.mu.Unlock()
	k.onLoss = lost
}

// peeked gives a locker the methods of [peek.Locker] without exporting them.
type peeked WebLocker

func (p *peeked) QueueFull(namespace, id string) (full bool) {
	if t, err := p.core.options.resolve(Key{namespace, id}); err == nil {
		p.core.driver.read(func(table *locktable.Table, _ wire.Time) { full = table.CheckCapacity(t.name) != locktable.OK })
	}
	return full
}

func (p *peeked) ChoseReentry() bool { return p.defaults.reentry != ReentryWait }

func (p *peeked) HasMeta(name string) bool {
	_, ok := p.defaults.meta[name]
	return ok
}

func (p *peeked) HotKeys(n int) []hotkeys.Tally { return p.core.monitor.HotKeys(n) }
