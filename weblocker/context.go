package weblocker

import (
	"context"
	"iter"
)

type scopeKey struct{}

// A scope is the link in a context that says it holds a lock.
type scope struct {
	context.Context
	lock  *Lock
	outer *Lock // the next lock out, if any
}

func (sc *scope) Value(key any) any {
	if key == (scopeKey{}) {
		return sc.lock
	}
	return sc.Context.Value(key)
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
	t, err := l.core.options.resolve(Key{namespace, id})
	if err != nil {
		return nil, false
	}
	k := findHeld(innermost(ctx), l.core, t.name)
	return k, k != nil
}

// findHeld returns the valid lock on the named key of this locker, among k and the locks around it, or nil.
func findHeld(k *Lock, c *core, name string) *Lock {
	for k := range outwards(k) {
		if r := k.hold.request; r.core == c && r.name == name && k.Validity() > 0 {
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

// liveHolds returns the holds of k and the locks around it that have not ended.
func liveHolds(k *Lock) (holds []*hold) {
	for k := range outwards(k) {
		k.hold.mu.Lock()
		if k.hold.ended == nil {
			holds = append(holds, k.hold)
		}
		k.hold.mu.Unlock()
	}
	return holds
}
