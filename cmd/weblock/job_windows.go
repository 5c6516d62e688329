package main

import (
	"log/slog"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	endingSignals    = []os.Signal{os.Interrupt, syscall.SIGTERM}
	forwardedSignals = endingSignals
)

const leftoverAdvice = "press Ctrl-C to stop it, or start it outside weblock run if it should outlive the lock"

// A job is a command and its descendants, in a job object. Windows ends them if
// this process dies.
type job struct {
	object windows.Handle
	exited chan quietExit // how the command itself ended
}

func startJob(path string, argv, env []string, _ *slog.Logger) (*job, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	j := &job{object: object, exited: make(chan quietExit, 1)}
	process, err := os.StartProcess(path, argv, &os.ProcAttr{Env: env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err == nil {
		if err = j.enclose(process); err != nil {
			_ = process.Kill()
		}
	}
	if err != nil {
		j.close()
		return nil, err
	}
	go func() { // until the command ends
		state, _ := process.Wait()
		j.exited <- byStatus(state.ExitCode())
	}()
	return j, nil
}

func (j *job) enclose(process *os.Process) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(j.object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	// The id cannot have been reused, because process keeps a handle until it is waited for.
	handle, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.SYNCHRONIZE, false, uint32(process.Pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(handle)
	err = windows.AssignProcessToJobObject(j.object, handle)
	// A command that has already ended cannot be assigned, and need not be.
	if event, _ := windows.WaitForSingleObject(handle, 0); event == windows.WAIT_OBJECT_0 {
		return nil
	}
	return err
}

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type accounting struct {
	_      [4]int64  // times
	_      [2]uint32 // page faults, and processes in all
	active uint32
	_      uint32 // terminated processes
}

func (j *job) running() bool {
	var counts accounting
	err := windows.QueryInformationJobObject(j.object, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&counts)), uint32(unsafe.Sizeof(counts)), nil)
	return err == nil && counts.active > 0
}

// forward has nothing to do: the console tells all of its processes.
func (*job) forward(os.Signal) {}

// terminate cannot ask first, since Windows has no SIGTERM to send.
func (j *job) terminate() { j.kill() }

func (j *job) terminateRest() { j.kill() }

func (j *job) kill() { _ = windows.TerminateJobObject(j.object, exitLost) }

func (j *job) close() { _ = windows.CloseHandle(j.object) }

func (bySignal) raise() {}

func serveAsGuard() {}
