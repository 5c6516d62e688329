package weblocker

import (
	"context"
	"errors"
	"iter"
)

type scopeKey struct{}

// A scope is the link in a context that says it holds a lock.
type scope struct {
	context.Context
	lock  *Lock
	outer *Lock // the next lock out, if any
}

func (s *scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s.lock
	}
	return s.Context.Value(key)
}

func innermost(ctx context.Context) *Lock {
	k, _ := ctx.Value(scopeKey{}).(*Lock)
	return k
}

// outwards yields k and the locks around it, ended ones too.
func outwards(k *Lock) iter.Seq[*Lock] {
	return func(yield func(*Lock) bool) {
		for k != nil && yield(k) {
			k = k.scope.outer
		}
	}
}

// FromContext returns the innermost lock that ctx holds. A lock that has been
// lost or released does not count.
func FromContext(ctx context.Context) (*Lock, bool) {
	for k := range outwards(innermost(ctx)) {
		if k.Validity() > 0 {
			return k, true
		}
	}
	return nil, false
}

// Held returns the lock on this key, if ctx holds it through this locker or one
// that shares its queues.
func (l *WebLocker) Held(ctx context.Context, namespace, id string) (*Lock, bool) {
	t, err := l.core.resolve(Key{namespace, id})
	if err != nil {
		return nil, false
	}
	k := l.core.heldBy(ctx, t.name)
	return k, k != nil
}

func (c *core) heldBy(ctx context.Context, name string) *Lock {
	for k := range outwards(innermost(ctx)) {
		if k.holder.core == c && k.holder.name == name && k.Validity() > 0 {
			return k
		}
	}
	return nil
}

// Detach returns a context for background work. It keeps the values of ctx, but
// holds no locks and is never cancelled.
func Detach(ctx context.Context) context.Context {
	return &scope{Context: context.WithoutCancel(ctx)}
}

// holdersOf returns the calls whose leases k and the locks around it still have.
func holdersOf(k *Lock) (holders []*call) {
	for k := range outwards(k) {
		k.holder.core.mu.Lock()
		if k.holder.hold.ended == nil {
			holders = append(holders, k.holder)
		}
		k.holder.core.mu.Unlock()
	}
	return holders
}

// follow has the loss of any lease in k.follows cancel k, also if it has happened already.
func (k *Lock) follow() {
	for _, outer := range k.follows {
		h := &outer.hold
		outer.core.mu.Lock()
		switch {
		case h.ended == nil:
			if h.dependents == nil {
				h.dependents = make(map[*Lock]struct{})
			}
			h.dependents[k] = struct{}{}
		case errors.Is(h.ended, ErrLockLost):
			k.cancel(lossCause(h.ended))
		}
		outer.core.mu.Unlock()
	}
}

func (k *Lock) unfollow() {
	for _, outer := range k.follows {
		outer.core.mu.Lock()
		delete(outer.hold.dependents, k)
		outer.core.mu.Unlock()
	}
}
