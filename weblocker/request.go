package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

var (
	errNilWork = invalidOption("the function to run is nil")
	errLapsed  = errors.New("the lease ended before the work could start")
)

// A request is what one caller has asked of one key. It leads to a wait, and to another if
// the lease that the first one wins has ended before the work can start.
type request struct {
	// These do not change once the request has joined the table.
	core     *core
	ctx      context.Context
	key      Key
	name     string // of the key in the store
	options  *lockOptions
	parent   *locktable.MultiKeyCall // nil unless the request is for one of several keys
	resumes  *string                 // the hold token that it was given, or nil if it queues
	isRun    bool                    // it resumes as a run, for RunWithToken
	site     callsite.Site
	start    time.Time
	deadline wire.Time

	outer     *Lock   // the innermost lock of ctx, or nil
	enclosing []*hold // the live holds of ctx at the start; only for a lock that outlives ctx or joins another

	// These are for its next wait.
	value        string         // what stands for it in the store
	sequence     uint64         // the sequence number that value was signed with
	attempts     int            // of its earlier waits
	reservations []*reservation // for later keys, to join the table with it

	events   reporter
	deadlock atomic.Pointer[Deadlock] // the one that it was last found in, while it waits

	usage     locktable.Usage
	recursive bool // ctx itself holds this lock
	contended bool // it has found the lock taken
}

func newRequest(ctx context.Context, c *core, key Key, usage locktable.Usage, site callsite.Site, o *lockOptions) *request {
	r := &request{core: c, ctx: ctx, key: key, options: o, usage: usage, site: site, start: time.Now()}
	r.deadline = c.clock.timeOf(r.start).Add(o.maxWait)
	return r
}

// run takes the lock, runs fn under it, and releases it.
func (r *request) run(fn func(context.Context) error) (err error) {
	if fn == nil {
		return r.refuseUnchecked(errNilWork)
	}
	lock, err := r.acquire()
	if err != nil {
		return err
	}
	defer func() { err = workResult(err, lock.finish()) }()
	return fn(lock.ctx)
}

// acquire is the whole way to a lock: check the request, and then re-enter or wait.
func (r *request) acquire() (*Lock, error) {
	if err := r.check(); err != nil {
		return nil, r.refuse(err, nil)
	}
	lock, err := r.reenter()
	for lock == nil && err == nil {
		lock, err = newWait(r).run()
	}
	return lock, err
}

// check also prepares the request to be reported, whether or not it passes.
func (r *request) check() error {
	s := r.core.options
	t, err := s.resolve(r.key)
	if err == nil {
		r.key, r.name, r.options = t.Key, t.name, r.options.forNamespace(t.Namespace)
		err = r.options.invalid
	}
	r.initEvents()
	if err != nil {
		return err
	}
	if r.options.noWait() {
		r.deadline = r.core.clock.timeOf(r.start).Add(s.commandTimeout)
	}
	r.startSerial()
	if r.resumes != nil {
		return cmp.Or(r.ctx.Err(), s.checkHoldTokens(r.options), checkHoldToken(*r.resumes))
	}
	return r.ctx.Err()
}

func (r *request) initEvents() {
	r.events.init(r.ctx, r.core.reporting, r.key, r.site, r.options.sampled)
}

// newValue gives the request's next wait a value. One that has been released is never used again.
func (r *request) newValue() {
	o, signer := r.options, r.core.signer
	r.value, r.sequence = signer.Sign(r.start, o.forTable.Mode, o.encodedMeta, o.slow)
	if o.forTable.Relay {
		r.value = wire.RelayValue(r.value, signer.CallID(r.sequence), 0)
	}
}

// startSerial is newValue, and has observers see a new call from now on. That follows a hold that was
// reported and ended before its work, so that no serial has two holds, or a hold and a refusal.
func (r *request) startSerial() {
	r.newValue()
	r.events.startSerial(r.sequence)
}

// mayTryAgain reports whether a request that has made so many attempts has time for another, and may make it.
func (r *request) mayTryAgain(attempts int) bool {
	outOfAttempts := r.options.maxAttempts > 0 && attempts >= r.options.maxAttempts
	return !outOfAttempts && !r.options.noWait() && r.core.clock.now() < r.deadline
}

