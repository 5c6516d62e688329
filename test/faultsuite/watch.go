package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// A watch records one hold. It reads the clock before it asks for Validity, so a
// pause between the two can only shorten what it records: it never invents an overlap.
type watch struct {
	hold
	worker *worker
	lock   *weblocker.Lock
}

// watch returns nil if the lease is already over.
func (c *call) watch(lock *weblocker.Lock) *watch {
	start := now()
	validity := lock.Validity()
	if validity == 0 {
		return nil
	}
	w := &watch{worker: c.worker, lock: lock, hold: hold{
		Value: lock.Value(), Mode: cmp.Or(c.style.mode, weblocker.ModeExclusive), Style: c.style.name, Worker: c.Index,
		Asked: c.asked, Start: start, Until: start.add(validity),
	}}
	for _, k := range c.keys {
		if k.id() == lock.Key().ID {
			w.Key = k
		}
	}
	if token, fenced := lock.Fence(); fenced {
		w.Token = c.Sabotage.token(token, c.Index)
	}
	w.report()
	return w
}

// look records a renewal or a loss, and returns when it looked.
func (w *watch) look() instant {
	t := now()
	switch validity := w.lock.Validity(); {
	case validity == 0 && w.Lost == 0:
		w.Left = t
		w.lost()
		w.awaitCancellation()
	case validity > 0 && w.Lost != 0:
		w.complain("a lease that had ended is valid again")
	case validity > 0 && t.add(validity) > w.Until.add(time.Millisecond):
		w.Until = t.add(validity)
		w.report()
	}
	return t
}

func (w *watch) leave() {
	if t := w.look(); w.Left == 0 {
		w.Left = t
		w.report()
	}
}

func (w *watch) lost() {
	if w.Lost == 0 {
		w.Lost = now()
		w.report()
	}
}

// awaitCancellation checks that the holder is told. Its timer may lag behind Validity.
func (w *watch) awaitCancellation() {
	ctx := w.lock.Context()
	if cause := sleep(ctx, closeTimeout); ctx.Err() == nil {
		w.complain("the context outlived the lease")
	} else if !errors.Is(cause, weblocker.ErrLockLost) && !errors.Is(cause, context.Canceled) && !errors.Is(cause, context.DeadlineExceeded) {
		w.complain("the context of a lost lock ended with " + cause.Error())
	}
}

func (w *watch) report() { w.worker.emit(record{Hold: &w.hold}) }

func (w *watch) complain(what string) {
	w.worker.emit(record{Complaint: fmt.Sprintf("%s\n    %v", what, &w.hold)})
}
