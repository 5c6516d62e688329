package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weblock/weblock/weblocker"
)

func (a *app) list(ctx context.Context) error {
	locks, err := a.readLocks(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(locksJSON(locks))
	case len(locks) == 0:
		_, err := fmt.Fprintln(os.Stderr, "No lock is held under", quote(a.prefix+a.key.Namespace))
		return err
	}
	return writeTable(os.Stdout, locks)
}

func (a *app) show(ctx context.Context) error {
	locks, err := a.readLocks(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(newLockJSON(locks[0]))
	}
	return writeLock(os.Stdout, locks[0])
}

func (a *app) readLocks(ctx context.Context) ([]weblocker.LockInfo, error) {
	b, err := a.connect()
	if err != nil {
		return nil, err
	}
	defer b.close()
	return b.find(ctx, a.key)
}

// find returns the one lock that a whole key names, held or not, or else the
// held locks that match the part given, oldest first.
func (b *backend) find(ctx context.Context, key weblocker.Key) ([]weblocker.LockInfo, error) {
	if key.ID != "" {
		info, err := b.Inspect(ctx, key.Namespace, key.ID)
		return []weblocker.LockInfo{info}, err
	}
	var locks []weblocker.LockInfo
	for info, err := range b.List(ctx, key.Namespace) {
		if err != nil {
			return nil, err
		}
		locks = append(locks, info)
	}
	slices.SortFunc(locks, func(x, y weblocker.LockInfo) int {
		return cmp.Or(firstAsked(x).Compare(firstAsked(y)), cmp.Compare(x.Key.Namespace, y.Key.Namespace), cmp.Compare(x.Key.ID, y.Key.ID))
	})
	return locks, nil
}

func firstAsked(held weblocker.LockInfo) time.Time {
	return slices.MinFunc(held.Holders, func(x, y weblocker.Holder) int { return x.Asked.Compare(y.Asked) }).Asked
}
