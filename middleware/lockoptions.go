package middleware

import (
	"slices"
	"strings"
	"sync"

	"github.com/weblock/weblock/weblocker"
)

// routeMeta is the name, in a holder's metadata, of its route's pattern. The URL
// itself is never stored, since it can hold secrets.
const routeMeta = "route"

// locker returns the middleware's locker, with the options of the request's locks as its defaults.
func (e *exchange) locker() (*weblocker.WebLocker, error) {
	m := e.middleware
	kind := requestKind{
		pattern: e.r.Pattern,
		shared:  m.isSharedRead(e.r.Method) && e.token() == "", // a read with a token joins the exclusive hold
		joins:   e.lockedFurtherOut() && !m.peek.ChoseReentry(),
	}
	var own []weblocker.LockOption
	for _, options := range m.optionFuncs {
		own = append(own, options(e.r)...)
	}
	var locker *weblocker.WebLocker
	if len(own) == 0 {
		locker = m.usualLocker(kind)
	} else {
		locker = m.newLocker(kind, own)
	}

	if e.cannotWait != nil && m.hasValidOptions(locker) {
		if locker = locker.With(weblocker.WithNoWait()); !m.hasValidOptions(locker) {
			return nil, e.cannotWait // a takeover cannot be tried without waiting
		}
	}
	return locker, nil
}

// A requestKind is all that the lock options of a request depend on, apart from [WithLockOptionsFunc].
type requestKind struct {
	pattern string
	shared  bool
	joins   bool // it re-enters a lock of middleware further out
}

// newLocker applies the middleware's own defaults first, so that the user's options replace them.
func (m *lockMiddleware) newLocker(kind requestKind, own []weblocker.LockOption) *weblocker.WebLocker {
	var opts []weblocker.LockOption
	if kind.joins {
		opts = append(opts, weblocker.WithReentry(weblocker.ReentryJoin))
	}
	opts = append(append(opts, m.lockOptions...), own...)
	if kind.shared {
		opts = append(opts, weblocker.WithShared())
	}
	if kind.pattern != "" && !m.peek.HasMeta(routeMeta) {
		route := weblocker.WithMeta(map[string]string{routeMeta: kind.pattern})
		withRoute := m.locker.With(slices.Insert(slices.Clip(opts), 0, route)...)
		if m.hasValidOptions(withRoute) { // the user's metadata may have left no room
			return withRoute
		}
	}
	return m.locker.With(opts...)
}

func (m *lockMiddleware) hasValidOptions(locker *weblocker.WebLocker) bool {
	return locker.Validate(m.resources[0].Namespace) == nil
}

// maxCachedLockers bounds a lockerCache, in case outer middleware makes up a pattern for each request.
const maxCachedLockers = 256

// A lockerCache saves each request the work of applying and checking the same options.
type lockerCache struct {
	mu     sync.RWMutex // guards byKind
	byKind map[requestKind]*weblocker.WebLocker
}

// usualLocker is newLocker for a request that has no options of its own.
func (m *lockMiddleware) usualLocker(kind requestKind) *weblocker.WebLocker {
	cache := &m.lockers
	cache.mu.RLock()
	locker := cache.byKind[kind]
	cache.mu.RUnlock()
	if locker != nil {
		return locker
	}
	kind.pattern = strings.Clone(kind.pattern) // it may be a view of a buffer that a router reuses
	locker = m.newLocker(kind, nil)

	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.byKind == nil || len(cache.byKind) >= maxCachedLockers {
		cache.byKind = make(map[requestKind]*weblocker.WebLocker)
	}
	cache.byKind[kind] = locker
	return locker
}

// lockedFurtherOut reports whether middleware around this one holds any of the
// request's locks. A lock that is merely in the context does not count: one in
// a server's BaseContext would let every request in at once.
func (e *exchange) lockedFurtherOut() bool {
	ctx := e.r.Context()
	outer := holdOf(ctx)
	return outer != nil && slices.ContainsFunc(e.keys, func(key weblocker.Key) bool {
		lock, held := e.middleware.locker.Held(ctx, key.Namespace, key.ID)
		return held && outer.has(lock)
	})
}
