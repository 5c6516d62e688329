package weblocker

import (
	"context"
	"fmt"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// RunWithToken runs fn in the hold that token stands for, as a job that a queue may deliver more
// than once. It waits until no other participant is at work, so two runs of one hold never overlap,
// though they have no order. If the hold is fenced, each run gets a higher fencing token.
//
// If fn returns nil within its lease, or calls [Lock.Release], the hold is finished: its parkings
// end, nobody can resume or park it any more, and the key passes on when the last borrower has
// left. If fn fails or panics, its lease ends, or its process dies, the hold stays parked for the
// time that its parking had left when the run began. If fn calls [Lock.Park], that parking stands
// whatever fn returns, which passes the lock to the job's next stage. A Park with a ttl of 0 ends
// the run as a failure would, also on a re-entered lock. fn finds its lock with [FromContext].
//
// A call that has re-entered the run's lock is part of the run, which ends when the last of them has
// returned. If Redis never gets the release, the hold stays parked, so a job may still run twice in turn.
//
// The errors are those of [WebLocker.RunWithLock], and [ErrHoldEnded] is one more reason for
// [ErrNotAcquired]: the job is done, its parking has run out, or the token is not this lock's. With
// [WithTakeover], a run evicts every participant at its wait limit, and keeps the hold. Fencing and
// the minimum hold stay the first holder's.
//
// To work beside a holder that has lent its lock and waits for the result, use [WebLocker.Resume].
//
// In more detail:
//
//   - With nobody in its way, a run costs two round trips.
//   - A finish that fails is repeated in the background. It still counts after the lease has ended,
//     unless another run has begun. A Release in fn returns [ErrReleaseFailed] if the finish came
//     too late or may not have arrived, though the call itself still returns nil.
//   - If fn lends the lock, the borrower's Release does not end the parking that the run found.
//   - A timeout says whether the run waited for the lender, a borrower or another run.
//   - A takeover happens only if one of the participants that the call first waited for is still at
//     work.
//   - A run never joins the lease of its own context. If that holds the lock, a call with
//     WithTakeover or [ReentryFail] gets [ErrReentrant].
//   - A waiting run is not in the lock's queue, so weblock_waiters counts it but Inspect and
//     Snapshot do not. [WithMaxWaiters] caps the runs that wait for one hold in a process. The last
//     participant to leave wakes them in up to 16 processes, and each process also polls.
func (l *WebLocker) RunWithToken(ctx context.Context, namespace, id, token string, fn func(context.Context) error, opts ...LockOption) (err error) {
	r := newRequest(ctx, l.core, Key{namespace, id}, locktable.Scoped, callsite.Caller(), l.optionsFor(opts))
	r.resumes, r.isRun = &token, true
	if fn == nil {
		return r.refuseUnchecked(errNilWork)
	}
	lock, err := r.acquire()
	if err != nil {
		return err
	}
	succeeded := false // also if fn panics or ends its goroutine
	defer func() { err = workResult(err, lock.endRun(succeeded)) }()
	err = fn(lock.ctx)
	succeeded = err == nil
	return err
}

// endRun is finish for a run. One that has failed lets go as Park(0) does, which leaves the hold parked.
func (k *Lock) endRun(succeeded bool) error {
	k.letGo(func() error {
		k.hold.mu.Lock()
		k.hold.keepParking = k.hold.keepParking || !succeeded
		k.hold.mu.Unlock()
		return k.leave()
	})
	return k.result
}

// checkRunReentry refuses a run whose own context holds the lock, if it may not wait for that
// holder to leave. It never joins the holder's lease, since two runs would then overlap.
func (r *request) checkRunReentry() error {
	switch {
	case !r.isRun || findHeld(r.outer, r.core, r.name) == nil:
		return nil
	case r.options.reentry == ReentryFail:
		return ErrReentrant
	case r.options.takeover:
		return fmt.Errorf("%w, and a takeover would evict it", ErrReentrant)
	}
	return nil
}

// withRunHint adds to the reason for a run's refusal whom it waited for. That participant may
// be waiting for this very call, which should then borrow the lock instead.
func (r *request) withRunHint(reason error, refusal *locktable.Effect) error {
	if !r.isRun || refusal.HoldState == nil || len(refusal.HoldState.AtWork) == 0 {
		return reason
	}
	who := "the lender is still at work"
	if earliest := refusal.HoldState.AtWork[0]; earliest.IsRun {
		who = "another run of this hold is still at work"
	} else if earliest.ID != wire.FirstParticipant {
		who = "a caller that resumed this hold is still at work"
	}
	return fmt.Errorf("%w: %s, and RunWithToken waits for it to leave; to work beside it, use Resume", reason, who)
}
