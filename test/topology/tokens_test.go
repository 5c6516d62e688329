package topology

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

func resumeHold(t *testing.T, l *weblocker.WebLocker, id, token string) *weblocker.Lock {
	t.Helper()
	lock, err := l.Resume(t.Context(), ns, id, token)
	must(t, err)
	return lock
}

func holdToken(t *testing.T, lock *weblocker.Lock) string {
	t.Helper()
	token, err := lock.HoldToken(t.Context())
	must(t, err)
	return token
}

func holdTokens(t *testing.T, f fleet) {
	a, b := f.locker(), f.locker()
	lender := acquire(t, a, "1", weblocker.WithFencing())
	token := holdToken(t, lender)
	borrower := resumeHold(t, b, "1", token)
	release(t, lender)
	must(t, borrower.Extend(t.Context(), never))
	_, err := borrower.Park(t.Context(), never)
	must(t, err)
	wantLocked(t, a, "1")
	waiting := queueUp(t, b, "1")
	release(t, resumeHold(t, a, "1", token))
	must(t, <-waiting)
	_, err = b.Resume(t.Context(), ns, "1", token)
	wantError(t, err, weblocker.ErrHoldEnded)
}

var errJob = errors.New("the job failed")

func parkHold(t *testing.T, lock *weblocker.Lock) string {
	t.Helper()
	token, err := lock.Park(t.Context(), never)
	must(t, err)
	return token
}

func runs(t *testing.T, f fleet) {
	a, b := f.locker(), f.locker()
	request := acquire(t, a, "1", weblocker.WithFencing())
	lastFence, _ := request.Fence()
	token := parkHold(t, request)
	wantHigherFence := func(ctx context.Context) error {
		lock, _ := weblocker.FromContext(ctx)
		fence, _ := lock.Fence()
		if fence <= lastFence {
			return fmt.Errorf("the fencing token %d follows %d", fence, lastFence)
		}
		lastFence = fence
		return nil
	}
	retry := make(chan error, 1)
	wantError(t, b.RunWithToken(t.Context(), ns, "1", token, func(ctx context.Context) error {
		must(t, wantHigherFence(ctx))
		wantError(t, a.RunWithToken(t.Context(), ns, "1", token, nothing, weblocker.WithNoWait()), weblocker.ErrLocked)
		refusal, _ := backport.AsType[*weblocker.AcquireError](use(t, a, "1", weblocker.WithNoWait()))
		if refusal == nil || refusal.Holder.Meta["job"] != "export" {
			t.Errorf("the refusal does not name the run: %v", refusal)
		}
		go func() { retry <- a.RunWithToken(t.Context(), ns, "1", token, wantHigherFence) }()
		return errJob
	}, weblocker.WithMeta(map[string]string{"job": "export"})), errJob)
	must(t, await(t, "the retry", retry))
	must(t, b.RunWithLock(t.Context(), ns, "1", wantHigherFence, weblocker.WithFencing(), weblocker.WithNoWait()))
	wantError(t, b.RunWithToken(t.Context(), ns, "1", token, nothing), weblocker.ErrHoldEnded)
}

// A run starts and renews while its slot migrates. Its finish is repeated until the slot has moved.
func (r resharding) runFinishesAfterwards(t *testing.T) {
	f := newFleet(t, r.site)
	a, b := f.locker(weblocker.WithCommandTimeout(2*time.Second)), f.locker()
	token := parkHold(t, acquire(t, b, "{j}"))
	m := r.begin(t, f.key("{j}"))
	must(t, a.RunWithToken(t.Context(), ns, "{j}", token, func(ctx context.Context) error {
		lock, _ := weblocker.FromContext(ctx)
		must(t, m.MoveKeys())
		wantLocked(t, b, "{j}")
		return lock.Extend(ctx, never)
	}))
	wantError(t, b.RunWithToken(t.Context(), ns, "{j}", token, nothing, weblocker.WithNoWait()), weblocker.ErrLocked)
	must(t, m.Finish())
	wantError(t, b.RunWithToken(t.Context(), ns, "{j}", token, nothing), weblocker.ErrHoldEnded)
	must(t, use(t, b, "{j}"))
}

func (r resharding) participantsWait(t *testing.T) {
	f := newFleet(t, r.site)
	a, b := f.locker(weblocker.WithCommandTimeout(2*time.Second)), f.locker()
	lender := acquire(t, a, "{t}")
	token := holdToken(t, lender)
	m := r.begin(t, f.key("{t}"))
	borrower := resumeHold(t, b, "{t}", token)
	wantError(t, lender.Release(t.Context()), weblocker.ErrReleaseFailed)
	must(t, borrower.Extend(t.Context(), never))
	must(t, m.Finish())
	wantLocked(t, f.locker(), "{t}")
	release(t, borrower)
	must(t, use(t, b, "{t}"))
}

func (r replicated) tokensWithoutReplica(t *testing.T) {
	f := newFleet(t, site(r.site).with(weblocker.WithReplicaAcks(1, 300*time.Millisecond)))
	primary, replica := r.shard(t, f.key("{t}"))
	l := f.locker(weblocker.WithCommandTimeout(2 * time.Second))
	fresh, lent := acquire(t, l, "{t}fresh"), acquire(t, l, "{t}lent")
	token, queued := holdToken(t, lent), parkHold(t, acquire(t, l, "{t}queued"))
	restart := func() {}
	defer func() { restart() }()
	must(t, l.RunWithToken(t.Context(), ns, "{t}job", parkHold(t, acquire(t, l, "{t}job")), func(ctx context.Context) error {
		restart = stopReplication(t, primary, replica)
		run, _ := weblocker.FromContext(ctx)
		wantError(t, run.Release(ctx), weblocker.ErrReleaseFailed, wire.ErrNotReplicated) // a failover could undo the finish
		return nil
	}))
	wantError(t, l.RunWithToken(t.Context(), ns, "{t}queued", queued, nothing, weblocker.WithNoWait()), weblocker.ErrUnavailable, wire.ErrNotReplicated)

	_, err := fresh.HoldToken(t.Context())
	wantError(t, err, weblocker.ErrUnavailable)
	_, err = l.Resume(t.Context(), ns, "{t}lent", token, weblocker.WithNoWait())
	wantError(t, err, weblocker.ErrUnavailable, wire.ErrNotReplicated)
	got, err := lent.Park(t.Context(), time.Second)
	if wantError(t, err, weblocker.ErrReleaseFailed, wire.ErrNotReplicated); got != token {
		t.Error("a parking in doubt must still give its token")
	}
}
