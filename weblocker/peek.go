package weblocker

import (
	"crypto/tls"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/peek"
)

func init() {
	peek.At = func(locker any) peek.Locker { return (*peeked)(locker.(*WebLocker)) }
	peek.OnLoss = func(lock any, lost func(cause error)) { lock.(*Lock).setOnLoss(lost) }
	peek.WithTLS = func(configure func(*tls.Config) error) any {
		return option(func(s *lockerOptions) { s.configureTLS = configure })
	}
}

func (k *Lock) setOnLoss(lost func(cause error)) {
	k.holder.core.mu.Lock()
	defer k.holder.core.mu.Unlock()
	k.onLoss = lost
}

// peeked gives a locker the methods of [peek.Locker] without exporting them.
type peeked WebLocker

func (l *peeked) QueueFull(namespace, id string) bool {
	c := l.core
	t, err := c.resolve(Key{namespace, id})
	if err != nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.table.CheckCapacity(t.name) != locktable.OK
}

func (l *peeked) ChoseReentry() bool { return l.defaults.reentry != ReentryWait }

func (l *peeked) HasMeta(name string) bool {
	_, ok := l.defaults.meta[name]
	return ok
}
