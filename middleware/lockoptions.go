package middleware

import (
	"slices"

	"github.com/weblock/weblock/weblocker"
)

// routeMeta is the name, in a holder's metadata, of its route's pattern. The URL
// itself is never stored, since it can hold secrets.
const routeMeta = "route"

// lockOptions returns the options of the request's locks. The middleware's own
// defaults come first, so that the user's replace them.
func (e *exchange) lockOptions() ([]weblocker.LockOption, error) {
	m := e.middleware
	var opts []weblocker.LockOption
	if e.lockedFurtherOut() && !m.peek.ChoseReentry() {
		opts = append(opts, weblocker.WithReentry(weblocker.ReentryJoin))
	}
	opts = append(opts, m.lockOptions...)
	for _, options := range m.optionFuncs {
		opts = append(opts, options(e.r)...)
	}
	if e.token() == "" { // a read with a token joins the exclusive hold
		opts = append(opts, m.modeFor(e.r.Method)...)
	}

	if e.r.Pattern != "" && !m.peek.HasMeta(routeMeta) {
		withRoute := slices.Insert(slices.Clip(opts), 0, weblocker.WithMeta(map[string]string{routeMeta: e.r.Pattern}))
		if e.valid(withRoute) { // the user's metadata may have left no room
			opts = withRoute
		}
	}
	if e.cannotWait != nil && e.valid(opts) {
		if opts = append(opts, weblocker.WithNoWait()); !e.valid(opts) {
			return nil, e.cannotWait // a takeover cannot be tried without waiting
		}
	}
	return opts, nil
}

func (e *exchange) valid(opts []weblocker.LockOption) bool {
	return e.middleware.locker.Validate(e.keys[0].Namespace, opts...) == nil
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
