package topology

import (
	"testing"
	"time"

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
	token := holdToken(t, lent)
	defer stopReplication(t, primary, replica)()

	_, err := fresh.HoldToken(t.Context())
	wantError(t, err, weblocker.ErrUnavailable)
	_, err = l.Resume(t.Context(), ns, "{t}lent", token, weblocker.WithNoWait())
	wantError(t, err, weblocker.ErrUnavailable, wire.ErrNotReplicated)
	got, err := lent.Park(t.Context(), time.Second)
	if wantError(t, err, weblocker.ErrReleaseFailed, wire.ErrNotReplicated); got != token {
		t.Error("a parking in doubt must still give its token")
	}
}
