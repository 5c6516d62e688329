package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weblock/weblock/weblocker"
)

// In these styles the work is done on a resumed lock, after the first holder has
// gone. So the history has one holder for each hold, and the usual checks apply.

// lend has the first holder release under its borrower.
func (c *call) lend() error {
	return c.handOver(func(first *weblocker.Lock) (string, error) { return first.HoldToken(c.ctx) })
}

// park leaves the hold with no participant for a moment.
func (c *call) park() error {
	return c.handOver(func(first *weblocker.Lock) (string, error) { return first.Park(c.ctx, usualLease) })
}

func (c *call) handOver(tokenOf func(*weblocker.Lock) (string, error)) error {
	id := c.keys[0].id()
	first, err := c.locker.Acquire(c.ctx, namespace, id, c.style.options()...)
	if err != nil {
		return err
	}
	token, err := tokenOf(first)
	var second *weblocker.Lock
	if token != "" {
		second, err = c.locker.Resume(c.ctx, namespace, id, token, c.style.options()...)
	}
	_ = first.Release(c.ctx) // no work ran under it
	if second == nil {
		return fmt.Errorf("%w: %w", errNotHandedOver, err)
	}
	c.occupy(second)
	if err := second.Release(context.WithoutCancel(c.ctx)); !errors.Is(err, weblocker.ErrReleaseFailed) {
		return err
	}
	return nil
}

// errNotHandedOver ends a call whose hold a fault has ended before the work could begin.
var errNotHandedOver = fmt.Errorf("%w: the hold was not handed over", weblocker.ErrNotAcquired)
