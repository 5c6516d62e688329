//go:build unix

package main

import (
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// foregroundPoll is how often to look whether a job that was started in the
// background has been brought forward. A shell sends no signal for that.
const foregroundPoll = 100 * time.Millisecond

// A terminal lends the controlling terminal to the job, which cannot otherwise
// read it from a process group of its own. It also keeps Ctrl-Z from stopping
// either of us, since the lock would then run out or block the fleet.
type terminal struct {
	log     *slog.Logger
	fd      int // -1 without a terminal, and then every ioctl fails
	own     int // our process group
	signals chan os.Signal
	done    chan struct{}

	mu        sync.Mutex  // guards the fields below, and orders changes of the foreground
	job       int         // its process group, or 0 if it did not start
	lent      *term.State // the modes from before the loan, or nil if there is none
	wanted    bool        // the job is stopped until it has the terminal
	signalled bool        // we have sent the job a signal ourselves
}

func openTerminal(log *slog.Logger) *terminal {
	t := &terminal{log: log, done: make(chan struct{})}
	t.fd, _ = unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	t.own, _ = unix.Getpgid(0)
	t.signals = catch([]os.Signal{syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGWINCH})
	return t
}

// attributes start the job in the foreground if it looks interactive. In a
// pipeline the terminal stays with the other commands until the job asks for it.
func (t *terminal) attributes() *syscall.SysProcAttr {
	if isTerminal(os.Stdin) && isTerminal(os.Stdout) && t.foreground() == t.own {
		t.lent, _ = term.GetState(t.fd)
		return &syscall.SysProcAttr{Setpgid: true, Foreground: true, Ctty: t.fd}
	}
	return &syscall.SysProcAttr{Setpgid: true}
}

func (t *terminal) start(job int) {
	// SIGTTOU would stop us when we log, or take the terminal back, from the background.
	// It is ignored only once the job has started, so that the job does not inherit that.
	signal.Ignore(syscall.SIGTTOU)
	if t.job = job; job != 0 {
		go t.serve() // until close
	}
}

func (t *terminal) serve() {
	var poll <-chan time.Time
	if t.fd >= 0 {
		poll = time.Tick(foregroundPoll)
	}
	for {
		select {
		case sig := <-t.signals:
			t.handle(sig)
		case <-poll:
			t.lendIfWanted()
		case <-t.done:
			return
		}
	}
}

func (t *terminal) handle(sig os.Signal) {
	switch sig {
	case syscall.SIGWINCH:
		_ = syscall.Kill(-t.job, syscall.SIGWINCH)
	case syscall.SIGTTIN: // a pager in our pipeline has been stopped for want of the terminal
		if t.reclaim() {
			_ = syscall.Kill(0, syscall.SIGCONT)
		}
	case syscall.SIGTSTP:
		// Ctrl-Z has stopped the other members of our process group. If they are a pipeline,
		// the shell waits for us to stop too, which we never do, so continue them. If our
		// parent is one of them, it is a script that its shell has seen stop: leave it stopped.
		if parent, _ := unix.Getpgid(os.Getppid()); parent != t.own && t.foreground() == t.own {
			_ = syscall.Kill(0, syscall.SIGCONT)
		}
		t.refuseToSuspend()
	}
}

func (t *terminal) commandStopped(sig syscall.Signal) {
	needsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	switch lent := t.foreground() == t.job; {
	case !lent && needsTerminal:
		t.mu.Lock()
		t.wanted = true
		t.mu.Unlock()
		if !t.lendIfWanted() {
			go t.log.Warn("the command is stopped until it has the terminal, and still holds the lock: use fg")
		}
	case lent || sig == syscall.SIGTSTP: // some editors use SIGSTOP for Ctrl-Z
		_ = syscall.Kill(-t.job, syscall.SIGCONT)
		t.refuseToSuspend()
	}
}

func (t *terminal) refuseToSuspend() {
	t.log.Warn("a command that holds a lock cannot be suspended")
}

// commandEnded takes the terminal back. If the command was killed it also
// undoes the command's modes, and reports whether a keystroke such as Ctrl-C may have killed it.
func (t *terminal) commandEnded(killed bool) (typed bool) {
	t.mu.Lock()
	modes, signalled := t.lent, t.signalled
	t.mu.Unlock()
	if !t.reclaim() || !killed {
		return false
	}
	_ = term.Restore(t.fd, modes)
	return !signalled
}

func (t *terminal) signalSent() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.signalled = true
}

func (t *terminal) lendIfWanted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.wanted || t.foreground() != t.own {
		return !t.wanted
	}
	t.wanted = false
	t.lent, _ = term.GetState(t.fd)
	t.setForeground(t.job)
	_ = syscall.Kill(-t.job, syscall.SIGCONT)
	return true
}

// reclaim ends a loan, unless a shell has taken the terminal meanwhile.
func (t *terminal) reclaim() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	group := t.foreground()
	takenByOther := group != t.job && group > 1 && groupExists(group)
	if t.lent == nil || takenByOther {
		return false
	}
	t.lent = nil
	t.setForeground(t.own)
	return true
}

func (t *terminal) foreground() int {
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return group
}

func (t *terminal) setForeground(group int) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) }

func (t *terminal) close() {
	close(t.done)
	t.mu.Lock()
	t.wanted = false
	t.mu.Unlock()
	t.reclaim()
}
