//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// guardName, as argument 0, makes this program a guard.
const guardName = "weblock-guard"

// A guard is a second process that kills the job if this one dies without
// warning, when nobody would renew the lock or stop the job. It learns of the
// death from the end of a pipe. A nil guard does nothing.
type guard struct{ pipe *os.File }

func startGuard() (*guard, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	_, err = os.StartProcess(self, []string{guardName}, &os.ProcAttr{
		Env:   []string{},
		Files: []*os.File{r},
		Sys:   &syscall.SysProcAttr{Setsid: true}, // out of reach of a signal to our group
	})
	if err != nil {
		_ = w.Close()
		return nil, err
	}
	return &guard{w}, nil
}

func (g *guard) watch(group int) {
	if g != nil {
		fmt.Fprintln(g.pipe, group)
	}
}

func (g *guard) dismiss() {
	if g != nil {
		fmt.Fprintln(g.pipe, 0)
		_ = g.pipe.Close()
	}
}

// serveAsGuard returns only if this process is not a guard.
func serveAsGuard() {
	if len(os.Args) != 1 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(forwardedSignals...)
	var group int
	if _, err := fmt.Fscanln(os.Stdin, &group); err == nil && group > 1 {
		if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err != nil {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
	}
	os.Exit(0)
}
