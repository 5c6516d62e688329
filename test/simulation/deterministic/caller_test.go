package deterministic

import (
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A job is one planned call.
type job struct {
	lockerIndex int // in world.lockers
	key         string
	opts        *locktable.Options
	usage       locktable.Usage

	startUp       time.Duration // from Admit until its goroutine runs
	otherKeysWait time.Duration // how long a MultiKey caller takes to get its other keys
	work          time.Duration // for a MultiKey caller, 0 means that it fails to get them

	contextLasts   time.Duration // how long its context lasts, or 0 for ever
	cancelsContext bool          // the context is cancelled then, and has no deadline
	cancelDelay    time.Duration // if not 0, its context is cancelled this long after the work ahead of it ends
	stopsWork      bool          // its work stops when its context ends

	extends    bool // it calls Extend half way through the work
	extendTTL  time.Duration
	renewUntil time.Duration // from the start of the work, or 0

	releasesInBackground bool

	tokenUse

	then func(*caller) // runs when the call has returned
}

// A stage is what a caller is doing.
type stage uint8

const (
	waiting  stage = iota
	admitted       // its goroutine has yet to run
	leaving        // it has cancelled, and may join again
	working
	releasing
	returned
)

// A caller is a job under way. It does what weblocker's request, wait and hold do.
type caller struct {
	*job
	w      *world
	l      *locker
	k      *lock
	stage  stage
	waiter *locktable.Waiter
	value  string
	since  wire.Time

	hold    *hold // nil unless it has resumed, or has lent its own
	resumed bool

	arrived, joined, won, began, ended time.Duration
	contextEnded                       bool
	cutOff                             bool
	pendingExtends                     int // Extend inputs that have had no result yet
	refusal                            locktable.Reason
	observation
}

// The ids of a caller's Extend inputs.
const (
	extendID = 1 + iota
	holdTokenExtendID
)

func (c *caller) String() string { return shorten(c.value) }

// plan schedules a call to arrive after d.
func (w *world) plan(d time.Duration, j *job) {
	w.open++
	var arrive func()
	arrive = func() {
		if l := w.lockers[j.lockerIndex]; w.now < l.pausedUntil {
			w.after(l.pausedUntil-w.now+d%ms, nil, arrive)
		} else {
			w.arrive(j)
		}
	}
	w.after(d, nil, arrive)
}

func (w *world) arrive(j *job) {
	l := w.lockers[j.lockerIndex]
	l.calls++
	c := &caller{job: j, w: w, l: l, k: w.lock(j.key), arrived: w.now, since: l.clock()}
	if j.contextLasts > 0 {
		w.scheduler.act(c, l.until(c.since.Add(j.contextLasts)), c.endContext)
	}
	c.chooseHold()
	c.join()
}

func (c *caller) deadline() wire.Time {
	if c.opts.MaxWait == 0 {
		return c.since.Add(c.w.config.CommandTimeout)
	}
	return c.since.Add(c.opts.MaxWait)
}

func (c *caller) join() {
	value, count := c.l.signer.Sign(time.UnixMilli(c.arrived.Milliseconds()), c.opts.Mode, nil, wire.DefaultSlow)
	if c.opts.Relay {
		value = wire.RelayValue(value, c.l.signer.CallID(count), 0)
	}
	call := locktable.Call{
		Caller: c, Options: c.opts, Usage: c.usage, Key: c.key, Namespace: "sim", Shard: c.key[:1], Value: value,
		Since: c.since, Deadline: c.deadline(), ContextEnd: wire.Never,
	}
	if c.usage == locktable.MultiKey {
		call.Parent = new(locktable.MultiKeyCall)
	}
	if c.resumed {
		call.Resume = &locktable.HoldRef{Digest: c.hold.digest, Fence: c.hold.fence, ParticipantID: c.l.signer.ParticipantID(count)}
	}
	if c.contextLasts > 0 && !c.cancelsContext {
		call.ContextEnd = c.since.Add(c.contextLasts)
	}
	c.stage, c.value, c.joined, c.waiter, c.observation = waiting, value, c.w.now, locktable.NewWaiter(call), observation{}
	if c.w.traced {
		c.w.logf("%v arrives: %v", c, c.job)
	}
	c.l.step(locktable.Join{Waiter: c.waiter})
}

// receive handles an effect of the table. It must not step the table itself.
func (c *caller) receive(e *locktable.Effect) {
	w := c.w
	switch e.Kind {
	case locktable.Joined:
		w.watchJoin(c)
	case locktable.Admit:
		w.watchAdmit(c)
		c.stage, c.won = admitted, w.now
		w.scheduler.act(c, c.startUp, c.begin)
	case locktable.Refuse:
		w.watchRefusal(c, e)
		c.refused(e.Reason)
	case locktable.Revoke:
		w.watchRevoke(c, e.Reason)
	case locktable.ExtendResult:
		w.watchExtendResult(c, e)
	case locktable.Finish:
		w.watchReleaseResult(c, e.Reason)
		c.finish()
	}
}

func (c *caller) refused(why locktable.Reason) {
	if c.stage == leaving && !c.contextEnded && c.opts.MaxWait > 0 && c.l.clock() < c.deadline() {
		c.w.scheduler.act(c, 0, c.retry)
		return
	}
	c.refusal = why
	c.w.tally.refusals[why]++
	c.finish()
}

func (c *caller) retry() {
	if c.contextEnded {
		c.refused(locktable.Cancelled)
	} else {
		c.join()
	}
}

func (c *caller) finish() {
	if state := c.waiter.State(); state != locktable.Done {
		c.w.violate(leftovers, "the call of %v has returned, and its waiter is still %v", c, state)
	}
	c.stage = returned
	c.w.open--
	c.l.calls--
	if c.then != nil {
		c.then(c)
	}
}

func (c *caller) endContext() {
	c.contextEnded = true
	switch {
	case c.stage == waiting || c.stage == admitted:
		c.leave()
	case c.stage == working && c.stopsWork && c.usage != locktable.Manual:
		c.release()
	}
}

func (c *caller) leave() {
	c.w.logf("%v leaves", c)
	c.stage = leaving
	c.l.step(locktable.Cancel{Waiter: c.waiter})
}

// acquired is when the hold began, and so what a minimum hold counts from.
func (c *caller) acquired() time.Duration {
	if c.usage == locktable.MultiKey {
		return c.began
	}
	return c.won
}

func (c *caller) validity() time.Duration { return c.waiter.Validity(c.l.clock()) }

func (c *caller) begin() {
	switch {
	case c.stage != admitted:
	case c.validity() == 0:
		c.leave()
	case c.usage != locktable.MultiKey:
		c.stage = working
		c.startWork()
	default:
		c.stage = working
		// A simulated call has one key, so this stands for the wait for its other keys.
		c.l.step(locktable.RenewUntil{Waiter: c.waiter, Until: wire.Never})
		c.whileWorking(c.otherKeysWait, c.endOtherKeysWait)
	}
}

func (c *caller) endOtherKeysWait() {
	if c.work == 0 {
		c.release()
		return
	}
	c.l.step(locktable.RenewUntil{Waiter: c.waiter})
	c.startWork()
}

func (c *caller) startWork() {
	c.began = c.w.now
	c.l.step(locktable.Begin{Waiter: c.waiter})
	if c.renewUntil > 0 {
		c.l.step(locktable.RenewUntil{Waiter: c.waiter, Until: c.l.clock().Add(c.renewUntil)})
	}
	if c.extends {
		c.whileWorking(c.work/2, func() {
			c.pendingExtends++
			c.l.step(locktable.Extend{Waiter: c.waiter, TTL: c.extendTTL, ID: extendID})
		})
	}
	if c.lendsAfter > 0 {
		c.whileWorking(c.lendsAfter, c.askForHoldToken)
	}
	c.whileWorking(c.work, c.release)
}

func (c *caller) whileWorking(d time.Duration, move func()) {
	c.w.scheduler.act(c, d, func() {
		if c.stage == working {
			move()
		}
	})
}

func (c *caller) release() {
	c.stage, c.ended, c.cutOff = releasing, c.w.now, c.contextEnded && c.usage != locktable.Manual
	c.w.watchRelease(c)
	if next := c.k.waiters; len(next) > 0 && next[0].cancelDelay > 0 {
		c.w.scheduler.act(next[0], next[0].cancelDelay, next[0].endContext)
	}
	c.leaveHold()
	// The caller still waits for the result of a background release, so that it can be checked.
	background := c.releasesInBackground && c.hold == nil
	c.l.step(locktable.Release{Waiter: c.waiter, CutOff: c.cutOff, KeepParking: c.keepsParking, Background: background})
}