func (r *request) waitedUntil(at wire.Time) time.Duration {
	return at.Sub(r.core.clock.timeOf(r.start))
}

// reasonForRefusal turns the table's reason into the API's.
func (r *request) reasonForRefusal(refusal *locktable.Effect) error {
	switch refusal.Reason {
	case locktable.Locked:
		return r.withRunHint(ErrLocked, refusal)
	case locktable.Ended:
		return ErrHoldEnded
	case locktable.KeyFull:
		if refusal.Err != nil {
			return fmt.Errorf("%w: %w", ErrQueueFull, refusal.Err)
		}
		return fmt.Errorf("%w: %d for this key", ErrQueueFull, refusal.Queued)
	case locktable.TableFull:
		return fmt.Errorf("%w: %d in this process", ErrQueueFull, r.core.options.maxTotalWaiters)
	case locktable.Unavailable:
		if r.core.options.backend != inMemory { // memory is never at fault: only a pause of this process can delay its answer
			return unavailable(refusal.Err)
		}
	case locktable.Closed:
		return ErrClosed
	case locktable.Deadlock:
		return ErrDeadlock
	}
	if r.ctx.Err() != nil { // the wait limit and the context ended at once
		return r.ctx.Err()
	}
	if r.isRun {
		return r.withRunHint(ErrTimeout, refusal)
	}
	if r.recursive {
		return fmt.Errorf("%w: %s; see WithReentry", ErrTimeout, ErrReentrant.Error())
	}
	return ErrTimeout
}

// reasonForLapse is the reason for a request that won a lease, lost it before its work began, and may not try again.
func (r *request) reasonForLapse(lapsed locktable.Hold) error {
	onlyResumes := r.resumes != nil && !r.isRun // the lock is never "locked" for it
	switch {
	case lapsed.Loss == locktable.Closed:
		return ErrClosed
	case lapsed.RenewalFailed && r.core.options.backend != inMemory:
		return unavailable(errLapsed)
	case !onlyResumes && r.options.noWait():
		return fmt.Errorf("%w: %w", ErrLocked, errLapsed)
	}
	// The caller itself was slow, which is no reason to fail open. Nor does a lost lease show that a hold has ended.
	return fmt.Errorf("%w: %w", ErrTimeout, errLapsed)
}

// refuse ends a request that will not get its lock, and returns its error. refusal is
// the table's, or nil if the request never joined it.
func (r *request) refuse(reason error, refusal *locktable.Effect) error {
	now := r.core.clock.now()
	e := &AcquireError{Key: r.key, Reason: r.core.options.withUnitHint(r.options, reason), Waited: r.waitedUntil(now), Deadlock: r.deadlock.Load()}
	var holder string
	if refusal != nil {
		e.Attempts, e.QueueLength, holder = refusal.Waiter.Attempts(), refusal.Queued, refusal.Holder
	}
	if holder != "" {
		e.Holder = backport.New(describeHolder(holder))
		if refusal.HoldState != nil {
			*e.Holder = e.Holder.withHoldState(refusal.HoldState, r.core.clock.wallTime(refusal.At))
		}
	}
	switch {
	case r.contended && causedByContention(reason):
		r.core.monitor.Refused(hotkeys.Key(r.key), e.Waited, e.QueueLength, valueAtWork(holder, refusal))
	case r.contended:
		r.core.monitor.Waited(hotkeys.Key(r.key), e.Waited)
	}
	r.events.record(Event{Kind: EventGaveUp, Err: e, Holder: holder, Waited: e.Waited, Attempts: e.Attempts}, now)
	r.events.flush()
	return e
}

// refuseUnchecked is refuse for a request that has not been through check.
func (r *request) refuseUnchecked(reason error) error {
	r.initEvents()
	return r.refuse(reason, nil)
}

// causedByContention leaves out ErrLocked, which is routine for those who ask not to wait.
func causedByContention(reason error) bool {
	if errors.Is(reason, ErrUnavailable) {
		return false
	}
	return errors.Is(reason, ErrTimeout) || errors.Is(reason, ErrQueueFull) || errors.Is(reason, context.DeadlineExceeded)
}
