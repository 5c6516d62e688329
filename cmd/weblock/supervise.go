package main

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

const (
	// groupPoll is how often to look for processes that outlive the command.
	// They need not be our children, so no wait call reports their end.
	groupPoll = 20 * time.Millisecond
	// leftoverWarningDelay spares the warning for a process that is already ending, such as
	// the tee of a shell's process substitution.
	leftoverWarningDelay = 250 * time.Millisecond
	// killTimeout is how long to wait for killed processes once the lock is gone.
	killTimeout = 5 * time.Second
)

// commandRan is the outcome of a command that ran.
type commandRan struct{ quietExit }

func (ran commandRan) Unwrap() error { return ran.quietExit }

// A supervisor keeps a job from running without its lock, and the lock from
// being released under the job.
type supervisor struct {
	*app
	job       *job
	signals   <-chan os.Signal
	abandoned chan struct{} // closed when the lock is gone and the job will not die
	cancelled bool          // a signal has asked the job to end
}

// supervise returns once the whole job has ended, or has survived SIGKILL without the lock.
func (a *app) supervise(j *job, lock *weblocker.Lock, signals <-chan os.Signal) error {
	s := &supervisor{app: a, job: j, signals: signals, abandoned: make(chan struct{})}
	ctx, jobEnded := context.WithCancel(context.Background())
	stopped := make(chan bool, 1)
	overran := make(chan bool, 1)
	go func() { stopped <- s.watch(ctx, lock) }() // both goroutines end when jobEnded is called
	go func() { overran <- s.limitHold(ctx) }()

	outcome := s.awaitCommand()
	_, killed := backport.AsType[bySignal](outcome)
	s.awaitGroup(s.cancelled || killed)
	jobEnded()
	if lost, tooLong := <-stopped, <-overran; lost || tooLong {
		return commandRan{byStatus(exitLost)}
	}
	return commandRan{outcome}
}

func (s *supervisor) awaitCommand() quietExit {
	for {
		select {
		case sig := <-s.signals:
			s.forward(sig)
		case outcome := <-s.job.exited:
			return outcome
		case <-s.abandoned:
			return byStatus(exitLost)
		}
	}
}

// awaitGroup waits for what the command left running. If the command was cut
// short, it stops those processes too, because a shell's background jobs ignore Ctrl-C.
func (s *supervisor) awaitGroup(cutShort bool) {
	if !cutShort {
		defer time.AfterFunc(leftoverWarningDelay, s.warnOfLeftovers).Stop()
	}
	poll := time.NewTicker(groupPoll)
	defer poll.Stop()
	for stopping := false; s.job.running(); {
		if mustStop := cutShort || s.cancelled; mustStop && !stopping {
			stopping = true
			s.job.terminateRest()
			defer time.AfterFunc(s.grace, s.job.kill).Stop()
		}
		select {
		case sig := <-s.signals:
			s.forward(sig)
		case <-poll.C:
		case <-s.abandoned:
			return
		}
	}
}

// warnOfLeftovers logs even without a terminal, since a CI step that hangs in silence is the usual case.
func (s *supervisor) warnOfLeftovers() {
	s.log.Warn("the command has ended but left a background process, so " + keyText(s.key) + " stays held until that ends too; " + leftoverAdvice)
}

func (s *supervisor) forward(sig os.Signal) {
	s.cancelled = s.cancelled || slices.Contains(endingSignals, sig)
	s.job.forward(sig)
}

// watch stops the job if the lock ends before ctx does, and reports whether it
// did. It logs only once SIGKILL is sure to follow, since stderr may block.
func (s *supervisor) watch(ctx context.Context, lock *weblocker.Lock) bool {
	why, grace := s.awaitLoss(ctx, lock)
	if why == "" {
		return false
	}
	s.job.terminate()
	defer time.AfterFunc(grace, s.job.kill).Stop()
	s.log.Error(why + ": stopping the command")
	select {
	case <-ctx.Done():
	case <-time.After(grace + killTimeout):
		s.log.Error("some of the command's processes could not be killed, and run on without the lock")
		close(s.abandoned)
	}
	return true
}

// limitHold stops the job if it outlasts --max-hold, and reports whether it did. The
// lock is renewed through the grace, and watch goes on guarding it.
func (s *supervisor) limitHold(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Duration(s.maxHold)):
	}
	s.job.terminate()
	defer time.AfterFunc(s.grace, s.job.kill).Stop()
	s.log.Error("held " + keyText(s.key) + " for the --max-hold of " + s.maxHold.String() + ": stopping the command")
	<-ctx.Done()
	return true
}

// awaitLoss returns why the job must stop and how long it may take, or "" if ctx
// ends first. It does not wait for a lease to run out:
//
//  1. Redis stops answering, so renewals fail.
//  2. When only stopMargin is left of the lease, awaitLoss returns what is left as the grace.
//  3. The job gets SIGTERM, and SIGKILL as the lease ends. So it is dead before another
//     caller can get the lock.
func (s *supervisor) awaitLoss(ctx context.Context, lock *weblocker.Lock) (why string, grace time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return "", 0
		case <-lock.Context().Done():
			return "lost " + keyText(s.key), s.grace
		case <-time.After(lock.Validity() - s.stopMargin()):
		}
		if left := lock.Validity(); left <= s.stopMargin() && lock.Context().Err() == nil {
			return "could not renew " + keyText(s.key) + " in time", left
		}
	}
}

// stopMargin is how much of an unrenewed lease is kept for stopping the job.
// Renewal begins with two thirds left, so it has a third of the TTL at least.
func (a *app) stopMargin() time.Duration { return min(a.grace, a.ttl/3) }
