//go:build unix

package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	endingSignals    = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	forwardedSignals = slices.Concat(endingSignals, []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM})
)

const leftoverAdvice = "send weblock SIGTERM to stop it, or start it with setsid if it should outlive the lock"

// A job is a command and its descendants, in a process group of their own.
type job struct {
	group    int
	exited   chan quietExit // how the command itself ended
	terminal *terminal
	guard    *guard

	terminated  atomic.Bool // the group has been sent SIGTERM
	interrupted atomic.Bool // the group has been sent SIGINT, by us or by the terminal
}

func startJob(path string, argv, env []string, log *slog.Logger) (*job, error) {
	adoptOrphans()
	j := &job{exited: make(chan quietExit, 1), terminal: openTerminal(log)}
	var err error
	if j.guard, err = startGuard(); err != nil {
		log.Warn("the command would outlive a SIGKILL of weblock", "error", err)
	}
	process, err := os.StartProcess(path, argv, &os.ProcAttr{
		Env:   env,
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   j.terminal.attributes(),
	})
	if err == nil {
		j.group = process.Pid
		j.guard.watch(j.group)
	}
	j.terminal.start(j.group)
	if err != nil {
		j.close()
		return nil, err
	}
	go j.reap()
	return j, nil
}

// reap collects every child, adopted ones too, until none is left: as a zombie
// each would still count as a member of the group.
func (j *job) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case pid != j.group:
		case status.Exited():
			j.terminal.commandEnded(false)
			j.exited <- byStatus(status.ExitStatus())
		case status.Signaled():
			outcome := bySignal{signal: status.Signal(), typed: j.terminal.commandEnded(true)}
			if outcome.typed && outcome.signal == syscall.SIGINT {
				j.interrupted.Store(true)
			}
			j.exited <- outcome
		default:
			j.terminal.commandStopped(status.StopSignal())
		}
	}
}

func (j *job) running() bool { return groupExists(j.group) }

func groupExists(group int) bool { return !errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) }

// forward passes on a signal that this process got, even a repeated one: the sender repeated it on purpose.
func (j *job) forward(sig os.Signal) {
	switch sig {
	case syscall.SIGTERM:
		j.terminated.Store(true)
	case syscall.SIGINT:
		j.interrupted.Store(true)
	}
	j.send(-j.group, sig)
}

// terminate sends the group SIGTERM, unless it has had one. Many tools take a second
// signal to mean that they should skip their clean-up.
func (j *job) terminate() {
	if !j.terminated.Swap(true) {
		j.send(-j.group, syscall.SIGTERM)
	}
}

// terminateRest is terminate for the processes that the command has left. After a SIGINT
// they are stopping already, except those that ignore it, as a shell's background jobs do.
func (j *job) terminateRest() {
	if !j.interrupted.Load() {
		j.terminate()
	} else if !j.terminated.Swap(true) {
		for _, target := range ignoringInterrupt(j.group) {
			j.send(target, syscall.SIGTERM)
		}
	}
}

// send signals a process, or a group if target is negative.
func (j *job) send(target int, sig os.Signal) {
	j.terminal.signalSent()
	_ = syscall.Kill(target, sig.(syscall.Signal))
	if slices.Contains(endingSignals, sig) {
		_ = syscall.Kill(target, syscall.SIGCONT) // a stopped process would never act on it
	}
}

func (j *job) kill() { _ = syscall.Kill(-j.group, syscall.SIGKILL) }

func (j *job) close() {
	j.guard.dismiss()
	j.terminal.close()
}

// raise kills this process with SIGINT, if that is the signal, because a shell ends a
// loop or a script only if its child died that way. If the user typed Ctrl-C while the
// command had the terminal, only the command's group got the signal. raise then sends
// it to our whole process group, as the terminal would have.
func (by bySignal) raise() {
	if by.signal != syscall.SIGINT {
		return
	}
	signal.Reset(syscall.SIGINT)
	target := os.Getpid()
	if by.typed {
		target = 0
	}
	_ = syscall.Kill(target, syscall.SIGINT)
	time.Sleep(100 * time.Millisecond) // another thread may be the one to take it
}
