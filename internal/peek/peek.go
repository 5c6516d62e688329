// Package peek gives the middleware, the admin page and the command what a locker's API does not.
package peek

import (
	"context"
	"crypto/tls"

	"github.com/weblock/weblock/internal/contention/hotkeys"
)

// A Locker answers questions about one *weblocker.WebLocker. It changes nothing, and never asks Redis.
type Locker interface {
	// QueueFull reports whether a call for this key would find a waiter cap reached.
	QueueFull(namespace, id string) bool
	// ChoseReentry reports whether the locker's default re-entry is other than ReentryWait.
	ChoseReentry() bool
	// HasMeta reports whether the locker's default metadata has this name.
	HasMeta(name string) bool
	// HotKeys returns the n keys that the locker's callers have lately contended for most.
	HotKeys(n int) []hotkeys.Tally
}

// At returns the Locker of a *weblocker.WebLocker. Package weblocker imports this package
// to set it, so the parameter's type cannot be named here without an import cycle.
var At func(locker any) Locker

// WithTLS returns a weblocker.Option by which Open lets configure change each URL's
// TLS configuration, as the command's flags do. Package weblocker sets it too.
var WithTLS func(configure func(*tls.Config) error) any

// OnLoss registers lost to be called if a *weblocker.Lock later loses its lease, whatever
// the state of its context. It replaces an earlier function, and nil removes that. The call
// comes before the next holder can start, under the locker's mutex, so lost must not block
// or use the locker. Package weblocker sets it too.
var OnLoss func(lock any, lost func(cause error))

// WaitsFor takes a weblocker.LockInfo, and returns the []weblocker.Key of the locks that its
// holders have reported waiting for. Package weblocker sets it too.
var WaitsFor func(info any) any

// Expire has a *weblocker.WebLocker end the leases in a weblocker.LockInfo, as if they
// had run out. It is for package weblockertest. Package weblocker sets it too.
var Expire func(ctx context.Context, locker, info any) error

// OnlyOn reports whether ForceReleaseHost would release a weblocker.Holder for this host.
// Package weblocker sets it too.
var OnlyOn func(holder any, host string) bool

// ReleaseAsSeen has a *weblocker.WebLocker evict a weblocker.Holder, unless it has since been parked
// or others have joined it. It is the second half of ForceReleaseHost, for the command, which
// asks its user first. Package weblocker sets it too.
var ReleaseAsSeen func(ctx context.Context, locker any, namespace, id string, holder any) (bool, error)

// ReleaseAsSeenOrParked is ReleaseAsSeen, but also ends the hold if it is parked. It is for an
// operator who has chosen one lock, and not a host. Package weblocker sets it too.
var ReleaseAsSeenOrParked func(ctx context.Context, locker any, namespace, id string, holder any) (bool, error)
