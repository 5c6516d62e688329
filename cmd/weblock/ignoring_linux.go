package main

import (
	"os"
	"regexp"
	"strconv"
	"syscall"
)

var ignoredSignals = regexp.MustCompile(`(?m)^SigIgn:\s+([[:xdigit:]]+)$`)

// ignoringInterrupt returns the processes of a group that ignore SIGINT, as targets for
// syscall.Kill. If it cannot tell them from the others, the one target is the whole group.
func ignoringInterrupt(group int) (targets []int) {
	entries, err := os.ReadDir("/proc")
	if self, _ := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) { // it may be another namespace's
		return []int{-group}
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if its, err := syscall.Getpgid(pid); err != nil || its != group {
			continue
		}
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status") // empty if the process has ended
		if match := ignoredSignals.FindSubmatch(status); match != nil {
			if mask, _ := strconv.ParseUint(string(match[1]), 16, 64); mask&(1<<(syscall.SIGINT-1)) != 0 {
				targets = append(targets, pid)
			}
		}
	}
	return targets
}
