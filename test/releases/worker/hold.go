package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/weblock/weblock/weblocker"
)

// A Request asks for the locks of one or more ids.
type Request struct {
	IDs     []string
	Options []string // from lockOptions
}

// A Reply is the outcome of a call on a lock. An RPC error means a fault of the test instead.
type Reply struct {
	Reason string // empty on success, else a name from reasons or the error's text
	Value  string // names the hold in later calls
	Fence  int64  // of the first id, or 0
}

// reasons name the errors that tests expect, since an error loses its identity between processes.
var reasons = map[string]error{
	"timeout": weblocker.ErrTimeout,
	"locked":  weblocker.ErrLocked,
	"lost":    weblocker.ErrLockLost,
}

func reason(err error) string {
	if err == nil {
		return ""
	}
	for name, target := range reasons {
		if errors.Is(err, target) {
			return name
		}
	}
	return err.Error()
}

// A hold is the lock of a request's first id, and the way to release all of its locks.
type hold struct {
	lock    *weblocker.Lock
	release func() error
}

// Acquire returns once it has the locks, or has given up.
func (w *Worker) Acquire(r Request, reply *Reply) error {
	opts, err := parseOptions(lockOptions, r.Options)
	if err != nil {
		return err
	}
	if len(r.IDs) > 1 {
		*reply = w.keep(w.acquireSeveral(r.IDs, opts))
		return nil
	}
	lock, err := w.locker.Acquire(context.Background(), Namespace, r.IDs[0], opts...)
	*reply = w.keep(hold{lock, func() error { return lock.Release(context.Background()) }}, err)
	return nil
}

// acquireSeveral keeps a RunWithLocks inside its work until the hold is released.
func (w *Worker) acquireSeveral(ids []string, opts []weblocker.LockOption) (hold, error) {
	var keys []weblocker.Key
	for _, id := range ids {
		keys = append(keys, weblocker.Key{Namespace: Namespace, ID: id})
	}
	return w.stayInside(ids[0], func(work func(context.Context) error) error {
		return w.locker.RunWithLocks(context.Background(), keys, work, opts...)
	})
}

// stayInside starts a call that runs work under the lock of id, and keeps it in that work until the hold is released.
func (w *Worker) stayInside(id string, call func(work func(context.Context) error) error) (hold, error) {
	entered, leave, result := make(chan *weblocker.Lock), make(chan struct{}), make(chan error)
	go func() {
		result <- call(func(ctx context.Context) error {
			lock, ok := w.locker.Held(ctx, Namespace, id)
			if !ok {
				return weblocker.ErrLockLost
			}
			entered <- lock
			<-leave
			return nil
		})
	}()
	select {
	case lock := <-entered:
		return hold{lock, func() error { close(leave); return <-result }}, nil
	case err := <-result:
		return hold{}, err
	}
}

// keep remembers a new hold for later calls, unless err says that there is none.
func (w *Worker) keep(h hold, err error) Reply {
	if err != nil {
		return Reply{Reason: reason(err)}
	}
	reply := Reply{Value: h.lock.Value()}
	reply.Fence, _ = h.lock.Fence()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holds[reply.Value] = h
	return reply
}

// withHold replies with the outcome of use on the hold that has this value.
func (w *Worker) withHold(value string, reply *Reply, use func(hold) error) error {
	w.mu.Lock()
	h, ok := w.holds[value]
	w.mu.Unlock()
	if !ok {
		return fmt.Errorf("no hold has the value %q", value)
	}
	reply.Reason = reason(use(h))
	return nil
}

// Release lets go of a hold.
func (w *Worker) Release(value string, reply *Reply) error {
	return w.withHold(value, reply, func(h hold) error { return h.release() })
}

// Check asks Redis whether a hold stands.
func (w *Worker) Check(value string, reply *Reply) error {
	return w.withHold(value, reply, func(h hold) error {
		_, err := h.lock.Check(context.Background())
		return err
	})
}

// AwaitEnd returns when a hold's context ends, with the cause.
func (w *Worker) AwaitEnd(value string, reply *Reply) error {
	return w.withHold(value, reply, func(h hold) error {
		<-h.lock.Context().Done()
		return context.Cause(h.lock.Context())
	})
}
